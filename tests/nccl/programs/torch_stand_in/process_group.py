"""PyTorch's fake backend holds each group's place, and kernels for the CPU do what NCCL's backend does."""

import warnings
from ctypes import c_size_t, c_void_p

import torch
import torch.distributed as dist
from bindings import new_comm, new_id, ok

from torch_stand_in import watchdog
from torch_stand_in.streams import Stream, current_stream, library
from torch_stand_in.watchdog import is_message

BACKEND = "nccl_stand_in"
TYPES = {torch.uint8: 1, torch.int32: 2, torch.int64: 4, torch.float32: 7, torch.float64: 8}
REDUCTIONS = ("SUM", "PRODUCT", "MAX", "MIN", "AVG")


class Work(dist.Work):
    """Waiting holds up the current stream, and never the host."""

    # Python's half of a Work must outlive C++'s references to it.
    kept = []  # noqa: RUF012

    def __init__(self, event):
        super().__init__()
        self.event = event
        self.kept.append(self)

    def wait(self, timeout=None):
        current_stream().wait_event(self.event)
        return True


class Group:
    def __init__(self, options):
        self.name, self.store, self.rank = options.group_id, options.store, options.group_rank
        self.size = options.group_size
        self.comm = self.stream = None
        self.watched = watchdog.watch(self.name, self.rank, options.global_ranks_in_group or range(self.size))

    def connect(self):
        """This blocks the host in the group's first call."""
        if self.rank == 0:
            self.store.set("id", new_id(library))
        self.comm, self.stream = new_comm(library, self.store.get("id"), self.rank, self.size), Stream()

    def queue(self, name, function, given, result, count, more, is_async):
        """Gives a null Work unless the call is asynchronous."""
        if not (given.is_contiguous() and result.is_contiguous()):
            raise ValueError("Tensors must be contiguous")
        if given.dtype != result.dtype:
            raise TypeError("output tensor must have the same type as input tensor")
        if self.comm is None:
            self.connect()
        stream = self.stream if is_async else current_stream()
        if is_async:
            stream.wait_event(current_stream().record_event())
        buffers = [c_void_p(each.data_ptr()) for each in ([given] if is_message(name) else [given, result])]
        ok(function(*buffers, c_size_t(count), TYPES[given.dtype], *more, self.comm, stream.handle))
        event = None if stream.is_capturing else stream.record_event()
        self.watched.add(name, given, result, event)
        return dist.Work.boxed(Work(event) if is_async else None)


groups = {}


def make_backend(options, backend_options):
    groups[options.group_id] = Group(options)
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(options.group_rank, options.group_size)


def group_of(boxed):
    return groups[dist.ProcessGroup.unbox(boxed).group_name]


def reduction_of(boxed):
    return next(code for code, name in enumerate(REDUCTIONS) if int(getattr(dist.ReduceOp, name)) == boxed.op())


def all_reduce(tensors, group, reduction, sparse_indices, async_op=True, timeout=-1):
    data, more = tensors[0], [reduction_of(reduction)]
    return tensors, group_of(group).queue("all_reduce", library.ncclAllReduce, data, data, data.numel(), more, async_op)


def broadcast(tensors, group, root, root_tensor, async_op=True, timeout=-1):
    data = tensors[0]
    return tensors, group_of(group).queue(
        "broadcast", library.ncclBroadcast, data, data, data.numel(), [root], async_op
    )


def all_gather(result, given, group, async_op=True, timeout=-1):
    if result.numel() != given.numel() * group_of(group).size:
        raise ValueError("output tensor size must be equal to world_size times input tensor size")
    arguments = given, result, given.numel(), [], async_op
    return result, group_of(group).queue("_all_gather_base", library.ncclAllGather, *arguments)


def reduce_scatter(result, given, group, reduction, async_op=True, timeout=-1):
    arguments = given, result, result.numel(), [reduction_of(reduction)], async_op
    return result, group_of(group).queue("_reduce_scatter_base", library.ncclReduceScatter, *arguments)


def barrier(tensor, group, device_ids, async_op=True, timeout=-1):
    data = torch.zeros(1)
    work = group_of(group).queue("all_reduce_barrier", library.ncclAllReduce, data, data, 1, [0], async_op)
    if not async_op:
        current_stream().synchronize()
    return work


def pass_message(title, function):
    def kernel(tensors, group, peer, tag):
        own, data = group_of(group), tensors[0]
        # Unlike CUDA, the stand-in does not draw a second stream into a capture.
        is_async = not current_stream().is_capturing
        return own.queue(title.format(own.rank, peer), function, data, data, data.numel(), [peer], is_async)

    return kernel


dist.Backend.register_backend(BACKEND, make_backend, extended_api=True, devices=["cpu"])
warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
kernels = torch.library.Library("c10d", "IMPL")
kernels.impl("allreduce_", all_reduce, "CPU")
kernels.impl("broadcast_", broadcast, "CPU")
kernels.impl("_allgather_base_", all_gather, "CPU")
kernels.impl("_reduce_scatter_base_", reduce_scatter, "CPU")
kernels.impl("barrier", barrier, "CPU")
kernels.impl("send", pass_message("send {}->{}", library.ncclSend), "CPU")
kernels.impl("recv_", pass_message("recv {}<-{}", library.ncclRecv), "CPU")
