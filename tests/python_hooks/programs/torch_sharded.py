"""Trains with FSDP, then runs compiled functional collectives, and prints the results."""

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import fork_ranks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def main(rank, size):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 2))
    mesh = init_device_mesh("cpu", (size,))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.full((4, 3), rank + 1.0)).square().mean().backward()
        optimizer.step()
    weights = model[0].weight.full_tensor().detach()

    @torch.compile(backend="aot_eager", fullgraph=True)
    def doubled_sum(values):
        return functional.all_reduce(values * 2, "sum", dist.group.WORLD) + 1

    result = doubled_sum(weights)
    if rank == 0:
        print("results", result.tolist(), flush=True)


fork_ranks(2, main)
