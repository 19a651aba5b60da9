"""One fault of training on two ranks, named by the argument. Rank 1 commits it in step 2."""

import multiprocessing
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import fork_ranks
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, values, chosen):
        for index in chosen:
            values = self.layers[index](values)
        return values.sum()


def sharded(each_layer=True):
    model, mesh = Net(), init_device_mesh("cpu", (2,))
    for module in (*model.layers, model) if each_layer else (model,):
        fully_shard(module, mesh=mesh)
    return model


def train(rank, model, usual, unusual, reduces_loss=True):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        loss = model(torch.ones(2, 4), unusual if (rank, step) == (1, 2) else usual)
        loss.backward()
        optimizer.step()
        if reduces_loss:
            dist.all_reduce(loss.detach())


def skipped_layer(rank):
    train(rank, sharded(), [0, 1, 2], [0, 2])


def skipped_wrapped_layer(rank):
    model = FullyShardedDataParallel(Net(), auto_wrap_policy=ModuleWrapPolicy([nn.Linear]), device_id="cpu")
    train(rank, model, [0, 1, 2], [0, 2])


def other_layer(rank):
    train(rank, sharded(), [0], [2])


def other_gradients(rank):
    train(rank, sharded(each_layer=False), [0, 1], [0, 2])


def unused_layer(rank):
    train(rank, DistributedDataParallel(Net()), [0, 1, 2], [0, 2])


def unused_layer_until_the_next_pass(rank):
    train(rank, DistributedDataParallel(Net()), [0, 1, 2], [0, 2], reduces_loss=False)


def skipped_group(rank):
    if rank == 0:
        dist.new_group([0])  # for rank 0 only
    dist.barrier(dist.new_group([0, 1]))


def skipped_last_group(rank):
    if rank == 0:
        dist.new_group([0, 1])  # without rank 1
    dist.barrier()


def late_for_group(rank):
    if rank == 1:
        given_up.wait()
        sys.exit(0)
    try:
        dist.new_group([0, 1], timedelta(seconds=1))  # in vain
    finally:
        given_up.set()


given_up = multiprocessing.Event()
fork_ranks(2, lambda rank, size: globals()[sys.argv[1]](rank))
