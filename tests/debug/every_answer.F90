! For 3 ranks, through `use mpi`, or `use mpi_f08` with -DF08.
program every_answer
#ifdef F08
  use mpi_f08
#define HANDLE(kind) type(kind)
#define SOURCE_OF(status) status%MPI_SOURCE
#else
  use mpi
#define HANDLE(kind) integer
#define SOURCE_OF(status) status(MPI_SOURCE)
#endif
  implicit none
#ifdef F08
  type(MPI_Status) :: status
#else
  integer :: status(MPI_STATUS_SIZE)
#endif
  HANDLE(MPI_Comm) :: ring, pair
  HANDLE(MPI_Group) :: world, some
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: types(3)
  integer :: me, ranks, left, right, index, polls, count, error, i
  integer, asynchronous :: got(2)
  integer :: sent(3), received(3)
  double precision :: time
  logical :: found
  character(len=4096) :: name

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, name)
  open (10, file=trim(name)//'.'//achar(48 + me))

  call MPI_Cart_create(MPI_COMM_WORLD, 1, [3], [.true.], .false., ring, error)
  call MPI_Cart_shift(ring, 0, 1, left, right, error)
  write (10, *) me, ranks, left, right
  call MPI_Irecv(got(1), 1, MPI_INTEGER, MPI_ANY_SOURCE, 1, ring, requests(1), error)
  call MPI_Irecv(got(2), 1, MPI_INTEGER, MPI_ANY_SOURCE, 1, ring, requests(2), error)
  call MPI_Send(10 + me, 1, MPI_INTEGER, left, 1, ring, error)
  call MPI_Send(20 + me, 1, MPI_INTEGER, right, 1, ring, error)
  call MPI_Waitany(2, requests, index, status, error)
  write (10, *) SOURCE_OF(status), requests(1) == MPI_REQUEST_NULL, index
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  write (10, *) got

  call MPI_Isend(got, 2, MPI_INTEGER, right, 2, ring, requests(1), error)
  found = .false.
  polls = 0
  do while (.not. found)
    call MPI_Iprobe(MPI_ANY_SOURCE, 2, ring, found, status, error)
    polls = polls + 1
  end do
  call MPI_Get_count(status, MPI_INTEGER, count, error)
  call MPI_Recv(received, count, MPI_INTEGER, SOURCE_OF(status), 2, ring, MPI_STATUS_IGNORE, error)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
  write (10, *) polls, received(1:count)

  sent = [(100*me + i, i=1, 3)]
  types = MPI_INTEGER
  call MPI_Alltoallw(sent, [1, 1, 1], [0, 4, 8], types, received, [1, 1, 1], [8, 4, 0], types, MPI_COMM_WORLD, error)
  write (10, *) received

  call MPI_Comm_group(MPI_COMM_WORLD, world, error)
  call MPI_Group_incl(world, 2, [2, 1], some, error)
  call MPI_Comm_create(MPI_COMM_WORLD, some, pair, error)
  if (pair /= MPI_COMM_NULL) then
    call MPI_Comm_rank(pair, index, error)
    time = MPI_Wtime()
    write (10, *) index, time
    call MPI_Allreduce(MPI_IN_PLACE, time, 1, MPI_DOUBLE_PRECISION, MPI_SUM, pair, error)
    write (10, *) time
  end if
  call MPI_Finalize(error)
end program
