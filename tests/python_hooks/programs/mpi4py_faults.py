"""Faults that a job survives, each on a communicator of its own."""

import contextlib

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
odd_one = world.rank == 1


@contextlib.contextmanager
def communicator(name):
    comm = world.Dup()
    comm.Set_name(name)
    yield comm
    comm.Free()


class OnDevice:
    def __init__(self, values):
        self.values = values
        self.__cuda_array_interface__ = {**values.__array_interface__, "version": 2}


class Raising:
    def __init__(self, error):
        self.error = error

    def __index__(self):
        raise self.error

    __int__ = __index__


with communicator("reshaped") as comm:
    comm.Allreduce(MPI.IN_PLACE, np.ones((3, 2) if odd_one else (2, 3)))

with communicator("transposed") as comm:
    comm.Allreduce(MPI.IN_PLACE, np.ones((2, 3), order="F" if odd_one else "C"))

with communicator("on a device") as comm:
    comm.Allreduce(MPI.IN_PLACE, OnDevice(np.ones(4)) if odd_one else np.ones(4))

with communicator("strided") as comm, contextlib.suppress(ValueError, BufferError):
    comm.Bcast(np.ones((4, 4))[:, 0])  # strided line

with communicator("overflow") as comm, contextlib.suppress(OverflowError, MPI.Exception):
    comm.Bcast([np.ones(4), 2**70, MPI.DOUBLE])

with communicator("unpicklable") as comm, contextlib.suppress(TypeError):
    comm.gather(each for each in ())

with communicator("no fault") as comm:
    # Open MPI 4 lacks this function.
    with contextlib.suppress(NotImplementedError, AttributeError):
        comm.Allreduce_init(np.ones(3), np.empty(3)).Free()
    comm.bcast(3)
    for error in (MemoryError(), TimeoutError(), MPI.Exception(MPI.ERR_UNSUPPORTED_OPERATION)):
        with contextlib.suppress(type(error)):
            comm.Bcast(np.ones(3), root=Raising(error))
        comm.Barrier()

with communicator("read as floats") as comm:
    comm.Allreduce(MPI.IN_PLACE, [np.ones(4, "i8" if odd_one else "f8"), MPI.DOUBLE])

with communicator("parent") as comm:
    others = comm.Split(MPI.UNDEFINED if odd_one else 0)  # group line
    with contextlib.suppress(MPI.Exception):
        others.Allgather(np.ones(2), np.empty((world.size - 1, 2)))  # outsider line
    if not odd_one:
        others.Free()
