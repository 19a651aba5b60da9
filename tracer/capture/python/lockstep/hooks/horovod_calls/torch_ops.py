"""horovod.torch. Every call of it hands tensors to the extension, gets a handle, and waits for that."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.arrays import torch_dtype_name
from lockstep.hooks.descriptions import Array, Awaited, failure_of
from lockstep.hooks.horovod_calls import process_sets
from lockstep.hooks.horovod_calls.process_sets import ProcessSet
from lockstep.hooks.horovod_calls.requests import Request, horovod_failure, prepare, reduce_op_names
from lockstep.hooks.script_sites import current_script_site, script_site_of
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Call, CommEnd, ScriptSite

Function = Callable[..., Any]

_FUNCTION_NAME = re.compile(r"horovod_torch_(?:grouped_)?([a-z]+)(?:_async_.*)?")
_PARAMETERS = {
    "allreduce": ("tensors", "outputs", "divisor", "name", "op", "prescale", "postscale", "set"),
    "allgather": ("tensors", "outputs", "name", "set"),
    "broadcast": ("tensors", "outputs", "root_rank", "name", "set"),
    "alltoall": ("tensors", "splits", "outputs", "received_splits", "name", "set"),
    "reducescatter": ("tensors", "outputs", "name", "op", "set", "prescale", "postscale"),
    "barrier": ("set",),
    "join": ("output", "device"),
}


class _Submitted(NamedTuple):
    calls: list[Call]
    awaited: Awaited | None  # None for a blocking call
    joins: ProcessSet | None


_submitted: dict[int, _Submitted] = {}  # by handle
_reduce_ops: dict[int, str] = {}


def _form_of(frame: FrameType | None) -> str:
    """The program called the outermost of Horovod's functions that lead here."""
    function = ""
    while frame is not None and frame.f_globals.get("__name__") == "horovod.torch.mpi_ops":
        function, frame = frame.f_code.co_name, frame.f_back
    return "nonblocking" if "_async" in function else "blocking"


def _array_of(tensor: Any, name: str) -> Array:
    device = ("cuda", tensor.device.index) if tensor.is_cuda else ("host", -1)
    return Array(tuple(tensor.shape), (), torch_dtype_name(tensor.dtype), False, device, name)


def _requests(
    operation: str, given: dict[str, Any], form: str, outcome: int | Exception
) -> Iterator[tuple[str, Request]]:
    """Each with the name that Horovod pairs it by. Without one, that is the handle, which counts all calls."""
    if "tensors" not in given:
        yield operation, Request(operation)
        return
    name = given["name"].decode(errors="replace") if given["name"] else ""
    splits = given.get("splits")
    request = Request(
        operation,
        form=form,
        reduce_op=_reduce_ops.get(given.get("op", -1), ""),
        root_rank=given.get("root_rank"),
        splits=() if splits is None else None if splits.is_cuda else tuple(splits.tolist()),
        settings=f"no name, so Horovod took noname.{outcome}" if not name and isinstance(outcome, int) else "",
        refusal="invalid_argument" if isinstance(outcome, ValueError) else "",
    )
    is_group = isinstance(given["tensors"], (list, tuple))
    tensors = given["tensors"] if is_group else [given["tensors"]]
    for number, tensor in enumerate(tensors, 1):
        full_name = f"{name}_{number}of{len(tensors)}" if name and is_group else name
        yield full_name and f"{operation}.{full_name}", request._replace(array=_array_of(tensor, full_name))


def _record(
    operation: str, args: tuple[Any, ...], script_site: ScriptSite | None, form: str, outcome: int | Exception
) -> None:
    """`outcome` is the handle, a ValueError for refused tensors, or another error once a peer has shut Horovod down."""
    given = dict(zip(_PARAMETERS[operation], args))
    process_set = process_sets.with_id(given.get("set", process_sets.GLOBAL_SET))
    if process_set is None:
        return
    calls, comm_end = [], None
    for name, request in _requests(operation, given, form, outcome):
        comm_end = process_set.comm_end(name)
        prepared = prepare(request, process_set, comm_end, script_site)
        if isinstance(outcome, ValueError):
            _capture.refuse(prepared, failure_of(outcome, "comm" if process_set.member is None else "argument"))
            return
        calls.append(_capture.enter(prepared))
    if isinstance(outcome, Exception):
        for call in calls:
            _capture.fail(call, horovod_failure(outcome))
            _capture.leave(call, False)
    else:
        joins = process_set if operation == "join" else None
        _submitted[outcome] = _Submitted(calls, _awaited(calls, comm_end) if form == "nonblocking" else None, joins)


def _awaited(calls: list[Call], comm_end: CommEnd | None) -> Awaited | None:
    """A group completes as a whole, so its last call stands for all."""
    return Awaited("collective", comm_end, call=calls[-1]) if comm_end else None


def _hook_submission(submit: Function, operation: str) -> Function:
    def record(*known: Any) -> None:
        try:
            _record(operation, *known)
        except Exception as error:
            report_once("untraced", "Some of Horovod's calls are not recorded", error)

    def hook(*args: Any) -> int:
        # Found inside the handler below, the site would count as clean-up after the refusal.
        caller = sys._getframe().f_back
        script_site, form = script_site_of(caller), _form_of(caller)
        try:
            handle: int = submit(*args)
        except (ValueError, RuntimeError) as error:
            record(args, script_site, form, error)
            raise
        record(args, script_site, form, handle)
        return handle

    return hook


def _hook_wait(wait: Function) -> Function:
    def hook(handle: int) -> Any:
        submitted = _submitted.pop(handle, None)
        if submitted is None:
            return wait(handle)
        if submitted.awaited:
            _capture.begin_wait("synchronize", current_script_site(), submitted.awaited)
        try:
            return wait(handle)
        except BaseException as error:
            for call in submitted.calls:
                _capture.fail(call, horovod_failure(error))
            raise
        finally:
            for call in submitted.calls:
                _capture.leave(call, submitted.awaited is not None)
            _capture.end_wait()
            if submitted.joins:
                submitted.joins.note_join()

    return hook


def install(mpi_ops: Any) -> None:
    extension = mpi_ops.mpi_lib
    _reduce_ops.update(reduce_op_names(mpi_ops._basics))
    extension.horovod_torch_wait_and_clear = _hook_wait(extension.horovod_torch_wait_and_clear)
    for name, function in list(vars(extension).items()):
        parts = _FUNCTION_NAME.fullmatch(name)
        if parts and parts[1] in _PARAMETERS:
            setattr(extension, name, _hook_submission(function, parts[1]))
