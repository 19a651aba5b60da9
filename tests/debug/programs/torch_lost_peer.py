"""Each rank has a process of its own. Rank 1 skips an all-reduce and leaves, so rank 0's wait fails."""

import multiprocessing
import os
import sys

import torch
import torch.distributed as dist


def main(rank, path):
    dist.init_process_group("gloo", store=dist.FileStore(path, 2), rank=rank, world_size=2)
    total = torch.tensor([rank + 1])
    dist.all_reduce(total)
    if rank == 1:
        dist.recv(total, 0)
        os._exit(0)
    work = dist.all_reduce(torch.ones(3), async_op=True)
    dist.send(total, 1)
    print("rank 0 waits with", total.item(), flush=True)
    work.wait()


if __name__ == "__main__":
    ranks = [multiprocessing.get_context("fork").Process(target=main, args=(rank, sys.argv[1])) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
