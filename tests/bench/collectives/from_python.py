"""One rank of the benchmarks that use NumPy, Heat or a GPU. Rank 0 prints the figures as JSON.

usage: from_python.py PLANES [heat]
"""

import json
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from lockstep import collectives as lc
from mpi4py import MPI

comm = MPI.COMM_WORLD
shape = (int(sys.argv[1]), 500, 1000)
figures = {}


def measure(name, call, repeats=3, wait=lambda: None):
    seconds = []
    for _ in range(repeats):
        comm.Barrier()
        start = time.perf_counter()
        call()
        wait()
        seconds.append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
    figures[name] = statistics.median(seconds)


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def layouts(x, out):
    """The cases in which all ranks and both buffers are laid out alike."""
    for layout, view in (("contiguous", lambda array: array), ("permuted", lambda array: array.swapaxes(0, 2))):
        yield f"{layout}, in place", view(x), None
        yield f"{layout}, out of place", view(x), view(out)


def on_the_host(x, out):
    before = peak_bytes()
    for name, source, target in layouts(x, out):
        measure(f"lockstep: {name}", lambda source=source, target=target: lc.all_reduce(source, out=target))
    # The same memory, read as a Fortran-order array of the same shape.
    transposed = x.reshape(shape[::-1]).T
    own = transposed if comm.rank == 1 else x
    measure("lockstep: between ranks", lambda: lc.all_reduce(own))
    measure("lockstep: between input and output", lambda: lc.all_reduce(transposed, out=out))
    figures["scratch"] = comm.allreduce(peak_bytes() - before, MPI.MAX)

    # `out` serves as the temporary, which spares these the cost of fresh pages.
    def copy_reduce_copy_back(source, target):
        if source.flags.c_contiguous:
            return comm.Allreduce(MPI.IN_PLACE, source)
        out[...] = source
        comm.Allreduce(MPI.IN_PLACE, out)
        if target is not out:
            target[...] = out

    measure("copying: between ranks", lambda: copy_reduce_copy_back(own, own))
    measure("copying: between input and output", lambda: copy_reduce_copy_back(transposed, out))


def with_heat(x, out, prefix="", wait=lambda: None):
    import heat

    for name, source, target in layouts(x, out):
        buffers = (MPI.IN_PLACE, source) if target is None else (source, target)
        measure(f"{prefix}heat: {name}", lambda buffers=buffers: heat.MPI_WORLD.Allreduce(*buffers, MPI.SUM), wait=wait)


def on_the_gpu(torch):
    device = torch.device("cuda", comm.rank % torch.cuda.device_count())
    x, out = (torch.ones(shape, dtype=torch.int64, device=device) for _ in range(2))
    for name, source, target in layouts(x, out):
        measure(f"gpu lockstep: {name}", lambda source=source, target=target: lc.all_reduce(source, out=target))

    def through_the_host(target):
        staged = x.cpu()
        comm.Allreduce(MPI.IN_PLACE, staged.numpy())
        target.copy_(staged)

    measure("gpu plain: in place", lambda: through_the_host(x), 1, torch.cuda.synchronize)
    measure("gpu plain: out of place", lambda: through_the_host(out), 1, torch.cuda.synchronize)
    with_heat(x, out, "gpu ", torch.cuda.synchronize)


def indexed(width):
    buffer = np.zeros((1_000_000, width), np.float32)
    rows = np.random.default_rng(comm.rank).choice(len(buffer), 100, replace=False)

    def full_size():
        temporary = np.zeros_like(buffer)
        temporary[rows] = buffer[rows]
        comm.Allreduce(MPI.IN_PLACE, temporary)
        buffer[rows] = temporary[rows]

    measure(f"full size: {width}", full_size, repeats=9)
    measure(f"indexed: {width}", lambda: lc.all_reduce_indexed(buffer, rows), repeats=501)


x, out = np.ones(shape, np.int64), np.ones(shape, np.int64)
lc.all_reduce(np.ones(1))
on_the_host(x, out)
indexed(1)
indexed(16)
if "heat" in sys.argv:
    import torch

    with_heat(torch.from_numpy(x), torch.from_numpy(out))
    if torch.cuda.is_available():
        on_the_gpu(torch)
if comm.rank == 0:
    print(json.dumps(figures))
