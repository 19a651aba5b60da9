"""Correct training, in the parts that the arguments name. Labels mark the calls that tests look at."""

import copy
import pickle
import sys

import lockstep
import torch
import torch.distributed as dist
from ranks import fork_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

INPUT = torch.ones(2, 4)


class Layers(nn.Module):
    def __init__(self, *names):
        super().__init__()
        for name in names:
            self.add_module(name, nn.Linear(4, 4))

    def forward(self, values, apart=False):
        results = [layer(values).sum() for layer in self.children()]
        return results if apart else sum(results)


def group(description):
    return dist.new_group(group_desc=description)


def mark(label):
    lockstep.label(label)
    dist.barrier()


def train(model, optimizer=None):
    for _ in range(2):
        model(INPUT).backward()
        if optimizer:
            optimizer.step()


def buckets(rank):
    small = DistributedDataParallel(Layers("a", "b"), process_group=group("small"), bucket_cap_mb=1e-5)
    train(small)
    twins = group("twins")
    first, second = (DistributedDataParallel(Layers(name), process_group=twins) for name in ("first", "second"))
    first_loss, second_loss = first(INPUT), second(INPUT)
    second_loss.backward()
    first_loss.backward()
    compressing = group("compressed")
    compressed = DistributedDataParallel(Layers("narrow"), process_group=compressing)
    compressed.register_comm_hook(compressing, fp16_compress_hook)
    train(compressed)


def copies(rank):
    model = DistributedDataParallel(Layers("copied"))
    train(model)
    assert b"lockstep" not in pickle.dumps((model, torch.optim.SGD(model.parameters(), lr=0.1)))
    model = copy.deepcopy(model)
    model(INPUT)
    lockstep.label("copy")
    model(INPUT).backward()


def gradients_that_come_late_or_never(rank):
    model = DistributedDataParallel(Layers("a", "b"))
    for loss in model(INPUT, apart=True):
        loss.backward()
    model = DistributedDataParallel(Layers("a", "b"), find_unused_parameters=True)
    model(INPUT, apart=True)[rank].backward()
    sparse = DistributedDataParallel(nn.Embedding(3, 2, sparse=True))
    sparse(torch.tensor([rank])).sum().backward()


def shards(rank):
    for description, names in (("alike", ("a", "b")), ("renamed", ("a", "b") if rank else ("b", "a"))):
        model, mesh = Layers(*names), DeviceMesh.from_group(group(description), "cpu")
        for module in (*model.children(), model):
            fully_shard(module, mesh=mesh)
        train(model)
    policy = ModuleWrapPolicy([nn.Linear])
    train(FullyShardedDataParallel(Layers("a", "b"), group("wrapped"), auto_wrap_policy=policy, device_id="cpu"))


def groups(rank):
    dist.all_reduce(torch.ones(1), group=init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp")).get_group("dp"))
    dist.new_group([1])
    dist.barrier(dist.new_group([rank]))
    if rank == 0:
        dist.barrier(dist.new_group([0], use_local_synchronization=True))
    short_lived = group("short-lived")
    # gloo fails a rank that is still connecting when its peer destroys the group.
    dist.barrier(short_lived)
    dist.destroy_process_group(short_lived)
    dist.barrier(group("last for all"))
    if rank == 1:
        dist.new_group([1])


class Passing(torch.optim.SGD):
    def step(self):
        super().step()


def steps(rank):
    model = Layers("a", "b")
    mark("before")
    train(model, torch.optim.SGD(model.parameters(), lr=0.1))
    mark("plain")
    train(model, Passing(model.parameters(), lr=0.1))
    mark("derived")
    sharded = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, group("zero"), lr=0.1)
    train(model, sharded)
    mark("wrapped")
    pair = [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in model.children()]
    for _ in range(2):
        model(INPUT).backward()
        for optimizer in pair:
            optimizer.step()
    mark("side by side")
    for optimizer in pair:
        model(INPUT).backward()
        optimizer.step()
    mark("in turn")
    for _ in range(2):
        train(model, pair[0])
        lockstep.step()
    mark("marked")


def main(rank, size):
    for part in sys.argv[1:]:
        torch.manual_seed(0)
        globals()[part](rank)


if __name__ == "__main__":
    fork_ranks(2, main)
