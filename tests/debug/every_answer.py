"""For 3 ranks, through mpi4py: objects and arrays, wildcards, polls and the clock."""

import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
me = world.rank
told = [me, world.size, MPI.Get_processor_name(), MPI.Wtime()]

told += [world.bcast({"from": me}, root=2), world.allgather("x" * me), world.allreduce(me + 1)]
told += [world.scatter([[rank] * 3 for rank in range(3)], root=0), world.gather(told[3], root=1)]

ring = world.Create_cart([3], periods=[True])
left, right = ring.Shift(0, 1)
requests = [ring.isend((me, peer), peer, tag=me) for peer in (left, right)]
status = MPI.Status()
told += [(ring.recv(status=status), status.source, status.tag) for _ in requests]
MPI.Request.waitall(requests)

values = np.arange(6.0).reshape(2, 3) * (me + 1)
request = world.Split(me > 0, -me).Iallreduce(MPI.IN_PLACE, values)
polls = 0
while not request.Test():
    polls += 1
told += [polls, values.tolist(), MPI.Wtime()]

with open(f"{sys.argv[1]}.{me}", "w") as output:
    output.writelines(f"{each!r}\n" for each in told)
