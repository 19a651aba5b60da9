"""A correct program that makes every kind of torch.distributed call, and checks its results."""

import time
import warnings

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from lockstep import label
from ranks import fork_ranks

warnings.simplefilter("ignore", FutureWarning)


def collectives(rank, size):
    values = torch.full((2, 3), rank + 1.0)
    label("all_reduce")
    dist.all_reduce(values, dist.ReduceOp.MAX)  # all_reduce line
    assert (values == size).all()
    label("broadcast")
    dist.broadcast(torch.ones(4, 1, dtype=torch.bfloat16), 2)
    label("reduce")
    dist.reduce(torch.ones(5, dtype=torch.int64), 1, dist.ReduceOp.PRODUCT)
    label("barrier")
    dist.barrier()
    label("monitored_barrier")
    dist.monitored_barrier()

    pieces = [torch.empty(2, 3) for _ in range(size)]
    label("all_gather")
    # Gloo follows the strides here, so this is no fault.
    dist.all_gather(pieces, torch.arange(6.0).view(3, 2).T if rank == 0 else values)
    assert pieces[0][0, 1] == 2
    label("all_gather_into_tensor")
    dist.all_gather_into_tensor(torch.empty(2 * size, 3), values * rank)
    label("gather")
    dist.gather(values * rank, pieces if rank == 1 else None, 1)
    label("scatter")
    dist.scatter(values, pieces if rank == 1 else None, 1)
    assert (values == rank * size).all()
    label("reduce_scatter")
    dist.reduce_scatter(values, [torch.full((2, 3), 1.0 * peer) for peer in range(size)])
    assert (values == rank * size).all()
    label("reduce_scatter_tensor")
    dist.reduce_scatter_tensor(torch.empty(2), torch.arange(2.0 * size))

    label("all_to_all_single")
    dist.all_to_all_single(torch.empty(size, 2), torch.rand(size, 2))
    label("split sizes")
    rows = [peer + 1 for peer in range(size)]
    dist.all_to_all_single(torch.empty(size * (rank + 1), 2), torch.rand(sum(rows), 2), [rank + 1] * size, rows)
    label("split sizes on one rank")
    splits = [1] * size if rank == 0 else None
    dist.all_to_all_single(torch.empty(size), torch.rand(size), splits, splits)

    label("all_reduce_coalesced")
    dist.all_reduce_coalesced([torch.ones(2, 2), torch.ones(3)])
    label("all_gather_coalesced")
    dist.all_gather_coalesced([[torch.empty(2), torch.empty(3)] for _ in range(size)], [torch.rand(2), torch.rand(3)])
    label("sparse")
    dist.all_reduce(torch.eye(4)[torch.tensor([rank, rank, 3])].to_sparse())
    label("empty")
    dist.all_reduce(torch.empty(0, 3))
    with torch.inference_mode():
        label("inference")
        dist.all_reduce(torch.ones(1))


def asynchronous(rank, size):
    values = torch.ones(7)
    label("async")
    work = dist.all_reduce(values, async_op=True)
    work.wait()
    assert (values == size).all()

    label("async on one rank")
    work = dist.all_reduce(values, async_op=rank == 0)
    while rank == 0 and not work.is_completed():
        time.sleep(0.001)

    label("future")
    halved = dist.all_reduce(torch.ones(3), async_op=True).get_future().then(lambda done: done.value()[0].div_(2))
    assert (halved.wait() == size / 2).all()

    label("method")
    dist.group.WORLD.allreduce([torch.ones(1, 8)]).wait()

    # Rank 0 starts its call long before the others can: they first wait for its message.
    if rank == 0:
        label("late peers")
        work = dist.barrier(async_op=True)
        for peer in range(1, size):
            dist.send(torch.ones(1), peer)
        work.wait()
    else:
        dist.recv(torch.empty(1), 0)
        label("late peers")
        dist.barrier()


def functional_collectives(rank, size):
    world = dist.group.WORLD
    label("functional all_reduce")
    assert functional.all_reduce(torch.ones(3, 3), "sum", world).sum() == 9 * size  # functional line
    label("functional all_gather")
    assert functional.all_gather_tensor(torch.full((1, 2), rank), 0, world)[size - 1, 0] == size - 1
    label("functional reduce_scatter")
    assert functional.reduce_scatter_tensor(torch.ones(size, 4), "sum", 0, world).sum() == 4 * size
    label("functional coalesced")
    both = functional.all_gather_into_tensor_coalesced([torch.full((1,), rank), torch.full((2,), rank)], world)
    assert both[0].sum() * 2 == both[1].sum()


def objects(rank, size):
    texts = ["x" * 100 if rank == 1 else None]
    label("broadcast_object_list")
    dist.broadcast_object_list(texts, src=1)  # object line
    gathered = [None] * size
    label("all_gather_object")
    dist.all_gather_object(gathered, "y" * rank)
    assert texts == ["x" * 100]
    assert gathered == ["y" * peer for peer in range(size)]
    label("gather_object")
    dist.gather_object(rank, gathered if rank == 2 else None, 2)
    label("scatter_object_list")
    dist.scatter_object_list(texts, list(range(size)) if rank == 0 else None)
    assert texts == [rank]


def groups(rank, size):
    upper = dist.new_group([1, 2])  # new_group line
    if rank > 0:
        label("subgroup")
        dist.broadcast(torch.ones(2), 2, upper)
        dist.destroy_process_group(upper)


def main(rank, size):
    for part in (collectives, asynchronous, functional_collectives, objects, groups):
        part(rank, size)


fork_ranks(3, main)
