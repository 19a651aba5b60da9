! A correct call, for which the binding converts the types into an array of its own.
program pending_types
  use mpi
  implicit none
  integer, asynchronous :: sent(3) = 1, received(3), counts(3) = 1, bytes(3) = [0, 4, 8], types(3)
  integer :: request, error
  call MPI_Init(error)
  types = MPI_INTEGER
  call MPI_Ialltoallw(sent, counts, bytes, types, received, counts, bytes, types, MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
