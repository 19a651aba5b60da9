"""Every rank may call all_gather on a group. One that is not in it gets its own input back.

lockstep run --guard -- torchrun --standalone --nproc-per-node 4 fixed.py
"""

import sys

import torch
import torch.distributed as dist
from lockstep import collectives as lc


def main() -> bool:
    world = lc.world()
    evens = lc.new_group(range(0, world.size, 2))

    loss = torch.tensor([1.0 + world.rank])
    losses = lc.all_gather(loss, group=evens)

    contributors = evens.ranks if evens.contains(world.rank) else [world.rank]
    right = bool(losses.tolist() == [1.0 + rank for rank in contributors])
    print(f"rank {world.rank} holds {losses.tolist()}: {'right' if right else 'wrong'}")
    return right


if __name__ == "__main__":
    # Under mpirun, the same calls go over MPI.
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
    succeeded = main()
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
    sys.exit(0 if succeeded else 1)
