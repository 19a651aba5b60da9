"""Each rank picks its own rows and all-reduces them. That goes unnoticed until one rank's batch is short.

lockstep run -- torchrun --standalone --nproc-per-node 4 broken.py
"""

import time

import torch
import torch.distributed as dist

ROWS = 4000
BATCH = 100


def sync_buffer(buffer: torch.Tensor, indices: torch.Tensor) -> None:
    rows = buffer[indices]
    dist.all_reduce(rows)
    buffer[indices] = rows


def main() -> None:
    dist.init_process_group("gloo")
    # Rank 2's shard of the data is a little smaller than the others.
    own_rows = 3877 if dist.get_rank() == 2 else ROWS
    sampler = torch.Generator().manual_seed(time.time_ns())
    buffer = torch.ones(ROWS, 1)
    for indices in torch.randperm(own_rows, generator=sampler).split(BATCH):
        buffer[indices] *= 0.5
        sync_buffer(buffer, indices)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
