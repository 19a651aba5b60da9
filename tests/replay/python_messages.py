"""A correct mpi4py program on 2 ranks, whose messages a replay cannot simply repeat."""

import threading

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
other = 1 - rank

world.allreduce(rank)
world.sendrecv({"rank": rank}, other)

# Rank 1 comes to the Barrier only after a message that a second thread of rank 0 sends.
if rank == 0:
    sender = threading.Timer(0.2, world.Send, (np.ones(100_000), 1, 5))
    sender.start()
    world.Barrier()
    sender.join()
else:
    world.Recv(np.ones(100_000), 0, 5)
    world.Barrier()

copy, request = world.Idup()
request.Wait()
copy.Sendrecv(np.ones((2, 3)), other, 0, np.ones((2, 3)), other, 0)

# A message with the replay's own tag is under way while the two groups connect.
request = world.Isend(np.ones(2), other, 32767)
between = world.Split(rank).Create_intercomm(0, world, other, 9)
world.Recv(np.ones(2), other, 32767)
request.Wait()
between.Sendrecv(np.ones(3), 0, 0, np.ones(3), 0, 0)
