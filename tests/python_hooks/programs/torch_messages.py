"""A scenario with sends and receives over gloo. The arguments are its name and the number of ranks."""

import contextlib
import multiprocessing
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import fork_ranks

SIZE = int(sys.argv[2])
TIMEOUT = timedelta(seconds=10)
# For waiting without a message or a collective.
hosts = multiprocessing.get_context("fork").Barrier(SIZE)


def correct(rank):
    values = torch.arange(6.0).reshape(2, 3)
    if rank == 0:
        dist.send(values, 1, tag=7)  # blocking send
        work = dist.isend(values.long()[:1], 2)  # nonblocking send
        assert not work.is_completed() and work.wait() and work.is_completed()
        assert dist.recv(torch.empty(5, dtype=torch.bfloat16), tag=3) == 2  # wildcard
        dist.send_object_list(["text", 3], 1)  # sent objects
    elif rank == 1:
        received = torch.empty(6)
        dist.recv(received, 0, tag=7)  # blocking receive
        assert received.tolist() == values.flatten().tolist()
        objects = [None, None]
        dist.recv_object_list(objects, 0)  # received objects
        assert objects == ["text", 3]
    else:
        work = dist.irecv(torch.empty(1, 3, dtype=torch.int64), 0)  # nonblocking receive
        # The child drops its copy of the Work.
        if os.fork() == 0:
            del work
            os._exit(0)
        os.wait()
        with contextlib.suppress(TypeError):
            work.wait("soon")
        work.wait(timedelta(seconds=240))
        dist.group.WORLD.send(tensors=[torch.ones(5, dtype=torch.bfloat16)], dstRank=0, tag=3).wait()  # method

    ring = [dist.P2POp(dist.isend, values, (rank + 1) % 3), dist.P2POp(dist.irecv, values.clone(), (rank - 1) % 3)]
    for work in dist.batch_isend_irecv(ring):  # batch
        work.wait()

    pair = dist.new_group([1, 2])
    if rank == 1:
        dist.send(torch.ones(0, 4), 2, pair)  # subgroup
    elif rank == 2:
        dist.recv(torch.ones(0, 4), 1, pair)
    dist.barrier()


def misfits(rank):
    if rank == 0:
        dist.send(torch.ones(4), 1)  # sent type
        dist.send(torch.ones(2, 3), 1)  # sent shape
        dist.send(torch.ones(4, 6), 1)  # sent short
    else:
        dist.recv(torch.empty(4, dtype=torch.int32), 0)  # received type
        dist.recv(torch.empty(3, 2), 0)  # received shape
        dist.recv(torch.empty(4, 8), 0)  # received short
    dist.barrier()


def too_long(rank):
    if rank == 0:
        dist.send(torch.ones(9), 1)  # sent long
    else:
        dist.recv(torch.empty(8), 0)  # received long
    dist.barrier()


def wrong_tag(rank):
    if rank == 0:
        dist.send(torch.ones(2), 1, tag=1)  # sent tag
    else:
        dist.recv(torch.empty(2), 0, tag=2)  # received tag


def refused(rank):
    """The calls that gloo refuses must not be paired with the one receive."""
    if rank == 0:
        with contextlib.suppress(RuntimeError):
            dist.send(torch.ones(3, 5).T, 1)  # strided
        with contextlib.suppress(RuntimeError):
            dist.send(torch.ones(7), 1, tag=-1)  # negative tag
        with contextlib.suppress(TypeError):
            dist.send(torch.ones(7), 1, tag="first")
        dist.send(torch.ones(2), 1)
    else:
        dist.recv(torch.empty(2), 0)
    dist.barrier()


def changed_buffer(rank):
    values = torch.ones(4)
    if rank == 0:
        work = dist.isend(values, 1)  # changed
        values += 1
        hosts.wait()
        work.wait()
    else:
        hosts.wait()
        dist.recv(values, 0)
    dist.barrier()


def dropped(rank):
    if rank == 0:
        dist.isend(torch.ones(2), 1)  # dropped send
        hosts.wait()
    else:
        hosts.wait()
        dist.recv(torch.empty(2), 0)
    dist.barrier()


def group_timeout(rank):
    hosts.wait()
    group = dist.new_group(timeout=TIMEOUT)
    hosts.wait()
    dist.recv(torch.empty(2), 1 - rank, group)  # receive without a timeout


def fatal_timeout(rank):
    hosts.wait()
    dist.irecv(torch.empty(2), 1 - rank).wait(TIMEOUT)  # receive with a timeout


def sender_raises(rank):
    if rank == 1:
        dist.send(torch.ones(2), 0)
        raise ValueError("no more data")  # raising line
    for _ in range(2):
        dist.recv(torch.empty(2), 1)


def sender_leaves(rank):
    if rank == 1:
        dist.send(torch.ones(2), 0)
        hosts.wait()
    else:
        dist.recv(torch.empty(2), 1)
        hosts.wait()
        dist.recv(torch.empty(2), 1)  # second receive


def survived_timeout(rank):
    hosts.wait()
    if rank == 0:
        with contextlib.suppress(RuntimeError):
            dist.irecv(torch.empty(2), 1).wait(timedelta(seconds=1))
    hosts.wait()


fork_ranks(SIZE, lambda rank, size: globals()[sys.argv[1]](rank))
