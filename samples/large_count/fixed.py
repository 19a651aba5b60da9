"""all_reduce takes a permuted tensor as it is, and any number of elements.

lockstep run --guard -- mpirun -n 2 python3 fixed.py [large]

With "large", it also sums over 2^31 elements, which takes 2 GiB on each rank.
"""

import sys

import numpy as np
from lockstep import collectives as lc


def main() -> bool:
    world = lc.world()
    tensor = np.arange(12, dtype=np.int64).reshape(3, 4).transpose()
    expected = tensor * world.size
    right = np.array_equal(lc.all_reduce(tensor), expected)
    print(f"rank {world.rank}, permuted: {'right' if right else 'wrong'}")

    if "large" in sys.argv[1:]:
        large = lc.all_reduce(np.ones((2**16, 2**15 + 1), dtype=np.int8))
        right &= bool(large.min() == large.max() == world.size)
        print(f"rank {world.rank}, large: {'right' if right else 'wrong'}")
    return right


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
