"""Registers the extension's own kernels, which record a call without running any Python."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.arrays import torch_dtype_name
from lockstep.hooks.torch_distributed import groups
from lockstep.hooks.torch_distributed.operations import Operator, signature_of

if TYPE_CHECKING:
    from lockstep._capture import TorchGroup

# The first and the last release that lay their values out as extension/torch/dispatcher.cpp expects.
_RELEASES = ((2, 8), (2, 16))


def _keys_below_backend_select(native: Any) -> list[tuple[int, int, bool]]:
    """A key with higher bits comes first in the dispatcher."""
    below = native._dispatch_keyset_full_after(native.DispatchKey.BackendSelect).raw_repr()
    bits = {int(key): native.DispatchKeySet(key).raw_repr() for key in native.DispatchKey.__members__.values()}
    dense = bits[int(native.DispatchKey.CPU)] & bits[int(native.DispatchKey.CUDA)]
    keys = [(each, number, bool(each & dense)) for number, each in bits.items() if each and not each & ~below]
    return sorted(keys, reverse=True)


def _group_of(boxed: Any) -> TorchGroup | None:
    group = groups.group_of(sys.modules["torch"].distributed.ProcessGroup.unbox(boxed))
    return group.calls if group else None


def start() -> bool:
    """Whether this PyTorch can take them."""
    torch = sys.modules["torch"]
    release = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if not _RELEASES[0] <= release <= _RELEASES[1]:
        return False
    dtypes = {(torch_dtype_name(each), each.itemsize) for each in vars(torch).values() if type(each) is torch.dtype}
    try:
        keys = _keys_below_backend_select(torch._C)
        _capture.use_native_kernels(keys, list(dtypes), _group_of, torch.distributed.Work.unbox)
    except (AttributeError, RuntimeError):
        return False
    return True


def add_collective(library: Any, name: str, overload: Any, operator: Operator) -> None:
    _capture.add_collective_kernel(library.m, name, _capture.make_operator(operator), signature_of(overload))


def add_wait_tensor(library: Any, name: str, overload: Any) -> None:
    _capture.add_wait_tensor_kernel(library.m, name)


def add_gap(library: Any, name: str, overload: Any, gap: str) -> None:
    _capture.add_gap_kernel(library.m, name, gap)
