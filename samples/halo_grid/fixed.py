"""all_reduce follows the strides of both grids, and Grid does the splitting, the halos and the gathering.

lockstep run --guard -- mpirun -n 4 python3 fixed.py
"""

import sys

import numpy as np
from lockstep import collectives as lc

PLANES_PER_RANK = 3


def main() -> bool:
    world = lc.world()
    shape = (PLANES_PER_RANK * world.size, 4, 5)
    # The solver keeps its density as [z, y, x].
    density = np.arange(np.prod(shape), dtype=np.float64).reshape(shape[::-1]).transpose()
    total = lc.all_reduce(density, out=np.empty(shape))

    right = True
    expected = density * world.size + 1
    for overlap in (1, 2, 3):
        grid = lc.Grid(shape, total.dtype, overlap=overlap, periodic=True, device="cpu")
        grid.scatter(total)
        grid.interior += 1
        grid.synchronize()
        planes = range(grid.first_plane - overlap, grid.first_plane + grid.planes + overlap)
        right &= np.array_equal(grid.local, expected.take(planes, axis=0, mode="wrap"))
        gathered = grid.gather()
        right &= world.rank != 0 or np.array_equal(gathered, expected)
    print(f"rank {world.rank} checked its cells: {'right' if right else 'wrong'}")
    return right


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
