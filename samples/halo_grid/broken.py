"""A transposed grid is all-reduced as flat memory into a C-order one. It comes back scrambled, with exit status 0.

lockstep run -- mpirun -n 4 python3 broken.py
"""

from typing import Any

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
PLANES_PER_RANK = 3
OVERLAP = 2


def all_reduce(grid: Any) -> Any:
    total = np.empty(grid.shape)
    comm.Allreduce([grid, grid.size, MPI.DOUBLE], [total, total.size, MPI.DOUBLE])
    return total


def split_along_x(grid: Any) -> Any:
    """This rank's planes, with room for the overlap on both sides."""
    own = grid[comm.rank * PLANES_PER_RANK : (comm.rank + 1) * PLANES_PER_RANK]
    return np.pad(own, [(OVERLAP, OVERLAP), (0, 0), (0, 0)])


def synchronize(slab: Any) -> None:
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    comm.Sendrecv(slab[OVERLAP : 2 * OVERLAP], left, recvbuf=slab[-OVERLAP:], source=right)
    comm.Sendrecv(slab[-2 * OVERLAP : -OVERLAP], right, recvbuf=slab[:OVERLAP], source=left)


def main() -> None:
    shape = (PLANES_PER_RANK * comm.size, 4, 5)
    # The solver keeps its density as [z, y, x].
    density = np.arange(np.prod(shape), dtype=np.float64).reshape(shape[::-1]).transpose()

    slab = split_along_x(all_reduce(density))
    synchronize(slab)
    gathered = np.empty(shape)
    comm.Gather(slab[OVERLAP:-OVERLAP], gathered, root=0)
    if comm.rank == 0:
        print(f"{np.count_nonzero(gathered != density * comm.size)} of {gathered.size} cells are wrong")


if __name__ == "__main__":
    main()
