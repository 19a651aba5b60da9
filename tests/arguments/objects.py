"""Collectives of objects whose pickles are too long, and calls that fail in other ways."""

import ctypes
import mmap
import pickle
import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD


class Unpicklable:
    def __reduce__(self):
        raise OverflowError("this does not fit in 'int'")


def pretend_length(mebibytes):
    """Memory that is never written takes no room."""
    MPI.pickle.__init__(lambda *_, **__: bytes(mebibytes << 20), pickle.loads)


def pretend_unreadable_length(mebibytes):
    """For a root that will copy it into far too small a buffer. It crashes at once, and wrecks nothing at random."""
    data = bytes(mebibytes << 20)
    second_page = ctypes.c_void_p((id(data) // mmap.PAGESIZE + 1) * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(second_page, ctypes.c_size_t(1 << 20), 0) == 0
    MPI.pickle.__init__(lambda *_, **__: data, pickle.loads)


def survived():
    try:
        world.Bcast("no buffer")
    except (TypeError, BufferError):
        world.allreduce(1)


def pending_vectors():
    counts, places = [2] * world.size, [2 * rank for rank in range(world.size)]
    arrays = [np.zeros(2 * world.size) for _ in range(2)]
    request = world.Ialltoallv(*[[array, counts, places, MPI.DOUBLE] for array in arrays])
    places.reverse()  # mpi4py has made a copy
    request.Wait()


scenario = sys.argv[1]
if scenario in ("gather", "allgather", "scatter", "alltoall"):
    pretend_length(1100)
    getattr(world, scenario)([None] * world.size)  # sum
elif scenario == "twice_round":
    (pretend_length if world.rank else pretend_unreadable_length)(1366)  # three times that is 2 MiB over 4 GiB
    world.gather(None)  # twice_round
elif scenario == "bcast":
    pretend_length(2100)
    world.bcast(None)  # single
elif scenario == "unpicklable":
    world.gather(Unpicklable())
elif scenario == "uncaught":
    world.Bcast("no buffer")
else:
    globals()[scenario]()
