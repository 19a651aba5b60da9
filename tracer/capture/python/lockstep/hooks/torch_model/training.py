"""For --payload: what the model knows about the input of a collective."""

from __future__ import annotations

import itertools
import sys
from typing import Any, NamedTuple

from lockstep.hooks.torch_model import ddp, replicas, scaler

# An address, a number of bytes, and the tensor that keeps them alive.
Memory = tuple[int, int, Any]


class Training(NamedTuple):
    """As in capture/payload/training.hpp."""

    names: list[str]
    ends: list[int]  # of each parameter's gradients in the input, in bytes
    parameters: list[Memory]
    scaled: bool
    loss: Memory | None
    shapes: list[tuple[int, ...]]  # of the named parameters
    strides: list[tuple[int, ...]]


def _memory_of(tensor: Any) -> Memory:
    """DDP has checked that the strides are alike on all ranks, so the values may be read in memory order."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return 0, 0, None
    if not tensor.is_contiguous() and not tensor.is_contiguous(memory_format=torch.channels_last):
        tensor = tensor.detach().contiguous()
    return tensor.data_ptr(), tensor.numel() * tensor.element_size(), tensor


def training_for(tensor: Any) -> Training:
    names: list[str] = []
    ends: list[int] = []
    parameters: list[Memory] = []
    named: list[Any] = []
    bucket = ddp.bucket_of(tensor)
    if bucket is not None and tensor.numel() == bucket.elements:
        names, named, element_bytes = bucket.names, bucket.parameters, tensor.element_size()
        ends = list(itertools.accumulate(parameter.numel() * element_bytes for parameter in bucket.parameters))
        if replicas.note_reduction(bucket.parameters) and all(
            each.device == tensor.device for each in bucket.parameters
        ):
            parameters = list(map(_memory_of, bucket.parameters))
    witness = scaler.witness()
    loss = _memory_of(witness) if witness is not None and witness.device == tensor.device else None
    shapes, strides = [each.shape for each in named], [each.stride() for each in named]
    return Training(names, ends, parameters, scaler.is_scaling(), loss, shapes, strides)
