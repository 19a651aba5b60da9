"""Indexing a Heat array is collective. One line does it on all ranks with a slice, and on rank 0 with a number."""

import heat as ht
import numpy as np

comm = ht.MPI_WORLD
rows = ht.arange(8, split=0)
for epoch in range(3):
    order = np.arange(5, dtype=np.int32)
    comm.handle.Bcast(order)
    if order[0] != 0:
        raise SystemExit(f"the order has become {order}")
    for key in [slice(2, 6), 0] if (comm.rank, epoch) == (0, 1) else [slice(2, 6)]:
        picked = rows[key]  # the indexing
