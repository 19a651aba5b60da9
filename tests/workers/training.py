"""Two ranks train under DDP for long enough that most of their calls can be checked by digests. One goes wrong late."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

sys.path.append(str(Path(__file__).parents[1] / "python_hooks/programs"))
from ranks import fork_ranks


def train(rank, size):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    everyones = torch.zeros(size)
    for step in range(2500):
        loss = model(torch.full((3, 4), 0.1 * rank)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_gather_into_tensor(everyones, loss.detach().reshape(1))
        dist.broadcast(everyones, step % size)
        dist.all_reduce(torch.ones((2, 3) if (rank, step) == (1, 2400) else (3, 2)))


fork_ranks(2, train)
