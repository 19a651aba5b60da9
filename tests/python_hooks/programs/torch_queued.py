"""A scenario, named by the argument, on a back end that only queues its calls, as NCCL's does. It moves no data."""

import contextlib
import fcntl
import multiprocessing
import signal
import sys
import warnings

import torch
import torch.distributed as dist
from ranks import fork_ranks

ODD_RANK = 1
hosts = multiprocessing.get_context("fork").Barrier(2)


def make_backend(store, rank, size, timeout):
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


def empty_calls(rank):
    if rank == ODD_RANK:
        dist.all_reduce(torch.ones(0, 3))
        dist.broadcast(torch.ones(0), 0)
        dist.all_gather_into_tensor(torch.ones(0), torch.ones(0))
        dist.reduce_scatter_tensor(torch.ones(0), torch.ones(0))
    dist.all_reduce(torch.ones(2))
    dist.all_to_all_single(torch.ones(0), torch.ones(0), [0, 0], [0, 0])


def errors(rank):
    """Each group's call fails on one rank. The first three errors are refusals."""
    raised = [
        ValueError("Tensors must be contiguous"),
        TypeError("output tensor must have the same type as input tensor"),
        RuntimeError("Input tensor data type is not supported for NCCL process group: Short"),
        dist.DistBackendError("NCCL error in: NCCLUtils.cpp:94, unhandled system error"),
        RuntimeError("CUDA error: an illegal memory access was encountered"),
    ]
    groups = [dist.new_group() for _ in raised]

    def refuse(*arguments):
        raise raised.pop(0)

    kernels = torch.library.Library("c10d", "IMPL")
    if rank == ODD_RANK:
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        kernels.impl("allreduce_", refuse, "CPU")
    for group in groups:
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            dist.all_reduce(torch.ones(2), group=group)


def messages(rank):
    """The tags differ, which NCCL does not mind. Only the second pair does not fit."""
    if rank == ODD_RANK:
        dist.irecv(torch.ones(2, 3), 0, tag=4)
        dist.recv(torch.ones(5), 0)
    else:
        dist.isend(torch.ones(2, 3), ODD_RANK, tag=9).wait()
        dist.send(torch.ones(4), ODD_RANK)


def completed_message(rank):
    """The back end's own Works never complete, so its receive hands out one that has."""
    completed = dist.barrier(dist.new_group(backend="gloo"), async_op=True)
    completed.wait()
    if rank != ODD_RANK:
        assert not dist.isend(torch.ones(2), ODD_RANK).is_completed()
        return
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    kernels = torch.library.Library("c10d", "IMPL")
    kernels.impl("recv_", lambda *_: completed.boxed(), "CPU")
    assert dist.irecv(torch.ones(2), 0).is_completed()


def symmetric_operator(rank):
    kernels = torch.library.Library("symm_mem", "IMPL")
    kernels.impl("one_shot_all_reduce", lambda values, *_: values * 2, "CPU")
    assert torch.ops.symm_mem.one_shot_all_reduce(torch.ones(2), "sum", "0").tolist() == [2, 2]
    dist.barrier()


def symmetric_rendezvous(rank):
    import torch.distributed._symmetric_memory as symmetric

    # It takes a GPU.
    with contextlib.suppress(RuntimeError):
        symmetric.rendezvous(torch.ones(2), dist.group.WORLD)
    dist.barrier()


def absent(rank):
    """The odd rank stays away until the other has gone, and then ends as under a launcher."""
    with open("lifeline", "w") as lifeline:
        if rank != ODD_RANK:
            fcntl.flock(lifeline, fcntl.LOCK_EX)
        hosts.wait()
        if rank == ODD_RANK:
            fcntl.flock(lifeline, fcntl.LOCK_EX)
            signal.raise_signal(signal.SIGTERM)
        dist.all_reduce(torch.ones(2), async_op=True)
        dist.all_reduce(torch.ones(2))
        print("got past the guard", flush=True)


dist.Backend.register_backend("queueing", make_backend, devices=["cpu"])
fork_ranks(2, lambda rank, size: globals()[sys.argv[1]](rank), "queueing")
