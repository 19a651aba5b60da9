"""Each rank picks its own rows, and all_reduce_indexed reduces every row over the ranks that picked it.

lockstep run --guard -- torchrun --standalone --nproc-per-node 4 fixed.py
"""

import sys
import time

import torch
import torch.distributed as dist
from lockstep import collectives as lc

ROWS = 3900
BATCH = 100


def batches_of(rank: int, seed: int) -> tuple[torch.Tensor, ...]:
    # Rank 2's shard of the data is a little smaller than the others.
    order = torch.randperm(3877 if rank == 2 else ROWS, generator=torch.Generator().manual_seed(seed + rank))
    return tuple(order.split(BATCH))


def main() -> bool:
    world = lc.world()
    # The seed is shared only so that each rank can work out the right result by itself.
    seed = lc.agree(time.time_ns())
    buffer = torch.ones(ROWS, 1)
    expected = buffer.clone()
    for batches in zip(*(batches_of(rank, seed) for rank in world.ranks)):
        indices = batches[world.rank]
        buffer[indices] *= 0.5
        lc.all_reduce_indexed(buffer, indices)

        rows, contributors = torch.cat(batches).unique(return_counts=True)
        expected[rows] *= 0.5 * contributors[:, None]
    right = bool(torch.equal(buffer, expected))
    print(f"rank {world.rank} finished the epoch: {'right' if right else 'wrong'}")
    return right


if __name__ == "__main__":
    # Under mpirun, the same calls go over MPI.
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
    succeeded = main()
    if dist.is_initialized():
        dist.destroy_process_group()
    sys.exit(0 if succeeded else 1)
