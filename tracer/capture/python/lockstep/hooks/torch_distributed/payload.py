"""--payload for tensors. Only host memory is read."""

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
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Call


class Data(NamedTuple):
    tensors: list[Any]
    side: Side
    peers: int  # 0 unless it holds an equal block for each


def _data(argument: Any, side: Side | None, per_peer: bool, size: int) -> Data | None:
    tensors = tensors_in(argument)
    if side is None or not all(tensor.device.type == "cpu" and is_strided(tensor) for tensor in tensors):
        return None
    return Data(tensors, side, size if per_peer and side.counts is None else 0)


def _in_peer_order(data: Data, operator: Operator, argument: Any, size: int) -> Data:
    """Each tensor of a coalesced call holds a block for every peer, unless there is a list for each peer."""
    if not operator.coalesced or (not data.side.counts and not data.peers) or isinstance(argument[0], list):
        return data
    blocks = [tensor.view(size, -1) for tensor in data.tensors if tensor.numel() > 0]
    return data._replace(tensors=[block[peer] for peer in range(size) for block in blocks])


def data_of(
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


def record_input(call: Call, data: Data | None) -> None:
    if data is not None:
        packed = _packed(data)
        _capture.record_input(call, packed.data_ptr(), data.side._replace(array=None), data.peers)


def record_output(call: Call, data: Data | None) -> None:
    """Also stores the input's checksums."""
    try:
        packed = data and _packed(data)
    except Exception as error:
        report_once("detail", "Some of PyTorch's calls have no payload", error)
        packed = None
    if data is None or packed is None:
        _capture.record_output(call, 0, None, 0)
    else:
        _capture.record_output(call, packed.data_ptr(), data.side._replace(array=None), data.peers)
