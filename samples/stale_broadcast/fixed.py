"""shuffle needs no permutation to be passed around, and every rank takes part in sharing the checkpoint.

lockstep run --guard -- mpirun -n 4 python3 fixed.py
"""

import sys

import numpy as np
from lockstep import collectives as lc

ROWS = 5


def main() -> bool:
    world = lc.world()
    numbers = np.arange(ROWS, dtype=np.float64) + ROWS * world.rank
    rows = np.column_stack([numbers, numbers**2])
    right = True
    for epoch in range(2):
        before = lc.all_gather(rows)
        lc.shuffle(rows, seed=epoch)
        after = lc.all_gather(rows)
        # The rows have moved, and each is still there once and in one piece.
        right &= not np.array_equal(after, before) and sorted(after.tolist()) == sorted(before.tolist())
        if epoch == 0:
            checkpoint = lc.agree({"epoch": epoch, "notes": "." * 415} if world.rank == 0 else None)
            right &= len(checkpoint["notes"]) == 415
    print(f"rank {world.rank} holds {rows[:, 0].tolist()}: {'right' if right else 'wrong'}")
    return right


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
