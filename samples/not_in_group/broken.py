"""Every rank calls all-gather on a group that only the even ranks belong to. The odd ranks keep their zeros.

lockstep run -- torchrun --standalone --nproc-per-node 4 broken.py
"""

import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    even_ranks = list(range(0, dist.get_world_size(), 2))
    evens = dist.new_group(even_ranks)

    loss = torch.tensor([1.0 + rank])
    losses = [torch.zeros(1) for _ in even_ranks]
    dist.all_gather(losses, loss, group=evens)
    print(f"rank {rank} gathered {torch.cat(losses).tolist()}")

    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
