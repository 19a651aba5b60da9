"""One rank that times a batch of the case that each line of its input names, and answers in microseconds a call."""

import itertools
import json
import sys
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


def time_batch(make_argument, call):
    arguments = [make_argument() for _ in range(CALLS_IN_A_BATCH)]
    clocks = {"wall": time.perf_counter, "thread": time.thread_time}
    starts = {name: clock() for name, clock in clocks.items()}
    for argument in arguments:
        call(argument)
    return {name: (clock() - starts[name]) / CALLS_IN_A_BATCH * 1e6 for name, clock in clocks.items()}


dist.Backend.register_backend("queueing", make_queueing_backend, devices=["cpu"])
dist.init_process_group("gloo", store=dist.HashStore(), world_size=1, rank=0)
cases = {backend: cases_on(dist.new_group(backend=backend)) for backend in sys.argv[1:]}
print(json.dumps(list(cases[sys.argv[1]])), flush=True)
for line in sys.stdin:
    backend, name = json.loads(line)
    print(json.dumps(time_batch(*cases[backend][name])), flush=True)
dist.destroy_process_group()
