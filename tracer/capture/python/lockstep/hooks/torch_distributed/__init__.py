"""Records torch.distributed.

Collectives are seen in the dispatcher, where Python's calls, DDP's and the functional ones all pass. The functions
wrapped here add what the dispatcher does not see: where groups are made, calls from outside a group, and which calls
belong to one collective of objects. They are PyTorch's inner functions where possible, since a program may already hold
the public ones.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from lockstep import _capture
from lockstep.hooks.descriptions import Description
from lockstep.hooks.script_sites import current_script_site, script_site_of
from lockstep.hooks.torch_distributed import completion, groups, kernels, messages, operations
from lockstep.hooks.trouble import cannot_hook, report_once

Function = Callable[..., Any]

_OBJECT_COLLECTIVES = {
    "broadcast_object_list": "bcast",
    "all_gather_object": "allgather",
    "gather_object": "gather",
    "scatter_object_list": "scatter",
}

_is_fed = _capture.settings()["fed"]


@functools.cache
def _hook_calls() -> None:
    """Waits for the first group, so that PyTorch stays as it is in a program that makes none."""
    try:
        kernels.register()
        if _is_fed:
            from lockstep.hooks.rerun import torch_fed_calls

            torch_fed_calls.install()
            messages.install(torch_fed_calls.post_message)
            return
        completion.install(messages.wait, messages.note_completed)
        messages.install(None)
        if _capture.logs_answers():
            from lockstep.hooks.rerun import torch_results

            torch_results.install()
    except Exception as error:
        if _is_fed:
            _capture.cannot_feed(f"the calls of this release of PyTorch ({error})")
        kernels.unregister()
        cannot_hook("torch", error, "untraced", "torch.distributed is not recorded")


def _hook_group_creation(make_group: Function) -> Function:
    signature = inspect.signature(make_group)

    def hook(*args: Any, **kwargs: Any) -> Any:
        script_site = current_script_site()
        try:
            given = signature.bind(*args, **kwargs).arguments
            group = groups.open_group(
                str(given["group_name"]),
                given["group_rank"],
                given["group_size"],
                given["global_ranks_in_group"],
                str(given["backend"]),
                given["store"],
                script_site,
                given.get("group_desc"),
            )
            if group is not None or given["global_ranks_in_group"]:
                groups.note_in_order(str(given["group_name"]), given["global_ranks_in_group"], script_site)
        except Exception as error:
            report_once("detail", "Where PyTorch's groups were made is not recorded", error)
            group = None
        _hook_calls()
        if group is None:
            return make_group(*args, **kwargs)
        _capture.begin_wait("init_process_group" if group.is_default else "new_group", script_site, None)
        try:
            made = _capture.call_unseen(make_group, args, kwargs)
        finally:
            _capture.end_wait()
        groups.attach(made[0] if isinstance(made, tuple) else made, group)
        return made

    return hook


def _hook_group_splitting(split_group: Function) -> Function:
    def hook(*args: Any, **kwargs: Any) -> Any:
        made = _capture.call_unseen(split_group, args, kwargs)
        if made is not None:
            groups.group_of(made)
        return made

    return hook


def _hook_group_destruction(destroy: Function) -> Function:
    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            return destroy(*args, **kwargs)
        finally:
            completion.note_completed()

    return hook


def _record_call_from_outside(op_name: str) -> None:
    """PyTorch gives every non-member the same marker, so the checks work out which group was meant."""
    try:
        caller = sys._getframe(1)
        call = operations.describe_outsider(op_name, caller.f_locals, _OBJECT_COLLECTIVES)
        if call is not None:
            _capture.leave(_capture.enter(_capture.prepare(None, call, script_site_of(caller))), False)
    except Exception as error:
        report_once("detail", "Calls from outside a PyTorch group are not recorded", error)


def _describe_object_call(c10d: Any, op: str, given: dict[str, Any]) -> tuple[groups.Group | None, Description]:
    process_group = given.get("group") or c10d.GroupMember.WORLD
    group = groups.group_of(process_group) if isinstance(process_group, c10d.ProcessGroup) else None
    root = None
    if group is not None and op != "allgather":
        root = given.get("group_src", given.get("group_dst"))
        if root is None:
            root = group.ranks.index(given.get("src", given.get("dst")) or 0)
    return group, Description(op, "torch", root=root, object=True)


def _as_one_call(c10d: Any, op: str, function: Function) -> Function:
    parameters = list(inspect.signature(function).parameters)

    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            group, call = _describe_object_call(c10d, op, dict(zip(parameters, args), **kwargs))
            prepared = group.prepare(call, script_site_of(sys._getframe().f_back)) if group else None
        except Exception:
            prepared = None  # PyTorch is about to say what is wrong with the arguments
        if prepared is None:
            return function(*args, **kwargs)
        fingerprint = _capture.make_fingerprint(call)
        _capture.begin_object_call(prepared)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            _capture.end_object_call(fingerprint, _capture.torch_failure(error))
            raise
        _capture.end_object_call(fingerprint, None)
        return result

    return hook


def _measure_pickling(to_tensor: Function) -> Function:
    def hook(*args: Any, **kwargs: Any) -> Any:
        data_and_size = to_tensor(*args, **kwargs)
        _capture.note_pickle_written(data_and_size[0].numel())
        return data_and_size

    return hook


def _measure_unpickling(to_object: Function) -> Function:
    def hook(tensor: Any, tensor_size: Any, *args: Any, **kwargs: Any) -> Any:
        _capture.note_pickle_read(int(tensor_size))
        return to_object(tensor, tensor_size, *args, **kwargs)

    return hook


def _wrap(c10d: ModuleType, name: str, make_hook: Callable[[Function], Function]) -> None:
    original = getattr(c10d, name, None)
    if original is None:
        return
    hook = functools.update_wrapper(make_hook(original), original)
    for module in (c10d, sys.modules.get("torch.distributed")):
        if getattr(module, name, None) is original:
            setattr(module, name, hook)


def install(c10d: Any) -> None:
    if not callable(c10d._new_process_group_helper):
        raise TypeError("_new_process_group_helper is no function")
    groups.use(c10d)
    _wrap(c10d, "_new_process_group_helper", _hook_group_creation)
    _wrap(c10d, "split_group", _hook_group_splitting)
    _wrap(c10d, "destroy_process_group", _hook_group_destruction)
    _wrap(c10d, "_object_to_tensor", _measure_pickling)
    _wrap(c10d, "_tensor_to_object", _measure_unpickling)
    for name, op in _OBJECT_COLLECTIVES.items():
        _wrap(c10d, name, functools.partial(_as_one_call, c10d, op))
    if hasattr(c10d, "_warn_not_in_group"):
        c10d._warn_not_in_group = _capture.preceded_by(_record_call_from_outside, c10d._warn_not_in_group)
    if _is_fed:
        from lockstep.hooks.rerun import torch_groups

        torch_groups.install(c10d)
    if c10d.is_initialized():
        groups.group_of(c10d.GroupMember.WORLD)
        _hook_calls()
        _capture.gap(
            "detail",
            "PyTorch's default group was made before lockstep.hooks was imported, so calls are numbered from there.",
        )
