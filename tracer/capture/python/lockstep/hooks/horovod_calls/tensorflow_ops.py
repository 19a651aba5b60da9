"""horovod.tensorflow. An eager call blocks, and TensorFlow drops its name, so Horovod pairs such calls in order."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.descriptions import Array, Device
from lockstep.hooks.horovod_calls import process_sets
from lockstep.hooks.horovod_calls.requests import Request, horovod_failure, prepare, reduce_op_names
from lockstep.hooks.script_sites import script_site_of
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Call

Function = Callable[..., Any]

_OPERATIONS = {
    **{
        f"horovod_{name}": name for name in ("allreduce", "allgather", "broadcast", "alltoall", "reducescatter", "join")
    },
    **{f"horovod_grouped_{name}": name for name in ("allreduce", "allgather", "reducescatter")},
    **dict.fromkeys(("horovod_broadcast_inplace", "horovod_broadcast_inplace_resource"), "broadcast"),
}

_reduce_ops: dict[int, str] = {}


def _device_of(tensor: Any) -> Device:
    kind, _, ordinal = str(getattr(tensor, "device", "")).rpartition("device:")[2].partition(":")
    return ("cuda", int(ordinal)) if kind == "GPU" else ("host", -1)


def _array_of(tensor: Any, name: str | None) -> Array | None:
    """None for a variable's handle, and for plain Python values."""
    dtype = getattr(getattr(tensor, "dtype", None), "name", "resource")
    return None if dtype == "resource" else Array(tuple(tensor.shape), (), dtype, False, _device_of(tensor), name or "")


def _enter(operation: str, tensors: Any, given: dict[str, Any]) -> list[Call]:
    process_set = process_sets.with_id(given.get("process_set_id", process_sets.GLOBAL_SET))
    if process_set is None:
        return []
    script_site = script_site_of(sys._getframe(1))
    comm_end = process_set.comm_end("join" if operation == "join" else "")
    splits = given.get("splits")
    request = Request(
        operation,
        reduce_op=_reduce_ops.get(given.get("reduce_op", -1), ""),
        root_rank=given.get("root_rank"),
        splits=() if splits is None else tuple(splits.numpy().tolist()) if _device_of(splits)[0] == "host" else None,
    )
    requests = [request._replace(array=_array_of(tensor, given.get("name"))) for tensor in tensors]
    return [_capture.enter(prepare(each, process_set, comm_end, script_site)) for each in requests]


def _hook(function: Function, operation: str, takes_list: bool) -> Function:
    executing_eagerly = sys.modules["tensorflow"].executing_eagerly

    @functools.wraps(function)
    def hook(*args: Any, **kwargs: Any) -> Any:
        if not executing_eagerly():
            _capture.gap(
                "untraced",
                "Horovod's calls inside a TensorFlow graph are not recorded. To see them, call "
                "tf.config.run_functions_eagerly(True).",
            )
            return function(*args, **kwargs)
        try:
            calls = _enter(operation, args[0] if takes_list else args[:1] or [None], kwargs)
        except Exception as error:
            report_once("untraced", "Some of Horovod's calls are not recorded", error)
            calls = []
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            for call in calls:
                _capture.fail(call, horovod_failure(error))
            raise
        finally:
            for call in calls:
                _capture.leave(call, False)
            if operation == "join" and (joined := process_sets.with_id(process_sets.GLOBAL_SET)):
                joined.note_join()

    # This mark keeps AutoGraph from rewriting the hook.
    hook.autograph_info__ = None  # type: ignore[attr-defined]
    return hook


def install(mpi_ops: Any) -> None:
    _reduce_ops.update(reduce_op_names(mpi_ops._basics))
    for name, operation in _OPERATIONS.items():
        takes_list = "grouped" in name or "inplace" in name
        setattr(mpi_ops.MPI_LIB, name, _hook(getattr(mpi_ops.MPI_LIB, name), operation, takes_list))
