"""Two ranks pass arrays and objects in every way that mpi4py has. With "faults", some do not fit."""

import sys

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD
other = 1 - world.rank
sends = world.rank == 0


def arrays():
    values = np.ones((2, 3), "f4")
    world.Send(values, other) if sends else world.Recv(values, other)  # blocking
    world.Ssend(buf=values[:1], dest=other) if sends else world.Recv(source=MPI.ANY_SOURCE, buf=values)  # keywords
    request = world.Issend([values, 4, MPI.FLOAT], other) if sends else world.Irecv(values, other)  # nonblocking
    while not request.Test():
        pass
    world.Sendrecv(np.ones((1, 4), "i2"), other, 5, np.empty((1, 4), "i2"), other)  # exchange
    world.Sendrecv_replace(np.ones((3, 1)), other)  # replace
    request = world.Send_init(values, other) if sends else world.Recv_init(values, other)  # persistent
    for _ in range(2):
        request.Start()
        request.Wait()
    request.Free()
    if sends:
        world.Send(values, other)
    else:
        world.Mprobe(other).Recv(values)  # matched


def objects(comm, request_class):
    for value in ("text", np.ones((40, 3)), None):
        comm.send(value, other) if sends else comm.recv(source=other)  # pickled
    comm.sendrecv({"rank": comm.rank}, other)  # pickled exchange
    if sends:
        requests = [comm.isend(size * "x", other, tag=size) for size in (1, 200)]  # pickled nonblocking
        request_class.waitall(requests)
    else:
        message = None
        while not message:
            message = comm.improbe(other, 1)  # pickled probe
        assert message.recv() == "x"  # pickled match
        request = comm.mprobe(other, 200).irecv()
        while not request.test()[0]:
            pass


def faults():
    world.Send(np.ones((2, 3)), other) if sends else world.Recv(np.empty((3, 2)), other)  # other shape
    world.Send(np.ones(4, "f4"), other) if sends else world.Recv(np.empty(4, "i4"), other)  # other type


if "faults" in sys.argv:
    faults()
else:
    arrays()
    objects(world, MPI.Request)
    objects(pkl5.Intracomm(world), pkl5.Request)
    request = world.isend([1, 2], other) if sends else world.irecv(source=other)  # pickled request
    request.wait()
    assert world.allreduce(1) == 2
