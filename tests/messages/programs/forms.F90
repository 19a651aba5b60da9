! Rank 0 sends rank 1 three messages, of which the last has the wrong type.
program forms
#ifdef F08
   use mpi_f08
   implicit none
   type(MPI_Request) :: requests(2)
#else
   use mpi
   implicit none
   integer :: requests(2)
#endif
   integer :: rank, error, numbers(4), more(4)
   real :: reals(4)

   numbers = 1
   call MPI_Init(error)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
   if (rank == 0) then
      call MPI_Isend(numbers, 1, MPI_INTEGER, 1, 1, MPI_COMM_WORLD, requests(1), error)
      call MPI_Isend(numbers, 2, MPI_INTEGER, 1, 2, MPI_COMM_WORLD, requests(2), error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
      call MPI_Send(numbers, 4, MPI_INTEGER, 1, 3, MPI_COMM_WORLD, error) ! integers
   else
      call MPI_Irecv(numbers, 4, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(1), error)
      call MPI_Irecv(more, 4, MPI_INTEGER, 0, 2, MPI_COMM_WORLD, requests(2), error)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
      call MPI_Recv(reals, 4, MPI_REAL, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! reals
   end if
   call MPI_Finalize(error)
end program
