"""One rank that times a batch of the case that each line of its input names, and answers in microseconds a call.

A second rank only answers its messages.
"""

import itertools
import json
import multiprocessing
import sys
import tempfile
import time

import torch
import torch.distributed as dist

CALLS_IN_A_BATCH = 50


def make_queueing_backend(store, rank, size, timeout):
    """Like NCCL's, it returns at once."""
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


def new_shapes():
    """All 19,448 shapes of 8 axes and 1,024 elements, which is more than Lockstep remembers."""
    for doubled_axes in itertools.cycle(itertools.combinations_with_replacement(range(8), 10)):
        yield torch.zeros([2 ** doubled_axes.count(axis) for axis in range(8)])


def cases_on(group):
    values, gathered = torch.zeros(2, 2), torch.empty(2, 2)
    functional = torch.ops._c10d_functional
    new_shape = new_shapes().__next__
    return {
        "all_reduce": (lambda: values, lambda x: dist.all_reduce(x, group=group)),
        "all_reduce, a new shape each time": (new_shape, lambda x: dist.all_reduce(x, group=group)),
        "all_reduce, async_op=True": (lambda: values, lambda x: dist.all_reduce(x, group=group, async_op=True).wait()),
        "broadcast": (lambda: values, lambda x: dist.broadcast(x, 0, group)),
        "all_gather_into_tensor": (lambda: values, lambda x: dist.all_gather_into_tensor(gathered, x, group)),
        "functional all_reduce": (
            lambda: values,
            lambda x: functional.wait_tensor(functional.all_reduce(x, "sum", group.group_name)),
        ),
        "DDP's broadcast, from C++": (lambda: [values], lambda x: dist._broadcast_coalesced(group, x, 1024, 0)),
    }


def exchanges_on(group, rank):
    values = torch.zeros(2, 2)

    def blocking(x):
        for function in (dist.send, dist.recv) if rank == 0 else (dist.recv, dist.send):
            function(x, 1 - rank, group)

    def nonblocking(x):
        for work in (dist.irecv(x, 1 - rank, group), dist.isend(values, 1 - rank, group)):
            work.wait()

    return {"send and recv": (values.clone, blocking), "irecv, isend and their waits": (values.clone, nonblocking)}


def time_batch(make_argument, call):
    arguments = [make_argument() for _ in range(CALLS_IN_A_BATCH)]
    clocks = {"wall": time.perf_counter, "thread": time.thread_time}
    starts = {name: clock() for name, clock in clocks.items()}
    for argument in arguments:
        call(argument)
    return {name: (clock() - starts[name]) / CALLS_IN_A_BATCH * 1e6 for name, clock in clocks.items()}


def join(rank, store):
    """Gives the collectives of rank 0 alone, and the exchanges of both ranks, by back end."""
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    alone = {backend: dist.new_group([0], backend=backend) for backend in sys.argv[1:]}
    both = {backend: exchanges_on(dist.new_group(backend=backend), rank) for backend in sys.argv[1:]}
    return {backend: cases_on(group) for backend, group in alone.items() if rank == 0}, both


def answer(store, requests):
    _, exchanges = join(1, store)
    for backend, name in iter(requests.get, None):
        time_batch(*exchanges[backend][name])
    dist.destroy_process_group()


def main(store):
    context = multiprocessing.get_context("fork")
    requests = context.SimpleQueue()
    peer = context.Process(target=answer, args=(store, requests), daemon=True)
    peer.start()
    collectives, exchanges = join(0, store)
    print(json.dumps([*collectives[sys.argv[1]], *exchanges[sys.argv[1]]]), flush=True)
    for line in sys.stdin:
        backend, name = json.loads(line)
        if name in exchanges[backend]:
            requests.put((backend, name))
        print(json.dumps(time_batch(*{**collectives[backend], **exchanges[backend]}[name])), flush=True)
    requests.put(None)
    peer.join()
    dist.destroy_process_group()


dist.Backend.register_backend("queueing", make_queueing_backend, devices=["cpu"])
with tempfile.TemporaryDirectory() as folder:
    main(f"{folder}/store")
