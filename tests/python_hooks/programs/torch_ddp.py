"""Trains with DDP and forked data loaders, and prints the weights."""

import sys

import torch
import torch._dynamo  # DDP would import it in each rank
import torch.distributed as dist
from ranks import fork_ranks
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

STEPS = 6


def train(rank, size):
    torch.manual_seed(rank)
    layers = torch.nn.Linear(8, 600), torch.nn.BatchNorm1d(600), torch.nn.Linear(600, 600), torch.nn.Linear(600, 1)
    model = DistributedDataParallel(torch.nn.Sequential(*layers), bucket_cap_mb=1, find_unused_parameters=True)
    forward = torch.compile(with_mean_loss, backend="eager") if "compile" in sys.argv else with_mean_loss
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
    data = TensorDataset(torch.linspace(0, 1, 4 * STEPS * size * 8).view(-1, 8))
    for (batch,) in DataLoader(data, 4, sampler=DistributedSampler(data), num_workers=2):
        optimizer.zero_grad()
        forward(model, batch).backward()  # backward line
        optimizer.step()
    if rank == 0:
        print("weights", [parameter.sum().item().hex() for parameter in model.parameters()], flush=True)


def with_mean_loss(model, batch):
    loss = model(batch).square().mean()
    dist.all_reduce(loss.detach().clone())
    dist.barrier()
    return loss


fork_ranks(2, train)
