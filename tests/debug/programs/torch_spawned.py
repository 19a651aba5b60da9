"""Spawns two ranks that meet in the parent's store, twice. Rank 0 is then killed while DDP waits for rank 1."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def kill_when_marked(marker):
    while not marker.exists():
        time.sleep(0.01)
    os.kill(int(marker.read_text()), signal.SIGKILL)


def mark(marker):
    print("rank 0 has launched its bucket", flush=True)
    marker.with_suffix(".new").write_text(str(os.getpid()))
    marker.with_suffix(".new").rename(marker)


def main(rank, port, marker):
    dist.init_process_group(store=dist.TCPStore("127.0.0.1", port), backend="cpu:gloo", rank=rank, world_size=2)
    dist.all_reduce(total := torch.rand(1))
    os.write(1, f"rank {rank} has {total.item().hex()} on {dist.get_backend()}\n".encode())
    dist.destroy_process_group()

    dist.init_process_group("gloo", f"file://{marker}.store?rank={rank}&world_size=2")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    if rank == 1:
        kill_when_marked(marker)
        os._exit(0)
    batch = torch.rand(2, requires_grad=True)
    batch.register_post_accumulate_grad_hook(lambda _: mark(marker))
    model(batch * 2).sum().backward()
    print("rank 0 is past its backward pass")


if __name__ == "__main__":
    server = dist.TCPStore("127.0.0.1", 0, is_master=True)
    torch.multiprocessing.spawn(main, (server.port, Path(sys.argv[1])), 2)
