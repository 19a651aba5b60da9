"""A correct program that passes mpi4py every kind of array, and checks its results."""

import array
import contextlib
import operator
import pickle
import threading

import numpy as np
from lockstep import label, step
from mpi4py import MPI
from mpi4py.util import pkl5

comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size


class OnlyDlpack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


class OnlyCudaInterface:
    """Host memory underneath, so that any MPI can take it."""

    def __init__(self, values):
        self.values = values
        self.__cuda_array_interface__ = {**values.__array_interface__, "version": 2}


def arrays():
    total = np.empty((2, 3), np.float32)
    label("numpy")
    comm.Allreduce(np.ones((2, 3), np.float32), total)  # numpy line
    assert (total == size).all()

    label("keywords")
    comm.Allreduce(recvbuf=np.empty((4, 1), "i8"), op=MPI.MAX, sendbuf=np.ones((4, 1), "i8"))
    label("in place")
    comm.Allreduce(MPI.IN_PLACE, [np.ones((3, 2), order="F"), MPI.DOUBLE])
    label("scalar")
    comm.Allreduce(np.array(1.5), np.array(0.0))
    label("flattened")
    comm.Allreduce(MPI.IN_PLACE, np.ones((2, 3)) if rank == 0 else np.ones(6))
    label("complex")
    comm.Bcast(np.ones((2, 2), np.complex64), root=1)
    label("buffer")
    comm.Bcast(array.array("h", range(5)))
    label("bytes")
    comm.Bcast([bytearray(16), MPI.INT])
    label("dlpack")
    comm.Bcast(OnlyDlpack(np.ones((5, 2), np.uint16)))
    label("cuda interface")
    comm.Bcast(OnlyCudaInterface(np.ones((2, 7), np.float32)))
    label("part of an array")
    comm.Bcast([np.ones(10 + rank), 4, MPI.DOUBLE])
    label("column")
    column = MPI.DOUBLE.Create_vector(4, 1, 3).Commit()
    comm.Bcast([np.ones((4, 3)), 1, column] if rank == 0 else np.empty(4))
    column.Free()

    label("gather")
    comm.Gather(np.ones((2, 3), "i4"), np.empty((size, 2, 3), "i4") if rank == 0 else None)
    label("split array")
    rows = [peer + 1 for peer in range(size)]
    comm.Allgatherv(np.ones((rank + 1, 2)), [np.empty((sum(rows), 2)), [2 * count for count in rows]])
    label("scan")
    comm.Scan(np.ones((1, 2)), np.empty((1, 2)), op=MPI.PROD)
    label("nonblocking")
    request = comm.Iallreduce(MPI.IN_PLACE, np.ones((3, 3)))
    MPI.Request.Waitall([request])


def loops():
    for shape in [(2, 6), (3, 4), (3, 4), (2, 6), (12,)]:
        comm.Allreduce(np.ones(shape), np.empty(shape))  # loop of shapes
    for name, length in [("a", 1), ("a", 1), ("a", 9), ("b", 9), ("b", 1)]:
        label(name)
        comm.bcast("z" * length)  # loop of objects


def retries():
    try:
        comm.gather(threading.Lock() if rank == 2 else rank)
    except TypeError:
        comm.gather(None)
    for values in (np.ones((4, 2))[:, 0] if rank == 1 else np.ones(4), np.ones(4)):
        with contextlib.suppress(ValueError, BufferError):
            comm.Allreduce(MPI.IN_PLACE, values)
            break


def unusual_objects():
    assert comm.allreduce(1, op=operator.add if rank else MPI.SUM) == size
    label("pkl5")
    pkl5.Intracomm(comm).gather(rank, root=1)


def communicators():
    half = comm.Split(rank % 2)  # split line
    label("after split")
    half.Bcast(np.ones((6, 1)))
    half.Free()
    ring = comm.Create_cart([size], periods=[True])
    label("neighbors")
    ring.Neighbor_allgather(np.ones((1, 3)), np.empty((2, 1, 3)))
    ring.Free()


def objects():
    text = "x" * 100
    label("object bcast")
    assert comm.bcast(text if rank == 1 else None, root=1) == text  # object line
    label("object allgather")
    assert comm.allgather("y" * rank) == ["y" * peer for peer in range(size)]
    label("object allreduce")
    assert comm.allreduce(rank, op=MPI.MAX) == size - 1
    label("object scatter")
    assert comm.scatter([text] * size if rank == 0 else None) == text

    MPI.pickle.__init__(lambda obj: pickle.dumps(obj) + b"padding", pickle.loads)
    label("own pickler")
    assert comm.bcast(text) == text


@contextlib.contextmanager
def timed():
    yield
    label("in a helper")
    comm.Barrier()  # helper line


def callers():
    with timed():
        pass
    with contextlib.ExitStack() as stack:  # library line
        stack.callback(comm.Barrier)
        label("through a library")

    def from_thread():
        label("thread")
        comm.Bcast(np.ones((1, 9)))

    thread = threading.Thread(target=from_thread)
    thread.start()
    thread.join()
    label("'; DROP TABLE calls; -- %s é")
    comm.Barrier()


for part in (arrays, loops, retries, unusual_objects, communicators, objects, callers):
    step()
    part()

assert "reduce to all" in MPI.Comm.Allreduce.__doc__.lower()
