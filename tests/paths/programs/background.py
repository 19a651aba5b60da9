"""Calls from threads that run none of the user's code, while the main thread is elsewhere or in backward()."""

import _thread
import threading

import torch
import torch.distributed as dist

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
thread = threading.Thread(target=dist.all_reduce, args=(torch.ones(1),))
thread.start()
thread.join()

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False))
model(torch.ones(2)).sum().backward()  # backward
dist.all_reduce(torch.ones(3))  # direct


def on_a_bare_thread(done):
    dist.all_reduce(torch.ones(4))  # bare
    done.set()


finished = threading.Event()
_thread.start_new_thread(on_a_bare_thread, (finished,))
finished.wait()
length = 5


class Nested(torch.autograd.Function):
    """Autograd hands a deeply nested backward() to a thread of its own, as it does all work on a GPU."""

    @staticmethod
    def forward(_context, value):
        return value.clone()

    @staticmethod
    def backward(_context, gradient):
        if threading.get_ident() == threading.main_thread().ident:
            with torch.enable_grad():
                if length == 5:
                    Nested.apply(torch.ones(1, requires_grad=True)).backward()  # nested
                else:
                    Nested.apply(torch.ones(1, requires_grad=True)).backward()  # again
        else:
            dist.all_reduce(torch.ones(length))  # for the main thread
        return gradient


Nested.apply(torch.ones(1, requires_grad=True)).backward()
# The same thread and frames of its own, on behalf of another line.
length = 6
Nested.apply(torch.ones(1, requires_grad=True)).backward()
dist.destroy_process_group()
