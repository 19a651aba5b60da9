"""--payload for tensors. Those on a GPU are read by a kernel on the current stream."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.descriptions import Description, Side
from lockstep.hooks.torch_distributed.operations import (
    INPUT_PER_PEER,
    OUTPUT_PER_PEER,
    Operator,
    is_strided,
    tensors_in,
)
from lockstep.hooks.torch_model.training import training_for
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Call

_LOSS = "Some of PyTorch's calls have no payload"

_is_fed = _capture.settings()["fed"]


class Data(NamedTuple):
    tensors: list[Any]
    side: Side
    peers: int  # 0 unless it holds an equal block for each
    stream: int | None  # None for host memory


class Extent(NamedTuple):
    """The same, once it lies end to end."""

    address: int
    side: Side
    peers: int
    stream: int | None


def _stream_of(tensor: Any) -> int | None:
    return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream) if tensor.is_cuda else None


def _is_readable(tensor: Any) -> bool:
    """Packing a tensor during a graph's capture would add kernels to the graph."""
    if tensor.is_cuda:
        return is_strided(tensor) and not sys.modules["torch"].cuda.is_current_stream_capturing()
    return tensor.device.type == "cpu" and is_strided(tensor)


def _data(argument: Any, side: Side | None, per_peer: bool, size: int) -> Data | None:
    tensors = tensors_in(argument)
    if side is None or not all(_is_readable(tensor) and tensor.device == tensors[0].device for tensor in tensors):
        return None
    return Data(tensors, side, size if per_peer and side.counts is None else 0, _stream_of(tensors[0]))


def _in_peer_order(data: Data, operator: Operator, argument: Any, size: int) -> Data:
    """Each tensor of a coalesced call holds a block for every peer, unless there is a list for each peer."""
    if not operator.coalesced or (not data.side.counts and not data.peers) or isinstance(argument[0], list):
        return data
    blocks = [tensor.view(size, -1) for tensor in data.tensors if tensor.numel() > 0]
    return data._replace(tensors=[block[peer] for peer in range(size) for block in blocks])


def _data_of(
    operator: Operator, call: Description, args: Sequence[Any], member: int, size: int
) -> tuple[Data | None, Data | None]:
    """What this rank sends and what it receives."""
    if operator.input is None:
        return None, None
    sent = _data(args[operator.input], call.send, operator.op in INPUT_PER_PEER, size)
    if operator.output is None:
        is_root = call.root == member
        if operator.op == "bcast":
            return (sent, None) if is_root else (None, sent)
        return sent, sent if is_root or operator.op == "allreduce" else None
    received = _data(args[operator.output], call.recv, operator.op in OUTPUT_PER_PEER, size)
    return (
        sent and _in_peer_order(sent, operator, args[operator.input], size),
        received and _in_peer_order(received, operator, args[operator.output], size),
    )


def _bytes_of(tensor: Any, raw_memory: bool) -> Any:
    tensor = tensor.detach()
    flat = tensor.as_strided((tensor.numel(),), (1,)) if raw_memory else tensor.contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(sys.modules["torch"].uint8)


def _packed(data: Data) -> Any:
    """The data as the backend sees it, end to end."""
    raw_memory = data.side.array is not None and data.side.array.raw_memory
    pieces = [_bytes_of(tensor, raw_memory) for tensor in data.tensors]
    packed = pieces[0] if len(pieces) == 1 else sys.modules["torch"].cat(pieces)
    counts = data.side.counts or [data.side.per_peer or 0] * max(data.peers, 1)
    item_bytes = 1 if data.side.dtype == "uint8" else data.tensors[0].element_size()
    if min(counts) < 0 or sum(counts) * item_bytes > packed.numel():
        raise ValueError("the split sizes do not fit the tensor")
    return packed


def _unpack(packed: Any, data: Data) -> None:
    """As a back end does, it writes past autograd."""
    raw_memory = data.side.array is not None and data.side.array.raw_memory
    for tensor, piece in zip(data.tensors, packed.split([each.numel() * each.element_size() for each in data.tensors])):
        if raw_memory or tensor.is_contiguous():
            _bytes_of(tensor.data, True).copy_(piece)
        else:
            tensor.data.copy_(piece.clone().view(tensor.dtype).view(tensor.shape))


def _extent_of(data: Data, packed: Any) -> Extent:
    return Extent(packed.data_ptr(), data.side._replace(array=None), data.peers, data.stream)


def _is_coalescing() -> bool:
    """The calls are then queued only at the end of the block."""
    return bool(getattr(sys.modules["torch"].distributed.distributed_c10d._world, "pg_coalesce_state", None))


class Recording:
    """The payload of one call. Making it records the input."""

    def __init__(
        self, call: Call, operator: Operator, description: Description, args: Sequence[Any], member: int, size: int
    ) -> None:
        self._call = call
        self._on_completion: Data | None = None
        self._on_stream: Data | None = None
        self._is_on_stream = False
        self.trouble: Exception | None = None
        try:
            sent, received = _data_of(operator, description, args, member, size)
            if sent is not None:
                packed = _packed(sent)
                _capture.record_input(call, _extent_of(sent, packed), training_for(sent.tensors[0]))
            if received is not None and received.stream is None and not description.only_enqueued:
                self._on_completion = received
            elif received is not None and received.stream is not None and not (operator.coalesced or _is_coalescing()):
                self._on_stream = received
        except Exception as error:
            self._note_trouble(error)

    def _note_trouble(self, error: Exception) -> None:
        self.trouble = error
        report_once("detail", _LOSS, error)

    @property
    def awaits_completion(self) -> bool:
        return self._on_completion is not None

    def note_queued(self, boxed_work: Any) -> None:
        """A call that gives no Work runs on the current stream. Any other's result is not ready there."""
        try:
            if self._on_stream is not None:
                self._is_on_stream = (
                    boxed_work is None or sys.modules["torch"].distributed.Work.unbox(boxed_work) is None
                )
        except Exception as error:
            self._note_trouble(error)

    def end(self, has_completed: bool) -> None:
        data = self._on_stream if self._is_on_stream else self._on_completion if has_completed else None
        self._on_stream = self._on_completion = None
        try:
            packed = None if data is None else _packed(data)
        except Exception as error:
            self._note_trouble(error)
            data = None
        _capture.record_output(self._call, None if data is None else _extent_of(data, packed))
        if _is_fed and data is not None:
            try:
                _unpack(packed, data)
            except Exception as error:
                self._note_trouble(error)
