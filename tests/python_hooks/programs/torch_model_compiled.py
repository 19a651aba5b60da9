"""Trains under torch.compile, and prints the graphs, their breaks and the results."""

import torch
import torch.distributed as dist
from ranks import fork_ranks
from torch import nn
from torch._dynamo.utils import counters
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


class Halving(torch.optim.Optimizer):
    """Unlike PyTorch's own, it has no graph break."""

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.mul_(0.5)


def main(rank, size):
    graphs = []

    def backend(graph, inputs):
        graphs.append([node.op for node in graph.graph.nodes])
        return graph.forward

    def find_gradients(model):
        loss = model(torch.ones(2, 4)).square().mean()
        loss.backward()
        return loss

    def train(model, optimizer, find_gradients, whole_step=False):
        step = torch.compile(lambda: optimizer.step(), backend=backend, fullgraph=whole_step)
        for _ in range(2):
            loss = find_gradients(model)
            step()
            dist.barrier()
        return loss.item()

    torch.manual_seed(0)
    replicated, sharded, plain = (nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4))) for _ in range(3))
    sharded[1].compile(backend="aot_eager")
    for module in (*sharded, sharded):
        fully_shard(module, mesh=init_device_mesh("cpu", (size,)))
    compiled = torch.compile(find_gradients, backend=backend)
    losses = [
        train(DistributedDataParallel(replicated), torch.optim.Adam(replicated.parameters()), compiled),
        train(sharded, torch.optim.SGD(sharded.parameters(), lr=0.1), find_gradients),
        train(plain, Halving(plain.parameters(), {}), compiled, whole_step=True),
    ]
    if rank == 0:
        print(losses, graphs, sum(counters["graph_break"].values()), flush=True)


fork_ranks(2, main)
