"""Three ranks make every kind of call and message, and print all that they get. An argument changes the program."""

import hashlib
import os
import random
import sys
import threading
import time
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

SIZE = 3
CHANGE = sys.argv[2] if len(sys.argv) > 2 else ""


def show(name, value):
    def plain(item):
        if isinstance(item, torch.Tensor):
            return hashlib.sha1(repr(item.tolist()).encode()).hexdigest()[:12]
        return list(map(plain, item)) if isinstance(item, list) else item

    os.write(1, f"rank {dist.get_rank()} {name}: {plain(value)}\n".encode())


def blocks(*shape):
    return [torch.rand(*shape) for _ in range(SIZE)]


def collectives(rank):
    values = torch.rand(8 if CHANGE == "shape" else 7)
    if CHANGE == "data":
        values += 1
    dist.all_reduce(values)
    show("all_reduce", values)
    for name, tensor in {
        "transposed": torch.rand(3, 4).t(),
        "bfloat16": torch.rand(5).bfloat16(),
        "complex": torch.rand(3, dtype=torch.complex64),
        "scalar": torch.tensor(rank),
        "empty": torch.rand(0),
    }.items():
        dist.all_reduce(tensor)
        show(name, tensor)
    dist.broadcast(values := torch.rand(2, 2), 2)
    show("broadcast", values)
    dist.reduce(values := torch.rand(4), 1, dist.ReduceOp.MAX)
    show("reduce", values if rank == 1 else None)
    dist.all_gather(outputs := [each.t() for each in blocks(2, 3)], torch.rand(3, 2))
    show("all_gather", outputs)
    dist.all_gather_into_tensor(values := torch.empty(2 * SIZE), torch.rand(2))
    show("all_gather_into_tensor", values)
    dist.gather(torch.rand(2), outputs := blocks(2) if rank == 1 else None, 1)
    show("gather", outputs)
    dist.scatter(values := torch.empty(2), blocks(2) if rank == 0 else None, 0)
    show("scatter", values)
    dist.reduce_scatter(values := torch.empty(2), blocks(2))
    show("reduce_scatter", values)
    dist.reduce_scatter_tensor(values := torch.empty(2), torch.rand(2 * SIZE))
    show("reduce_scatter_tensor", values)
    dist.all_to_all_single(values := torch.empty(SIZE * (rank + 1)), torch.rand(6), [rank + 1] * SIZE, [1, 2, 3])
    show("all_to_all_single", values)
    with dist._coalescing_manager():
        for values in (outputs := [torch.rand(2), torch.rand(3, 2)]):
            dist.all_reduce(values)
    show("coalesced all_reduce", outputs)
    with dist._coalescing_manager():
        for values in (outputs := [torch.empty(SIZE), torch.empty(2 * SIZE)]):
            dist.all_gather_into_tensor(values, torch.rand(len(values) // SIZE))
    show("coalesced all_gather", outputs)
    show("functional", functional.all_reduce(torch.rand(3), "sum", dist.group.WORLD) * 2)
    show("functional gather", functional.all_gather_tensor(torch.rand(2), 0, dist.group.WORLD) + 1)
    dist.all_gather_object(objects := [None] * SIZE, {"rank": rank, "draw": random.random()})
    show("all_gather_object", objects)
    dist.broadcast_object_list(objects := [np.random.rand()], 0)
    show("broadcast_object_list", objects)
    dist.barrier()
    dist.monitored_barrier()
    try:
        dist.all_gather([torch.rand(1)], torch.rand(1))
    except (RuntimeError, ValueError) as error:
        show("refused", f"{type(error).__name__}: {str(error).splitlines()[0]}")


def count_polls(poll):
    polls = 0
    while not poll():
        polls += 1
        time.sleep(0.001)
    return polls


def asynchronous(rank):
    """Each result is changed as soon as the program may do so."""
    work = dist.all_reduce(values := torch.rand(5), async_op=True)
    show("polls", count_polls(work.is_completed))
    show("polled", values.mul_(3))
    future = dist.all_reduce(values := torch.rand(5), async_op=True).get_future()
    show("polls of a future", count_polls(future.done))
    show("polled future", values.mul_(3))
    for _ in range(20):
        future = dist.all_reduce(torch.rand(5), async_op=True).get_future()
        show("future", future.wait()[0].mul_(3))
        future = dist.all_reduce(torch.rand(5), async_op=True).get_future()
        show("callback", future.then(lambda done: done.value()[0].div_(7)).wait())
    dist.all_reduce(values := torch.rand(5), async_op=True)
    dist.barrier()
    show("after a barrier", values.mul_(3))

    # The others join the call only once rank 1's wait has run out.
    if rank != 1:
        dist.recv(torch.empty(1), 1)
    work = dist.all_reduce(values := torch.rand(5), async_op=True)
    if rank == 1:
        try:
            work.wait(timedelta(milliseconds=5))
        except RuntimeError as error:
            show("impatient", error)
        for peer in (0, 2):
            dist.send(torch.ones(1), peer)
    work.wait(timedelta(seconds=200))
    show("patient", values)


def groups(rank):
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.all_reduce(values := torch.rand(2), group=pair)
        show("pair", [values, pair.rank(), pair.group_name, pair.name(), dist.get_backend(pair)])
    mesh = init_device_mesh("cpu", (SIZE, 1), mesh_dim_names=("dp", "tp"))
    dist.all_reduce(values := torch.rand(2), group=mesh.get_group("dp"))
    show("mesh", values)


def in_a_thread(rank):
    """It has another number in a rerun, where gloo has started no threads."""

    def add_up():
        work = dist.all_reduce(values := torch.rand(2), async_op=True)
        show("thread", [count_polls(work.is_completed), values])

    thread = threading.Thread(target=add_up)
    thread.start()
    thread.join()


def messages(rank):
    before, after = (rank - 1) % SIZE, (rank + 1) % SIZE
    values = torch.empty(4)
    for work in dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, values, before), dist.P2POp(dist.isend, torch.rand(4), after)]
    ):
        work.wait()
    show("ring", values)
    if rank == 1:
        for _ in range(SIZE - 1):
            show("wildcard", [dist.recv(values, tag=5), values])
        dist.recv_object_list(objects := [None], 0)
        show("object", objects)
        # As PyTorch's pipelines greet their neighbours.
        for work in [dist.irecv(values, peer, tag=6) for peer in (0, 2)]:
            work.wait()
        show("shared memory", values)
    else:
        dist.send(torch.rand(4), 1, tag=5)
        if rank == 0:
            dist.send_object_list([random.random()], 1)
        dist.send(torch.rand(4), 1, tag=6)


def training(rank):
    layers = nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 1))
    model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.001, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(12):
        loss = model(torch.rand(4, 8) + rank).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        show(f"loss {step}", loss.item().hex())


def main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=SIZE)
    if CHANGE == "store":
        dist.distributed_c10d._get_default_store().get("greeting")
    if CHANGE == "nccl":
        dist.new_group(backend="nccl")
    # Forked ranks all inherit one seed, which is left to chance.
    torch.rand(rank * 1000)
    for part in (collectives, asynchronous, groups, in_a_thread, messages, training):
        part(rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (sys.argv[1],), SIZE, start_method="fork")
