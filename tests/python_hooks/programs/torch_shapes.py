"""More shapes than the hooks remember, twice over. Prints which of Lockstep's Python functions they ran."""

import sys

import torch
import torch.distributed as dist

ours = set()


def note(frame, event, argument):
    if "lockstep/hooks" in frame.f_code.co_filename:
        ours.add(frame.f_code.co_name)


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.barrier()
sys.setprofile(note)
for rows in 2 * list(range(1, 3001)):
    dist.all_reduce(torch.ones(rows, 1))
sys.setprofile(None)
print("our functions:", sorted(ours))
dist.destroy_process_group()
