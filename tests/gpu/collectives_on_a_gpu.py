"""Checks and times lockstep.collectives.all_reduce beside PyTorch's own. usage: collectives_on_a_gpu.py DEVICE RANKS"""

import os
import statistics
import sys
import time

import torch
import torch.distributed as dist
from lockstep import collectives as lc
from nccl.programs.ranks import fork_ranks

device, ranks = sys.argv[1], int(sys.argv[2])
SHAPE = (4, 50, 100) if device == "cpu" else (8, 500, 1000)
REPEATS = 5


def seconds_of(call):
    start = time.perf_counter()
    call()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def through_a_copy(source, target):
    packed = source.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(packed)
    target.copy_(packed)


def compare(name, source, target, rank):
    expected = torch.empty_like(target)
    calls = (lambda: lc.all_reduce(source, out=target), lambda: through_a_copy(source, expected))
    rounds = [[seconds_of(call) for call in calls] for _ in range(1 + REPEATS)]
    assert torch.equal(target, expected), name
    ours, theirs = map(statistics.median, zip(*rounds[1:]))
    if rank == 0:
        print(
            f"{name}: {ours * 1e3:.2f} ms, copy and all_reduce {theirs * 1e3:.2f} ms: {ours / theirs:.2f} x", flush=True
        )


def main(rank, size):
    # With no backend named, PyTorch takes NCCL where there is a GPU.
    dist.init_process_group(init_method=f"file://{os.getcwd()}/store", world_size=size, rank=rank)
    source = torch.randint(1000, SHAPE, generator=torch.Generator().manual_seed(rank)).to(device)
    target = torch.empty_like(source)
    compare("contiguous", source, target, rank)
    compare("permuted", source.swapaxes(0, 2), target.swapaxes(0, 2), rank)
    compare("permuted into contiguous", source.swapaxes(0, 2), target.view(SHAPE[::-1]), rank)
    dist.destroy_process_group()


fork_ranks(ranks, main)
