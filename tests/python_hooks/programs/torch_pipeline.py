"""Trains a pipeline of three stages with each schedule that the arguments name. With "slow", stage 1 dawdles."""

import sys
import time

import torch
from ranks import fork_ranks
from torch import nn
from torch.distributed import pipelining

MICROBATCHES = 6


class Layer(nn.Linear):
    pause_s = 0

    def forward(self, values):
        time.sleep(self.pause_s)
        return super().forward(values)


def train(name, rank, size):
    per_rank = 2 if name.startswith("Interleaved") else 1
    places = range(rank, per_rank * size, size)
    layers = [Layer(4 + place, 5 + place) for place in places]
    stages = [
        pipelining.PipelineStage(layer, place, per_rank * size, torch.device("cpu"))
        for layer, place in zip(layers, places)
    ]
    schedule_class = getattr(pipelining, f"Schedule{name}")
    schedule = schedule_class(stages if per_rank > 1 else stages[0], MICROBATCHES, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(nn.ModuleList(layers).parameters(), lr=0.1)
    inputs = [torch.randn(2 * MICROBATCHES, 4)] if rank == 0 else []
    target = torch.randn(2 * MICROBATCHES, 4 + per_rank * size) if rank == size - 1 else None
    for _ in range(3):
        optimizer.zero_grad()
        schedule.step(*inputs, target=target)  # step line
        optimizer.step()
    return sum(layer.weight.sum().item() for layer in layers)


def main(rank, size):
    torch.manual_seed(rank)
    if rank == 1 and "slow" in sys.argv:
        Layer.pause_s = 0.4
    weights = [train(name, rank, size) for name in sys.argv[1:] if name != "slow"]
    if rank == 0:
        print("weights", weights, flush=True)


# An optimizer imports much on first use, which would take each rank its own time.
torch.optim.SGD([torch.ones(1)], lr=0).step()
fork_ranks(3, main)
