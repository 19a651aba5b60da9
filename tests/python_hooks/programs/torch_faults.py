"""One fault, named by the argument. A rank that gets past it says so."""

import sys

import torch
import torch.distributed as dist
from ranks import fork_ranks


def survivable(rank, size):
    reshaped, transposed, reductions = (dist.new_group() for _ in range(3))
    dist.all_reduce(torch.ones((3, 2) if rank == 1 else (2, 3)), group=reshaped)
    dist.all_reduce(torch.ones(3, 2).T if rank == 2 else torch.ones(2, 3), group=transposed)
    dist.all_reduce(torch.ones(2), dist.ReduceOp.MAX if rank == 0 else dist.ReduceOp.SUM, reductions)


def same_width(rank, size):
    dist.barrier()
    dist.all_reduce(torch.ones(4, dtype=torch.int32 if rank == 1 else torch.float32))


def same_width_async(rank, size):
    dist.all_reduce(torch.ones(4, dtype=torch.int32 if rank == 1 else torch.float32), async_op=True).wait()


def split_sizes(rank, size):
    sent = [2, 1, 1] if rank == 2 else [1, 1, 1]
    dist.all_to_all_single(torch.empty(3), torch.ones(sum(sent)), [1, 1, 1], sent)


def not_finite(rank, size):
    dist.all_reduce(torch.tensor([1.0, float("nan") if rank == 2 else 0.0]))


def short_list(rank, size):
    dist.all_gather([torch.zeros(2) for _ in range(size - (rank == 2))], torch.ones(2))


def early_exit(rank, size):
    dist.barrier()
    if rank == 1:
        sys.exit(0)
    dist.all_reduce(torch.ones(2))


def receive_against_collective(rank, size):
    if rank == 0:
        dist.recv(torch.empty(1), 1)  # recv line
    work = dist.all_reduce(torch.ones(2), async_op=True)
    work.wait()


def main(rank, size):
    globals()[sys.argv[1]](rank, size)
    print(f"rank {rank} got past the fault", flush=True)


fork_ranks(3, main)
