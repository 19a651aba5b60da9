"""Reduces and broadcasts over 2^31 int8 elements on 2 ranks, which takes 2 GiB on each."""

import numpy as np
from lockstep import collectives as lc

rank = lc.world().rank
# The length of a row is prime, so a chunk that lands in the wrong place shows.
pattern = np.random.default_rng(1).integers(-128, 128, 65537, np.int8)
rows = np.empty((2**15 + 1, len(pattern)), np.int8)
flat = rows.reshape(-1)
assert len(flat) > 2**31


def every_row_is(expected):
    return all((rows[first : first + 256] == expected).all() for first in range(0, len(rows), 256))


rows[:] = pattern + np.int8(rank)
lc.all_reduce(flat)
total = pattern + pattern + np.int8(1)
assert every_row_is(total)

if rank == 0:
    flat[:] = 0
lc.broadcast(flat, root=1)
assert every_row_is(total)

# Rank 1's block starts past 2^31, and rank 0's is longer than that.
own = flat[: 2**31 + 5] if rank == 0 else flat[2**31 + 5 :]
(flat[len(own) :] if rank == 0 else flat[: -len(own)])[:] = 0
lc.all_gather(own, out=flat)
assert every_row_is(total)
print("right")
