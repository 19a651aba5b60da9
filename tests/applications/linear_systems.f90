! Solves one system by LU, Cholesky and QR with ScaLAPACK, on every grid that four ranks can form and on two that
! leave ranks out. It estimates no condition number: ScaLAPACK's own LU tester does, and sometimes hangs.
program linear_systems
  implicit none
  integer, parameter :: n = 12, sides = 3, block = 2
  integer, parameter :: grids(2, 5) = reshape([2, 2, 1, 4, 4, 1, 1, 3, 2, 1], [2, 5])
  character(8), parameter :: methods(3) = [character(8) :: 'lu', 'cholesky', 'qr']
  integer :: grid, method, context, rows, columns, row, column

  do grid = 1, size(grids, 2)
    call blacs_get(-1, 0, context)
    call blacs_gridinit(context, 'Row-major', grids(1, grid), grids(2, grid))
    call blacs_gridinfo(context, rows, columns, row, column)
    if (row < 0) cycle
    do method = 1, size(methods)
      call solve(methods(method))
    end do
    call blacs_gridexit(context)
  end do
  call blacs_exit(0)

contains

  subroutine distribute(width, matrix, layout)
    integer, intent(in) :: width
    double precision, allocatable, intent(out) :: matrix(:, :)
    integer, intent(out) :: layout(9)
    integer, external :: numroc
    integer :: height, i, j, info

    height = max(1, numroc(n, block, row, 0, rows))
    allocate (matrix(height, max(1, numroc(width, block, column, 0, columns))), source=0d0)
    call descinit(layout, n, width, block, block, 0, 0, context, height, info)
    ! Lehmer's matrix, which is positive definite. The right-hand sides are its first columns.
    do j = 1, width
      do i = 1, n
        call pdelset(matrix, i, j, layout, dble(min(i, j))/max(i, j))
      end do
    end do
  end subroutine

  subroutine solve(name)
    character(*), intent(in) :: name
    double precision, external :: pdlange
    double precision, allocatable :: a(:, :), factors(:, :), b(:, :), x(:, :)
    double precision :: work(1000), norm, residual
    integer :: square(9), tall(9), pivots(n + block), info

    call distribute(n, a, square)
    call distribute(sides, b, tall)
    allocate (factors, source=a)
    allocate (x, source=b)
    work = 0
    select case (name)
    case ('lu')
      call pdgesv(n, sides, factors, 1, 1, square, pivots, x, 1, 1, tall, info)
    case ('cholesky')
      call pdposv('L', n, sides, factors, 1, 1, square, x, 1, 1, tall, info)
    case default
      call pdgels('N', n, n, sides, factors, 1, 1, square, x, 1, 1, tall, work, size(work), info)
    end select
    if (info /= 0) error stop 'the solver failed'

    call pdgemm('N', 'N', n, sides, n, -1d0, a, 1, 1, square, x, 1, 1, tall, 1d0, b, 1, 1, tall)
    norm = pdlange('1', n, sides, x, 1, 1, tall, work)
    residual = pdlange('1', n, sides, b, 1, 1, tall, work)
    if (row == 0 .and. column == 0) print '(a, 2es26.17e3)', 'solved by '//name, norm, residual
  end subroutine
end program
