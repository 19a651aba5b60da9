"""A small job for each way of starting ranks, named by the argument."""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist


def work():
    values = torch.ones(2, 5)
    dist.all_reduce(values)
    assert (values == dist.get_world_size()).all()
    dist.destroy_process_group()


def spawned(rank, store):
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    work()


def spawn():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(spawned, (f"{folder}/first",), 2)
        torch.multiprocessing.start_processes(spawned, (f"{folder}/second",), 2, start_method="fork")


def restart():
    """Each attempt meets in a file of its own, as torchrun's store still holds the addresses from the one before."""
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.init_process_group("gloo", f"file://{sys.argv[2]}/{attempt}", world_size=2, rank=int(os.environ["RANK"]))
    work()
    sys.exit(3 if attempt == "0" else 0)


def with_mpi():
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    for attempt in ("first", "second"):
        comm.Barrier()
        # PyTorch's ranks need not be MPI's.
        dist.init_process_group("gloo", f"file://{sys.argv[2]}/{attempt}", world_size=2, rank=1 - comm.rank)
        work()


def _join_in_reverse():
    """Gives MPI's communicator, and PyTorch's rank of the other process."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    dist.init_process_group("gloo", f"file://{sys.argv[2]}/store", world_size=2, rank=1 - comm.rank)
    return comm, comm.rank


def messages_with_mpi():
    comm, other = _join_in_reverse()
    values = torch.ones(2, 5)
    for _ in range(4):
        if comm.rank == 1:
            time.sleep(1)
            dist.send(values, other)
        else:
            dist.recv(values, other)
    comm.Sendrecv_replace(values.numpy(), 1 - comm.rank)
    dist.destroy_process_group()


def receives_with_mpi():
    comm, other = _join_in_reverse()
    if comm.rank == 0:
        dist.recv(torch.ones(3), other)
    comm.Recv(torch.ones(4).numpy(), 0)


def without_mpi():
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
    spawned(rank, f"{sys.argv[2]}/store")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
