import os
import sys

import torch
import torch.distributed as dist
from timing import print_times

size, store = int(sys.argv[1]), sys.argv[2]
rank = next((rank for rank in range(1, size) if os.fork() == 0), 0)
dist.init_process_group("gloo", f"file://{store}", world_size=size, rank=rank)
values, gathered = torch.zeros(2, 2), torch.empty(2 * size, 2)
cases = {
    "all_reduce": lambda: dist.all_reduce(values),
    "broadcast": lambda: dist.broadcast(values, 0),
    "all_gather_into_tensor": lambda: dist.all_gather_into_tensor(gathered, values),
}
print_times(cases, calls=100 if size == 1 else 20, batches=30 if size == 1 else 10, prints=rank == 0)
dist.destroy_process_group()
for _ in range(1, size if rank == 0 else 0):
    os.wait()
