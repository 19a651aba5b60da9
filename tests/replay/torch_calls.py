"""A correct torch.distributed program, with dtypes and spellings that MPI lacks."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(rank)

for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64):
    for op in (dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX):
        dist.all_reduce((torch.randn(50, 3) * 5).to(dtype), op)

dist.broadcast(torch.randn(4), 1)
dist.reduce(torch.randn(4), 2)
dist.all_gather([torch.zeros(2, 2) for _ in range(size)], torch.randn(2, 2))
dist.gather(torch.randn(3), [torch.zeros(3) for _ in range(size)] if rank == 0 else None, 0)
dist.scatter(torch.zeros(3), [torch.randn(3) for _ in range(size)] if rank == 1 else None, 1)
splits = [2] * size if rank == 0 else None
dist.all_to_all_single(torch.zeros(2 * size), torch.randn(2 * size), splits, splits)
work = dist.all_reduce(torch.randn(5), async_op=rank == 0)
if work:
    work.wait()
pair = dist.new_group([0, 2])
if rank != 1:
    dist.all_reduce(torch.randn(5), group=pair)
dist.broadcast_object_list([{"step": 3}], 0)
after, before = (rank + 1) % size, (rank - 1) % size
ring = [dist.P2POp(dist.isend, torch.randn(2, 3), after), dist.P2POp(dist.irecv, torch.zeros(2, 3), before)]
for work in dist.batch_isend_irecv(ring):
    work.wait()
if rank == 0:
    dist.send(torch.randn(4).bfloat16(), 2, pair, tag=2**30)
if rank == 2:
    dist.recv(torch.zeros(4).bfloat16(), group=pair, tag=2**30)
dist.barrier()
dist.destroy_process_group()
