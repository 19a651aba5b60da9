"""training.c's loop and scenarios in PyTorch. usage: torch_training.py cuda|stand-in SCENARIO PERIOD..."""

import ctypes
import os
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import context, fork_ranks

machine, scenario, *periods = sys.argv[1:]
if machine == "cuda":
    gpu, backend, device = torch.cuda, "nccl", "cuda:0"
else:
    import torch_stand_in as gpu

    backend, device = gpu.BACKEND, "cpu"

STEPS, ODD_STEP, ODD_RANK = 8, 3, 1
# Long enough for Lockstep's own diagnosis to come first.
REAL_TIMEOUT = timedelta(seconds=6)
hosts = context.Barrier(len(periods))


def load_batch():
    signal.pause()  # stalled line


class Trainer:
    def __init__(self, size):
        self.model = dist.new_group(group_desc="model")
        sizes = (50, 50 * size, 1000, 1, 2)
        self.shard, self.weights, self.gradients, self.loss, self.statistics = (
            torch.ones(n, device=device) for n in sizes
        )
        self.waits = []
        gpu.synchronize()

    def reduce(self, tensor, group):
        if scenario == "two_streams":
            self.waits.append(dist.all_reduce(tensor, group=group, async_op=True))
        else:
            dist.all_reduce(tensor, group=group)

    def reduce_loss(self):
        self.reduce(self.loss, None)

    def reduce_statistics(self):
        self.reduce(self.statistics, self.model)  # statistics line

    def run_pipeline(self, odd):
        rank, size = dist.get_rank(), dist.get_world_size()
        if rank > 0:
            room = self.shard.view(torch.int32 if odd == "pipe_type" else torch.float32)
            dist.recv(room, rank - 1)  # stage receives
        if odd == "pipe_deadlock":
            dist.recv(self.shard[:9], rank - 1)
        if odd == "pipe_empty":
            dist.send(self.shard[:0], 0)
        if rank < size - 1:
            dist.send(self.shard, rank + 1)  # stage sends
            dist.recv(self.shard[:3], rank + 1)
        if rank > 0:
            dist.send(self.shard[:3], rank - 1)

    def queue_step(self, odd):
        if scenario.startswith("pipe"):
            self.run_pipeline(odd)
        if odd != "skip":
            dist.all_gather_into_tensor(self.weights, self.shard)  # weights line
        if odd == "extra":
            dist.broadcast(self.gradients[:3], 0)  # extra line
        if odd == "count_zero":
            dist.all_reduce(self.loss[:0])
        dist.all_reduce(self.gradients[: 777 if odd == "count" else None])  # gradients line
        if odd in ("crossed", "two_streams"):
            self.reduce_statistics()
            self.reduce_loss()
        else:
            self.reduce_loss()
            self.reduce_statistics()
        while self.waits:
            self.waits.pop().wait()


def main(rank, size):
    dist.init_process_group(backend, f"file://{os.getcwd()}/store", world_size=size, rank=rank)
    trainer, graph = Trainer(size), None
    for step in range(STEPS):
        odd = scenario if (step, rank) == (ODD_STEP, ODD_RANK) else None
        if step == ODD_STEP and machine == "cuda":
            for group in (None, trainer.model):
                dist.distributed_c10d._set_pg_timeout(REAL_TIMEOUT, group)
        if odd == "absent":
            load_batch()
        if odd == "gone":
            gpu.synchronize()
            return
        if step == ODD_STEP and scenario == "stuck":
            gpu.synchronize()
            hosts.wait()
            ctypes.CDLL(None).cut_network()
        if step == ODD_STEP and scenario in ("graph", "pipe_graph"):
            with gpu.graph(graph := gpu.CUDAGraph()):
                trainer.queue_step(odd)
        if odd == "unused_graph":
            with gpu.graph(unused := gpu.CUDAGraph()):
                trainer.queue_step(None)
            unused.reset()
        if graph and step < STEPS - 1:
            graph.replay()
        else:
            trainer.queue_step(odd)
        if step % int(periods[rank]) == 0:
            gpu.synchronize()
    dist.barrier()
    print(f"rank {rank}: sum {trainer.gradients[-1].item():g}", flush=True)
    if graph:
        graph.reset()
    dist.destroy_process_group()


fork_ranks(len(periods), main)
