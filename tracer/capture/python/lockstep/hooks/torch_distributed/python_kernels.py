"""Kernels in Python, for --guard and --payload, and for a PyTorch that the extension's kernels do not know."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep._capture import call_unseen
from lockstep.hooks.arrays import torch_dtype_name
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Array, Description, Side
from lockstep.hooks.torch_distributed import completion, groups, payload
from lockstep.hooks.torch_distributed.operations import (
    Operator,
    Signature,
    address_of,
    signature_of,
    tensors_in,
)
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import ElementType, Fingerprint

_NO_KEYWORDS: dict[str, Any] = {}
_with_payload = _capture.settings()["payload"]
_is_fed = _capture.settings()["fed"]
_descriptions: dict[int, Description] = {}


def _fed_calls() -> Any:
    """It can be imported only once PyTorch has been."""
    return import_module("lockstep.hooks.rerun.torch_fed_calls")


def _redispatch_of(overload: Any) -> tuple[Callable[..., Any], Any]:
    """The function that goes on with a call, and the keys below ours. The handle's method saves a frame."""
    native = sys.modules["torch"]._C
    redispatch = getattr(overload._handle, "redispatch_boxed", None) or overload.redispatch
    return redispatch, native._dispatch_keyset_full_after(native.DispatchKey.BackendSelect)


@functools.cache
def _element_and_device(dtype: Any, device: Any) -> tuple[ElementType, int, int]:
    device_type = groups.DEVICE_TYPES.index(device.type if device.type in groups.DEVICE_TYPES else "other")
    return _capture.make_element_type(torch_dtype_name(dtype), dtype.itemsize), device_type, device.index or 0


def _view_of(tensor: Any) -> tuple[Any, ...]:
    """As TensorView in extension/torch/operands.hpp. The sizes of a meta tensor may be symbols."""
    shape = () if tensor.is_meta else tensor.shape
    strides = tensor.stride() if shape and tensor.layout is sys.modules["torch"].strided else None if shape else ()
    return shape, strides, *_element_and_device(tensor.dtype, tensor.device), address_of(tensor)


def _operand(args: Sequence[Any], position: int | None, splits: int | None) -> tuple[Any, ...]:
    if position is None:
        return (), False, ()
    views = list(map(_view_of, tensors_in(args[position])))
    return views, type(args[position]) is list, () if splits is None else args[splits]


def _reduce_op(boxed: Any, caller: Any) -> int | None:
    """Asking the operator's own argument costs several microseconds, and older versions do not answer."""
    if caller is not None and caller.f_globals.get("__name__") == "torch.distributed.distributed_c10d":
        passed = caller.f_locals.get("op")
        if type(passed) is sys.modules["torch"].distributed.ReduceOp.RedOpType:
            return int(passed)
    try:
        return int(boxed._get_method("op")())
    except RuntimeError as error:
        report_once("detail", "The reduction of DDP's and the functional collectives is not recorded", error)
        return None


def _operands(args: Sequence[Any], at: Signature, caller: Any) -> tuple[Any, ...] | None:
    """As Operands in extension/torch/operands.hpp. PyTorch leaves out trailing arguments that have their default."""
    try:
        return (
            _operand(args, at.input, at.input_splits),
            _operand(args, at.output, at.output_splits),
            None if at.root is None else args[at.root],
            None if at.reduce_op is None else _reduce_op(args[at.reduce_op], caller),
            None if at.async_op is None else at.async_op >= len(args) or args[at.async_op],
        )
    except Exception as error:
        report_once("detail", "Some of PyTorch's calls are recorded without their arguments", error)
        return None


def _description_in(fingerprint: Fingerprint) -> Description:
    def side(items: Any) -> Side | None:
        return Side(*items)._replace(array=Array(*items[-1])) if items else None

    call = Description(*_capture.description_in(fingerprint))
    return call._replace(send=side(call.send), recv=side(call.recv))


def add_collective(library: Any, name: str, overload: Any, operator: Operator) -> None:
    distributed = sys.modules["torch"].distributed
    unbox_group, unbox_work = distributed.ProcessGroup.unbox, distributed.Work.unbox
    redispatch, below = _redispatch_of(overload)
    called, at = _capture.make_operator(operator), signature_of(overload)

    def kernel(keys: Any, *args: Any) -> Any:
        group = groups.group_of(unbox_group(args[at.group]))
        if group is None:
            return redispatch(keys & below, *args)
        caller = sys._getframe().f_back
        entered = _capture.enter_operator(called, group.calls, _operands(args, at, caller), caller)
        if entered is None:
            return call_unseen(redispatch, (keys & below, *args), _NO_KEYWORDS)

        open_call, call, waits, fingerprint, key = entered
        try:
            description = _descriptions.get(key) or remember(_descriptions, key, _description_in(fingerprint))
            if _with_payload:
                recording = payload.Recording(call, operator, description, args, group.member, group.size)
                _capture.call_at_end(open_call, recording.end, recording.awaits_completion)
            if group.guard is not None:
                group.guard.check(description, waits)
            result = None if _is_fed else call_unseen(redispatch, (keys & below, *args), _NO_KEYWORDS)
        except BaseException as error:
            _capture.leave_operator(open_call, error)
            raise
        if _is_fed:
            waits = waits or not at.returns_work
            work = _fed_calls().run_collective(open_call, description, recording, args[0], waits, caller).boxed()
            return (None, work, (args[0], work))[len(overload._schema.returns)]
        if description.only_enqueued or not at.returns_work:
            if _with_payload and at.returns_work:
                recording.note_queued(result[1] if type(result) is tuple else result)
            _capture.leave_operator(open_call, None)
            return result
        try:
            _capture.watch_work(open_call, unbox_work(result[1] if type(result) is tuple else result))
        except Exception as error:
            report_once("detail", "Some of PyTorch's calls end where they were queued", error)
            _capture.leave_operator(open_call, None)
        return result

    library.impl(name, kernel, with_keyset=True)


def add_wait_tensor(library: Any, name: str, overload: Any) -> None:
    redispatch, below = _redispatch_of(overload)

    def kernel(keys: Any, tensor: Any) -> Any:
        if _is_fed:
            _fed_calls().await_result(tensor)
        result = _capture.wait_for_result(address_of(tensor), functools.partial(redispatch, keys & below, tensor))
        if _capture.logs_answers():
            completion.note_completed()
        return result

    library.impl(name, kernel, with_keyset=True)


def add_gap(library: Any, name: str, overload: Any, gap: str) -> None:
    redispatch, below = _redispatch_of(overload)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_fed:
            _capture.cannot_feed(f"{overload} (its data is not recorded)")
        _capture.gap("untraced", gap)
        return redispatch(keys & below, *args, **kwargs)

    library.impl(name, kernel, with_keyset=True)
