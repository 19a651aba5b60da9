"""Horovod under PyTorch: the scenario that the argument names."""

import sys
import time

import horovod.torch as hvd
import mpi4py
import torch

# Horovod's thread starts MPI, and ends it when any rank leaves.
mpi4py.rc.initialize = False
from mpi4py import MPI  # noqa: E402

evens = hvd.ProcessSet([0, 2])
hvd.init(process_sets=[evens] if sys.argv[1] in ("correct", "outsider") else [])
rank = hvd.rank()


def train(batches):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 3)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.1), model.named_parameters())
    for _ in range(batches):
        optimizer.zero_grad()
        model(torch.ones(2, 4)).sum().backward()  # the gradients
        optimizer.step()


def correct():
    print("sum", hvd.allreduce(torch.ones(2), op=hvd.Sum).tolist())
    tensors = [("small", torch.ones(2)), ("large", torch.ones(5, 3, dtype=torch.int64))]
    handles = [hvd.allreduce_async(tensor, name=name, op=hvd.Max) for name, tensor in tensors[:: -1 if rank else 1]]
    for handle in handles:
        hvd.synchronize(handle)
    hvd.allgather(torch.ones(rank + 1, 3), name="ragged")
    hvd.alltoall(torch.ones(3 * (rank + 1), 2), splits=[rank + 1] * 3, name="shuffle")
    hvd.reducescatter(torch.ones(4, 2), name="uneven")
    hvd.grouped_allreduce([torch.ones(2), torch.ones(3)], name="pair")
    hvd.allgather_object("x" * rank)
    hvd.barrier()
    if evens.included():
        hvd.broadcast(torch.ones(7), root_rank=2, name="among_evens", process_set=evens)
    for epoch in range(2):
        batches = 1 + (rank + epoch) % 3
        train(batches)
        if batches == 3:
            hvd.allreduce(torch.ones(1), name="only_here")
        hvd.join()


def shape():
    hvd.allreduce(torch.ones(3, 4) if rank == 1 else torch.ones(4, 3), name="grid")  # transposed


def outsider():
    hvd.allreduce(torch.ones(2), name="loss", process_set=evens)  # on every rank


def own_names():
    hvd.allreduce(torch.ones(1), name=f"loss{rank}")  # a name for each rank


def unnamed_after_join():
    for _ in range(rank):
        hvd.allreduce(torch.ones(1), name="batch")
    hvd.join()
    hvd.allreduce(torch.ones(1))  # the counts of calls differ by now


def extra():
    hvd.allreduce(torch.ones(1), name="loss")
    if rank == 0:
        hvd.allreduce(torch.ones(1), name="accuracy")  # only one rank logs


def extra_after_shutdown():
    hvd.allreduce(torch.ones(1), name="loss")
    if rank == 0:
        while not MPI.Is_finalized():
            time.sleep(0.01)
        hvd.allreduce(torch.ones(1), name="accuracy")  # the others have left


def stall_beside_join():
    if rank == 1:
        time.sleep(600)  # stuck in the loader
    if rank != 2:
        hvd.allreduce(torch.ones(1), name="loss")
    hvd.join()


globals()[sys.argv[1]]()
