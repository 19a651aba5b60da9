"""What each of the dispatcher's c10d operators means."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from lockstep.hooks.arrays import torch_dtype_name
from lockstep.hooks.descriptions import UNKNOWN_DEVICE, Array, Description, Side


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
    "gather_into_tensor_": Operator("gather", 1, 0),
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
# Later releases compile sends and receives to these, which pass the hooks of messages.py by.
FUNCTIONAL_POINT_TO_POINT = ("isend", "irecv", "batch_p2p_ops")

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


class Signature(NamedTuple):
    """Where an operator has its arguments. extension/torch/native_kernels.cpp reads this by position."""

    arguments: int
    group: int
    input: int
    input_depth: int  # how many lists lie around its tensors
    output: int | None
    output_depth: int
    input_splits: int | None
    output_splits: int | None
    root: int | None
    reduce_op: int | None
    async_op: int | None
    returns_work: bool


def signature_of(overload: Any) -> Signature:
    schema = overload._schema
    at = {argument.name: position for position, argument in enumerate(schema.arguments)}
    # The output, if there is one, and the input come before the group.
    group = at["process_group"]
    types = [str(argument.type) for argument in schema.arguments[:group]]
    if group not in (1, 2) or any(name.replace("List[", "").rstrip("]") != "Tensor" for name in types):
        raise TypeError(f"{schema} is not as expected")
    return Signature(
        len(at),
        group,
        group - 1,
        types[-1].count("["),
        0 if group == 2 else None,
        types[0].count("["),
        at.get("input_split_sizes"),
        at.get("output_split_sizes"),
        at.get("root_rank"),
        at.get("reduce_op"),
        # Where only some operators have it, PyTorch's functions do not all pass it on.
        at.get("async_op") if "async_op" in str(sys.modules["torch"].ops.c10d.allreduce_.default._schema) else None,
        bool(schema.returns) and str(schema.returns[-1].type).endswith(".Work"),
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


def side_of(tensor: Any) -> Side:
    dtype = torch_dtype_name(tensor.dtype)
    device = {"cpu": ("host", -1), "cuda": ("cuda", tensor.device.index or 0)}.get(tensor.device.type, UNKNOWN_DEVICE)
    return Side(dtype, tensor.numel(), array=Array(tuple(tensor.shape), (), dtype, False, device))


def describe_outsider(function: str, arguments: Mapping[str, Any], object_ops: Mapping[str, str]) -> Description | None:
    """A call from outside the group, by the public function's name and arguments. None if it is no collective."""
    if function in object_ops:
        return Description(object_ops[function], "torch", object=True)
    op = next((op for prefix, op in _PUBLIC_NAMES if function.startswith(prefix)), None)
    if op is None:
        return None
    tensor = next((arguments[name] for name in ("tensor", "input_tensor", "input") if name in arguments), None)
    side = side_of(tensor) if hasattr(tensor, "shape") else None
    form = "nonblocking" if arguments.get("async_op") else "blocking"
    return Description(op, "torch", form, recv=side) if op == "scatter" else Description(op, "torch", form, send=side)
