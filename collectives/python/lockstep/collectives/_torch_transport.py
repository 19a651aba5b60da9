"""Lets the library move its bytes over a PyTorch process group, for programs that have no MPI."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from . import _native

_OPS = (dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX)
# Far from the small tags that programs give their own messages.
_FIRST_TAG = 0x4C530000


def _bytes_at(address: int, size: int) -> Any:
    if size == 0:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)


def _wire_device(process_group: Any) -> Any:
    """The library hands over host memory, which a group can send only if it has a backend for the CPU.

    The backend's name does not tell: after a plain init_process_group() it is "undefined", and on a GPU host NCCL.
    """
    kinds = [entry.partition(":")[0] for entry in dist.get_backend_config(process_group).split(",")]
    if "cpu" in kinds:
        return "cpu"
    return getattr(process_group, "bound_device_id", None) or kinds[0]


class TorchTransport:
    def __init__(self, process_group: Any, ranks: Sequence[int] | None) -> None:
        self.process_group = process_group
        self.torch_order = dist.get_process_group_ranks(process_group)
        self.ranks = list(self.torch_order if ranks is None else ranks)
        self.rank = self.ranks.index(dist.get_rank())
        self.device = _wire_device(process_group)
        self.failure: BaseException | None = None
        self.functions = _native.Transport(id(self), *_CALLBACKS)

    def all_reduce(self, described: Any, op: int) -> None:
        tensor = described.contents
        data = _bytes_at(tensor.data, tensor.shape[0] * tensor.dtype.bits // 8).view(getattr(torch, tensor.dtype_name))
        wire = data.to(self.device)
        dist.all_reduce(wire, _OPS[op], self.process_group)
        data.copy_(wire)

    def broadcast(self, address: int, size: int, root: int) -> None:
        data = _bytes_at(address, size)
        wire = data.to(self.device)
        dist.broadcast(wire, self.ranks[root], self.process_group)
        if root != self.rank:
            data.copy_(wire)

    def all_gather(self, address: int, block_sizes: Any) -> None:
        sizes = block_sizes[: len(self.ranks)]
        starts = itertools.accumulate(sizes, initial=address)
        blocks = {rank: _bytes_at(start, size) for rank, start, size in zip(self.ranks, starts, sizes)}
        padded = torch.zeros(max(sizes), dtype=torch.uint8, device=self.device)
        padded[: sizes[self.rank]] = blocks[self.ranks[self.rank]]
        gathered = [torch.empty_like(padded) for _ in sizes]
        dist.all_gather(gathered, padded, self.process_group)
        for rank, wire in zip(self.torch_order, gathered):
            blocks[rank].copy_(wire[: len(blocks[rank])])

    def exchange(self, sends: Any, send_count: int, receives: Any, receive_count: int) -> None:
        def operation(function: Any, message: _native.Message) -> Any:
            wire = _bytes_at(message.data, message.size).to(self.device)
            return dist.P2POp(function, wire, self.ranks[message.peer], self.process_group, _FIRST_TAG + message.tag)

        incoming = [operation(dist.irecv, message) for message in receives[:receive_count]]
        outgoing = [operation(dist.isend, message) for message in sends[:send_count]]
        for work in dist.batch_isend_irecv(incoming + outgoing):
            work.wait()
        for message, arrived in zip(receives[:receive_count], incoming):
            if not arrived.tensor.is_cpu:
                _bytes_at(message.data, message.size).copy_(arrived.tensor)


def _reporting(method: Callable[..., None]) -> Callable[..., int]:
    """An exception cannot cross the library, so it waits in the transport for the call to return."""

    def callback(transport: TorchTransport, *arguments: Any) -> int:
        try:
            method(transport, *arguments)
        except BaseException as failure:
            transport.failure = failure
            return 1
        return 0

    return callback


_CALLBACKS = (
    _native.AllReduce(_reporting(TorchTransport.all_reduce)),
    _native.Broadcast(_reporting(TorchTransport.broadcast)),
    _native.AllGather(_reporting(TorchTransport.all_gather)),
    _native.Exchange(_reporting(TorchTransport.exchange)),
)


def subgroup(parent: TorchTransport, ranks: Sequence[int]) -> Any:
    """Collective over the parent. None on a rank that is not listed."""
    member = dist.get_rank() in ranks
    whole_world = len(parent.ranks) == dist.get_world_size()
    if not ranks or not (member or whole_world):
        return None
    backend = dist.get_backend(parent.process_group)
    keywords = {} if whole_world else {"use_local_synchronization": True}
    made = dist.new_group(sorted(ranks), backend=None if backend == "undefined" else backend, **keywords)
    return made if member else None
