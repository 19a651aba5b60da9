"""A loop that fetches NCCL's functions with ctypes. usage: ctypes_training.py clean|count|absent PERIOD..."""

import ctypes
import signal
import sys

from bindings import FLOAT32, SUM, allocate, made_by, new_comm, new_id, ok
from ranks import context, fork_ranks

scenario, *periods = sys.argv[1:]
ids = context.SimpleQueue()


def main(rank, size):
    cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
    ok(cuda.cuInit(0))
    ok(cuda.cuCtxSetCurrent(made_by(cuda.cuDevicePrimaryCtxRetain, 0)))
    if rank == 0:
        for unique_id in [new_id(nccl)] * size:
            ids.put(unique_id)
    comm, stream, data = new_comm(nccl, ids.get(), rank, size), made_by(cuda.cuStreamCreate, 1), allocate(cuda, 4000)
    for step in range(8):
        odd = scenario if (step, rank) == (3, 1) else None
        if odd == "absent":
            signal.pause()
        count = ctypes.c_size_t(777 if odd == "count" else 1000)
        ok(nccl.ncclAllReduce(data, data, count, FLOAT32, SUM, comm, stream))  # gradients line
        if step % int(periods[rank]) == 0:
            ok(cuda.cuStreamSynchronize(stream))
    ok(cuda.cuStreamSynchronize(stream))
    ok(nccl.ncclCommDestroy(comm))


fork_ranks(len(periods), main)
