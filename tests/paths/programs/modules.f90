module norms
  use mpi_f08
contains
  subroutine total(x)
    real(8) :: x
    call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD) ! in total
  end subroutine

  subroutine both(x)
    real(8) :: x
    call total(x) ! first
    call total(x) ! second
  end subroutine
end module

program solver
  use norms
  real(8) :: x = 1
  call MPI_Init()
  call both(x) ! in the program
  call MPI_Finalize()
end program
