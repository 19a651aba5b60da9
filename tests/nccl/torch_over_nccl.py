"""All-reduces through PyTorch and then NCCL. The backend is "nccl", or "stand_in": one that calls NCCL from the same
places as PyTorch's own, but needs no GPU."""

import ctypes
import sys

import torch
import torch.distributed as dist

# The process's global scope has the hooks, as a library that is linked to NCCL would.
nccl = ctypes.CDLL(None)
comm = ctypes.c_void_p()


def make_backend(store, rank, size, timeout):
    assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


def add_stand_in_backend(library):
    dist.Backend.register_backend("stand_in", make_backend, devices=["cpu"])
    queue = torch.library.get_kernel("c10d::allreduce_", "CPU")

    def all_reduce(keys, tensors, *arguments):
        data, count, float32 = ctypes.c_void_p(tensors[0].data_ptr()), ctypes.c_size_t(tensors[0].numel()), 7
        assert nccl.ncclAllReduce(data, data, count, float32, 0, comm, None) == 0
        return queue.call_boxed(keys, tensors, *arguments)

    library.impl("allreduce_", all_reduce, "CPU", with_keyset=True)


backend = sys.argv[1]
kernels = torch.library.Library("c10d", "IMPL")
if backend == "stand_in":
    add_stand_in_backend(kernels)
device = "cpu" if backend == "stand_in" else "cuda:0"
dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(2, 3, device=device))
dist.all_reduce(torch.ones(4, 1, device=device), async_op=True).wait()
dist.destroy_process_group()
