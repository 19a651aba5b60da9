"""Kernels on the dispatcher's BackendSelect key, which every c10d call passes just before its backend."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lockstep import _capture
from lockstep._capture import call_unseen
from lockstep.hooks.descriptions import Awaited, Description
from lockstep.hooks.torch_distributed import completion, groups, payload
from lockstep.hooks.torch_distributed.completion import AT_ONCE, UNSEEN, WAIT_TENSOR, Pending
from lockstep.hooks.torch_distributed.known_calls import KnownCalls, keys_below_backend_select
from lockstep.hooks.torch_distributed.operations import (
    OPERATORS,
    POINT_TO_POINT,
    Operator,
    address_of,
    tensors_in,
)
from lockstep.hooks.trouble import report_once

Kernel = Callable[..., Any]

_NO_KEYWORDS: dict[str, Any] = {}
_with_payload = _capture.settings()["payload"]
# Kernels stay registered for as long as their library lives.
_libraries: list[Any] = []


def _redispatch_of(overload: Any) -> Kernel:
    """The handle's method saves a frame."""
    redispatch: Kernel = getattr(overload._handle, "redispatch_boxed", None) or overload.redispatch
    return redispatch


def _collective_kernel(overload: Any, operator: Operator) -> Kernel:
    distributed = sys.modules["torch"].distributed
    unbox_group, unbox_work = distributed.ProcessGroup.unbox, distributed.Work.unbox
    redispatch, below = _redispatch_of(overload), keys_below_backend_select()
    known_calls = KnownCalls(overload, operator)

    def kernel(keys: Any, *args: Any) -> Any:
        process_group = unbox_group(args[known_calls.group_at])
        group = groups.known.get(id(process_group)) or groups.group_of(process_group)
        if group is None:
            return redispatch(keys & below, *args)
        try:
            known_call = known_calls.known_call_for(group, keys, args, sys._getframe().f_back)
        except Exception as error:
            report_once("detail", f"Some calls of {overload} are recorded without their arguments", error)
            known_call = known_calls.known_call_without_arguments(group, keys)
        if known_call.prepared is None:
            return redispatch(known_call.keys_below, *args)

        call = _capture.enter(known_call.prepared)
        output = _record_input(call, operator, known_call.description, args, group) if _with_payload else None
        only_enqueued = known_call.description.only_enqueued
        if only_enqueued:
            _capture.begin_queueing(call)
        try:
            if group.guard is not None:
                group.guard.check(known_call.description, waits=known_call.waiter == AT_ONCE)
            result = call_unseen(redispatch, (known_call.keys_below, *args), _NO_KEYWORDS)
        except BaseException as error:
            completion.end_call(call, error, only_enqueued=only_enqueued)
            raise
        if result is None or only_enqueued:
            completion.end_call(call, None, only_enqueued=only_enqueued)
            return result
        try:
            pending = Pending(call, group.comm_end, known_call.waiter, output)
            if known_call.waiter in (WAIT_TENSOR, UNSEEN):
                pending.addresses = [address_of(tensor) for tensor in tensors_in(args[0])]
            completion.watch(unbox_work(result[1] if type(result) is tuple else result), pending)
        except Exception as error:
            report_once("detail", "Some of PyTorch's calls end where they were queued", error)
            completion.end_call(call, None)
        return result

    return kernel


def _record_input(
    call: Any, operator: Operator, description: Description, args: Sequence[Any], group: groups.Group
) -> payload.Data | None:
    """Returns where the output will be."""
    try:
        sent, received = payload.data_of(operator, description, args, group.member, group.size)
        payload.record_input(call, sent)
        return received
    except Exception as error:
        report_once("detail", "Some of PyTorch's calls have no payload", error)
        return None


def _wait_tensor_kernel(overload: Any) -> Kernel:
    redispatch, below = _redispatch_of(overload), keys_below_backend_select()

    def kernel(keys: Any, tensor: Any) -> Any:
        return completion.wait_for(completion.work_behind(tensor), lambda: redispatch(keys & below, tensor), (), {})

    return kernel


def _unknown_kernel(overload: Any) -> Kernel:
    redispatch, below = _redispatch_of(overload), keys_below_backend_select()

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        _capture.gap("untraced", f"Calls of {overload} are not recorded, because Lockstep does not know it.")
        return redispatch(keys & below, *args, **kwargs)

    return kernel


def _hook_messages(process_group_class: Any, name: str, kind: str) -> None:
    """Sends and receives are not recorded, but the hang report needs to know who waits for whom."""
    method = getattr(process_group_class, name)

    @functools.wraps(method)
    def hook(process_group: Any, *args: Any, **kwargs: Any) -> Any:
        group = groups.group_of(process_group)
        if group is None:
            return method(process_group, *args, **kwargs)
        work = call_unseen(method, (process_group, *args), kwargs)
        if work is not None:
            has_peer = len(args) == 3 and 0 <= args[1] < len(group.world_ranks)
            peer = group.world_ranks[args[1]] if has_peer else -1
            completion.watch_message(work, Awaited(kind, group.comm_end, peer, args[-1] if len(args) > 1 else -1))
        return work

    setattr(process_group_class, name, hook)


def _c10d_operator_names(torch: Any) -> list[str]:
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    return [name for namespace, _, name in names if namespace == "c10d" and "." not in name]


def register() -> None:
    torch = sys.modules["torch"]
    library = torch.library.Library("c10d", "IMPL")
    _libraries.append(library)
    names = _c10d_operator_names(torch)
    if "allreduce_" not in names:
        raise LookupError("its collectives do not pass through the dispatcher")
    for name in names:
        overload = getattr(torch.ops.c10d, name).default
        if name in OPERATORS:
            library.impl(name, _collective_kernel(overload, OPERATORS[name]), "BackendSelect", with_keyset=True)
        elif name not in POINT_TO_POINT and "ProcessGroup" in str(overload._schema):
            library.impl(name, _unknown_kernel(overload), "BackendSelect", with_keyset=True)

    functional = torch.library.Library("_c10d_functional", "IMPL")
    _libraries.append(functional)
    wait_tensor = _wait_tensor_kernel(torch.ops._c10d_functional.wait_tensor.default)
    functional.impl("wait_tensor", wait_tensor, "BackendSelect", with_keyset=True)

    for name, kind in (("send", "send"), ("recv", "receive"), ("recv_anysource", "receive")):
        _hook_messages(torch.distributed.ProcessGroup, name, kind)


def unregister() -> None:
    _libraries.clear()
