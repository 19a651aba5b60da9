"""torch_jobs.py CASE RANKS: a job over gloo. Its ranks are forked, so that torch is imported only once."""

import contextlib
import multiprocessing
import sys
import tempfile

import torch
import torch.distributed as dist


def correct(rank, size):
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.int64):
        for op in (dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX):
            dist.all_reduce((torch.randn(50, 3) * 5).to(dtype), op)
    dist.all_reduce(torch.randn(4), dist.ReduceOp.AVG)
    dist.all_reduce(torch.tensor([True, False, rank == 0]))
    dist.all_reduce(torch.tensor(rank + 1), dist.ReduceOp.BXOR)
    dist.broadcast(torch.randn(4), 1)
    dist.broadcast(torch.zeros(0), 0)
    dist.reduce(torch.randn(4), 2)
    dist.all_gather([torch.zeros(2, 2) for _ in range(size)], torch.randn(2, 2))
    dist.all_gather_into_tensor(torch.zeros(2 * size, 3), torch.randn(2, 3))
    dist.reduce_scatter_tensor(torch.zeros(2, 3), torch.randn(2 * size, 3))
    dist.reduce_scatter(torch.zeros(rank + 1), [torch.randn(peer + 1) for peer in range(size)])
    dist.gather(torch.randn(3), [torch.zeros(3) for _ in range(size)] if rank == 0 else None, 0)
    dist.scatter(torch.zeros(3), [torch.randn(3) for _ in range(size)] if rank == 1 else None, 1)
    dist.all_to_all_single(torch.zeros(size, 2), torch.randn(size, 2))
    dist.all_to_all_single(torch.zeros(size * rank, 2), torch.randn(3, 2), [rank] * size, [0, 1, 2])
    works = [dist.all_reduce(torch.randn(5), async_op=True), dist.broadcast(torch.randn(2), 2, async_op=True)]
    for work in works[::-1]:
        work.wait()
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.broadcast(torch.randn(5), 2, pair)
    dist.broadcast_object_list([{"step": 3}], 0)
    dist.all_gather_object([None] * size, "x" * 10 * rank)
    after, before = (rank + 1) % size, (rank - 1) % size
    ring = [dist.P2POp(dist.isend, torch.randn(2, 3), after), dist.P2POp(dist.irecv, torch.zeros(2, 3), before)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    if rank == 1:
        dist.send(torch.randn(4).bfloat16(), 2, pair, tag=7)
    if rank == 2:
        dist.recv(torch.zeros(4).bfloat16(), group=pair, tag=7)
    dist.barrier()


def ragged(rank, _size):
    dist.all_reduce(torch.ones(77 if rank == 1 else 100, 1))


def outsider(rank, _size):
    evens = dist.new_group([0, 2])
    dist.all_gather([torch.zeros(1), torch.zeros(1)], torch.tensor([1.0 + rank]), group=evens)
    dist.barrier()


def transposed(rank, _size):
    grid = torch.arange(6.0).view(2, 3)
    dist.all_reduce(grid.t().contiguous().t() if rank == 1 else grid)


def other_operation(rank, _size):
    dist.all_reduce(torch.tensor([1.0 + rank, 5.0]), dist.ReduceOp.MAX if rank == 1 else dist.ReduceOp.SUM)


def other_dtype_in_message(rank, _size):
    if rank == 0:
        dist.send(torch.ones(4), 1)
    if rank == 1:
        dist.recv(torch.zeros(4, dtype=torch.int32), 0)


def wrong_tag(rank, _size):
    if rank == 0:
        dist.send(torch.ones(4), 1, tag=1)
    if rank == 1:
        dist.recv(torch.zeros(4), 0, tag=2)


def skipped_call(rank, _size):
    dist.all_reduce(torch.ones(2))
    if rank != 1:
        dist.broadcast(torch.ones(3), 1)


def unequal_all_gather(rank, size):
    with contextlib.suppress(RuntimeError):
        dist.all_gather([torch.zeros(peer + 1) for peer in range(size)], torch.ones(rank + 1))


def run_rank(case, rank, size, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size)
    torch.manual_seed(rank)
    case(rank, size)
    dist.destroy_process_group()


def main(case, size):
    with tempfile.TemporaryDirectory() as folder:
        context = multiprocessing.get_context("fork")
        ranks = [context.Process(target=run_rank, args=(case, rank, size, f"{folder}/store")) for rank in range(size)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))


main(globals()[sys.argv[1]], int(sys.argv[2]))
