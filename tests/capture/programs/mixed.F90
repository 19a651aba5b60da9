! The same calls through each of MPI's three Fortran interfaces, with one from C in between.
program mixed
  use lockstep
#if defined(USE_F08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: half
  type(MPI_Request) :: requests(2)
  type(MPI_Datatype) :: types(2)
#else
#if defined(USE_MPI)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: half, requests(2), types(2)
#endif
  interface
    subroutine barrier_from_c() bind(c)
    end subroutine
  end interface
  integer :: rank, error, which, sent(2), received(2), ones(2) = 1, bytes(2) = [0, 4]
  double precision :: field(3, 4)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  field = rank + 1
  call lockstep_step()
  call lockstep_label("field  ")
  call lockstep_buffer(field, "field")
  call MPI_Allreduce(MPI_IN_PLACE, field, 12, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(field /= 3)) error stop "wrong sum"
  call barrier_from_c()
  call MPI_Barrier(MPI_COMM_WORLD, error)
  sent = rank
  types = MPI_INTEGER
  call MPI_Alltoallw(sent, ones, bytes, types, received, ones, bytes, types, MPI_COMM_WORLD, error)
  if (any(received /= [0, 1])) error stop "wrong exchange"
  call MPI_Comm_split(MPI_COMM_WORLD, 0, rank, half, error)
  call MPI_Comm_set_name(half, "named in Fortran", error)
  call MPI_Ibcast(sent, 2, MPI_INTEGER, 1, half, requests(1), error)
  call MPI_Iscan(ones, received, 2, MPI_INTEGER, MPI_SUM, half, requests(2), error)
  call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Comm_free(half, error)
  call MPI_Finalize(error)
end program
