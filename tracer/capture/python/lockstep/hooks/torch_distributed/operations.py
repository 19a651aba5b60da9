"""What each of the dispatcher's c10d operators means."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.arrays import torch_dtype_name
from lockstep.hooks.descriptions import UNKNOWN_DEVICE, Array, Description, Device, Side, strides_unless_c_order


class Operator(NamedTuple):
    """`input` and `output` are positions of arguments, each a tensor or nested lists of tensors."""

    op: str
    input: int | None = None
    output: int | None = None
    coalesced: bool = False  # several calls in one, shown as one flat array
    settings: str = ""


OPERATORS = {
    "barrier": Operator("barrier"),
    "monitored_barrier_": Operator("barrier", settings="monitored_barrier"),
    "broadcast_": Operator("bcast", 0),
    "reduce_": Operator("reduce", 0),
    "allreduce_": Operator("allreduce", 0),
    "allreduce_coalesced_": Operator("allreduce", 0, coalesced=True),
    "gather_": Operator("gather", 1, 0),
    "scatter_": Operator("scatter", 1, 0),
    "allgather_": Operator("allgather", 1, 0),
    "_allgather_base_": Operator("allgather", 1, 0),
    "allgather_coalesced_": Operator("allgather", 1, 0, coalesced=True),
    "allgather_into_tensor_coalesced_": Operator("allgather", 1, 0, coalesced=True),
    "reduce_scatter_": Operator("reduce_scatter", 1, 0),
    "_reduce_scatter_base_": Operator("reduce_scatter", 1, 0),
    "reduce_scatter_tensor_coalesced_": Operator("reduce_scatter", 1, 0, coalesced=True),
    "alltoall_": Operator("alltoall", 1, 0),
    "alltoall_base_": Operator("alltoall", 1, 0),
}
POINT_TO_POINT = ("send", "recv_", "recv_any_source_")

# By the number of c10d::ReduceOp::RedOpType. PREMUL_SUM and later ones count as user-defined.
_REDUCE_OPS = ("sum", "mean", "prod", "min", "max", "band", "bor", "bxor")
# Whose input and whose output hold a block for each peer.
INPUT_PER_PEER = ("scatter", "reduce_scatter", "alltoall")
OUTPUT_PER_PEER = ("gather", "allgather", "alltoall")

# The operations of the functions that warn a caller from outside the group, by how their names begin.
_PUBLIC_NAMES = (
    ("all_reduce", "allreduce"),
    ("all_gather", "allgather"),
    ("all_to_all", "alltoall"),
    ("reduce_scatter", "reduce_scatter"),
    ("reduce", "reduce"),
    ("broadcast", "bcast"),
    ("gather", "gather"),
    ("scatter", "scatter"),
    ("barrier", "barrier"),
    ("monitored_barrier", "barrier"),
)


def tensors_in(argument: Any) -> list[Any]:
    if isinstance(argument, list):
        return [tensor for item in argument for tensor in tensors_in(item)]
    return [argument]


def is_strided(tensor: Any) -> bool:
    return str(tensor.layout) == "torch.strided"


def address_of(tensor: Any) -> int:
    """0 for a tensor without memory of its own, such as a sparse or a meta one."""
    try:
        return 0 if tensor.is_meta else int(tensor.data_ptr())
    except RuntimeError:
        return 0


def _device_of(tensor: Any) -> Device:
    """The driver knows what PyTorch does not say: whether memory is pinned or managed."""
    by_driver = _capture.device_of(address_of(tensor))
    if tensor.device.type == "cpu":
        return by_driver if by_driver[0] in ("pinned", "managed") else ("host", -1)
    if tensor.device.type == "cuda":
        return "managed" if by_driver[0] == "managed" else "cuda", tensor.device.index or 0
    return UNKNOWN_DEVICE


def _array_of(tensor: Any, raw_memory: bool) -> Array:
    strides = strides_unless_c_order(tensor.shape, tensor.stride()) if is_strided(tensor) else ()
    raw_memory = raw_memory and is_strided(tensor)
    return Array(tuple(tensor.shape), strides, torch_dtype_name(tensor.dtype), raw_memory, _device_of(tensor))


def _stacked(tensors: Sequence[Any], raw_memory: bool) -> Array:
    """A list of tensors as one array: along a new first axis if they are alike, else flat."""
    first = _array_of(tensors[0], raw_memory)
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        return _flattened(tensors)
    if any(tensor.stride() != tensors[0].stride() for tensor in tensors if is_strided(tensor)):
        first = first._replace(strides=(), raw_memory=False)
    strides = (tensors[0].numel(), *first.strides) if first.strides else ()
    return first._replace(shape=(len(tensors), *first.shape), strides=strides)


def _flattened(tensors: Sequence[Any]) -> Array:
    first = _array_of(tensors[0], False)
    if all(tensor.dtype == tensors[0].dtype for tensor in tensors):
        return first._replace(shape=(sum(tensor.numel() for tensor in tensors),), strides=())
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    return first._replace(shape=(size,), strides=(), dtype="uint8")


def _whole_side(tensors: Sequence[Any], raw_memory: bool) -> Side:
    array = _array_of(tensors[0], raw_memory) if len(tensors) == 1 else _flattened(tensors)
    return Side(array.dtype, math.prod(array.shape), array=array)


def _per_peer_side(argument: Any, peers: int, splits: Sequence[int], coalesced: bool, raw_memory: bool) -> Side:
    tensors = tensors_in(argument)
    if isinstance(argument, list) and not coalesced:
        array = _stacked(tensors, raw_memory)
        counts = [tensor.numel() for tensor in tensors]
    else:
        array = _array_of(tensors[0], raw_memory) if len(tensors) == 1 else _flattened(tensors)
        row = math.prod(array.shape[1:])
        counts = [rows * row for rows in splits] or [math.prod(array.shape) // peers] * peers
    if len(counts) == peers and len(set(counts)) == 1 and not splits:
        return Side(array.dtype, counts[0], array=array)
    return Side(array.dtype, counts=tuple(counts), array=array)


def describe(
    operator: Operator, args: Sequence[Any], options: Mapping[str, Any], member: int, size: int, on_gloo: bool
) -> Description:
    """`options` holds the arguments after the group, by name, with the reduction's number."""
    op, root, reduce_op = operator.op, options.get("root_rank"), options.get("reduce_op")
    in_place = operator.input is not None and operator.output is None
    # These take a tensor's address and length, and never look at its strides.
    raw_memory = (in_place and not operator.coalesced) or (op == "scatter" and on_gloo)

    def side(position: int | None, per_peer: bool, splits: Sequence[int]) -> Side | None:
        if position is None or not tensors_in(args[position]):
            return None
        if not per_peer:
            return _whole_side(tensors_in(args[position]), raw_memory)
        if root is not None and root != member:
            return None
        return _per_peer_side(args[position], size, splits, operator.coalesced, raw_memory)

    send = side(operator.input, op in INPUT_PER_PEER, options.get("input_split_sizes", ()))
    recv = side(operator.output, op in OUTPUT_PER_PEER, options.get("output_split_sizes", ()))
    if op == "reduce_scatter":
        if send and send.per_peer is not None:
            send = send._replace(per_peer=None, counts=(send.per_peer,) * size)
    elif any(each and each.counts for each in (send, recv)):
        op += "v"
    return Description(
        op,
        "torch",
        send=send,
        recv=recv,
        reduce_op="" if reduce_op is None else _REDUCE_OPS[reduce_op] if reduce_op < len(_REDUCE_OPS) else "user",
        root=root,
        in_place=in_place and op != "bcast" and (op != "reduce" or root == member),
        only_enqueued=not on_gloo,
        settings=operator.settings,
    )


def describe_outsider(function: str, arguments: Mapping[str, Any], object_ops: Mapping[str, str]) -> Description | None:
    """A call from outside the group, by the public function's name and arguments. None if it is no collective."""
    if function in object_ops:
        return Description(object_ops[function], "torch", object=True)
    op = next((op for prefix, op in _PUBLIC_NAMES if function.startswith(prefix)), None)
    if op is None:
        return None
    tensor = next((arguments[name] for name in ("tensor", "input_tensor", "input") if name in arguments), None)
    side = _whole_side([tensor], False) if hasattr(tensor, "shape") else None
    form = "nonblocking" if arguments.get("async_op") else "blocking"
    return Description(op, "torch", form, recv=side) if op == "scatter" else Description(op, "torch", form, send=side)
