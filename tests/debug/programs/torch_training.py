"""Under torchrun, trains unseeded models in several parallel ways, and prints each loss exactly."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

RANK = int(os.environ["RANK"])
WIDTH = 12


def show(name, value):
    os.write(1, f"rank {RANK} {name}: {value}\n".encode())


def layers():
    return nn.Sequential(nn.Linear(WIDTH, 48), nn.ReLU(), nn.Dropout(0.1), nn.Linear(48, WIDTH))


def train(name, model, steps=5):
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(steps):
        loss = model(torch.rand(6, WIDTH)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        show(f"{name} {step}", loss.item().hex())


def data_parallel():
    train("ddp", DistributedDataParallel(layers()))
    train("static graph", DistributedDataParallel(layers(), static_graph=True))
    spare = layers()
    spare[0].unused = nn.Parameter(torch.ones(3))
    train("unused parameters", DistributedDataParallel(spare, find_unused_parameters=True))
    model = DistributedDataParallel(layers())
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    train("hook in Python", model)
    model = DistributedDataParallel(layers())
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    train("hook in C++", model)
    model = DistributedDataParallel(layers())
    model.register_comm_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook)
    train("calls in callbacks", model)
    model = DistributedDataParallel(layers())
    with model.join():
        train("uneven", model, 2 + RANK)
    train("after the join", model)


def sharded(mesh):
    train("wrapper", FullyShardedDataParallel(layers(), device_id=torch.device("cpu")))
    model = layers()
    for module in (model[0], model[3], model):
        fully_shard(module, mesh=mesh)
    train("fully_shard", model)
    train("tensor parallel", parallelize_module(layers(), mesh, {"0": ColwiseParallel(), "3": RowwiseParallel()}))


def pipeline(size):
    model = layers()
    schedule = Schedule1F1B(PipelineStage(model, RANK, size, torch.device("cpu")), size, loss_fn=nn.MSELoss())
    for step in range(2):
        batch = torch.rand(2 * size, WIDTH)
        is_last = size == RANK + 1
        schedule.step(*[batch] if RANK == 0 else [], target=batch if is_last else None)
        show(f"pipeline {step}", model[0].weight.grad.sum().item().hex())


def main():
    launch = [os.environ[name] for name in ("LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "MASTER_PORT")]
    show("launch", [*launch, torch.get_num_threads(), dist.is_torchelastic_launched(), torch.rand(1).item()])
    dist.init_process_group("gloo")
    size = dist.get_world_size()
    data_parallel()
    sharded(init_device_mesh("cpu", (size,)))
    pipeline(size)
    dist.barrier()
    dist.destroy_process_group()
    # A tensor that one of gloo's threads frees while the interpreter shuts down aborts the process.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
