"""Kernels on the dispatcher's BackendSelect key, which every c10d call passes just before its backend."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep._capture import call_unseen, place_of
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Awaited, Description
from lockstep.hooks.origins import origin_of
from lockstep.hooks.torch_distributed import completion, groups, payload
from lockstep.hooks.torch_distributed.completion import AT_ONCE, PROGRAM, UNSEEN, WAIT_TENSOR, Pending
from lockstep.hooks.torch_distributed.operations import (
    OPERATORS,
    POINT_TO_POINT,
    Operator,
    address_of,
    describe,
    tensors_in,
)
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Prepared

Kernel = Callable[..., Any]

_NO_KEYWORDS: dict[str, Any] = {}
_with_payload = _capture.settings()[0]
# Kernels stay registered for as long as their library lives.
_libraries: list[Any] = []


class _Plan(NamedTuple):
    """All that calls with the same arguments from the same place have in common."""

    description: Description
    prepared: Prepared | None
    keys_below: Any


def _layout_of(argument: Any) -> Any:
    if type(argument) is list:
        return _layout_of(argument[0]) if len(argument) == 1 else tuple(map(_layout_of, argument))
    if argument.is_meta:
        return "meta"
    try:
        return argument.shape, argument.stride(), argument.dtype, argument.device, place_of(argument.data_ptr())
    except RuntimeError:
        return argument.shape, argument.dtype, argument.device, argument.layout


def _waiter_of(caller: FrameType | None, may_be_async: bool) -> int:
    module = caller.f_globals.get("__name__") if caller else "torch."
    if caller and module == "torch.distributed.distributed_c10d":
        # Not every function, and none before PyTorch 2.8, passes async_op on to the operator.
        return PROGRAM if may_be_async and caller.f_locals.get("async_op") else AT_ONCE
    if module == "torch._ops":
        return WAIT_TENSOR
    return UNSEEN if str(module).startswith("torch.") else PROGRAM


def _keys_below_backend_select() -> Any:
    native = sys.modules["torch"]._C
    return native._dispatch_keyset_full_after(native.DispatchKey.BackendSelect)


def _redispatch_of(overload: Any) -> Kernel:
    """The handle's method saves a frame."""
    redispatch: Kernel = getattr(overload._handle, "redispatch_boxed", None) or overload.redispatch
    return redispatch


def _collective_kernel(overload: Any, operator: Operator) -> Kernel:
    distributed = sys.modules["torch"].distributed
    unbox_group, unbox_work = distributed.ProcessGroup.unbox, distributed.Work.unbox
    redispatch, below = _redispatch_of(overload), _keys_below_backend_select()
    names = [argument.name for argument in overload._schema.arguments]
    # The dispatcher leaves out trailing arguments that have their default value.
    group_at, reduce_op_at, async_at = (
        names.index(name) if name in names else sys.maxsize for name in ("process_group", "reduce_op", "async_op")
    )
    root_at = names.index("root_rank") if "root_rank" in names else None
    splits_at = [position for position, name in enumerate(names) if name.endswith("_split_sizes")]
    if group_at not in (1, 2):
        raise TypeError(f"{overload} has the arguments {names}")

    def make_plan(
        group: groups.Group, keys: Any, args: Sequence[Any], reduce_op: int | None, waiter: int, origin: Any
    ) -> _Plan:
        options = {**dict(zip(names, args)), "reduce_op": reduce_op}
        tensors = tensors_in(list(args[:group_at]))
        device_type = tensors[0].device.type if tensors else "cpu"
        call = describe(operator, args, options, group.member, group.size, group.uses_gloo(device_type))
        call = call._replace(form="nonblocking" if waiter == PROGRAM else "blocking")
        # Tracing and shape inference send meta tensors this way, and those reach no backend.
        prepared = None if device_type == "meta" else _capture.prepare(group.channel, call, origin)
        return _Plan(call, prepared, keys & below)

    def kernel(keys: Any, *args: Any) -> Any:
        plan = None
        try:
            process_group = unbox_group(args[group_at])
            group = groups.known.get(id(process_group)) or groups.group_of(process_group)
            if group is not None:
                caller = sys._getframe().f_back
                origin = origin_of(caller)
                waiter = _waiter_of(caller, async_at >= len(args) or args[async_at])
                reduce_op = args[reduce_op_at]._get_method("op")() if reduce_op_at < len(args) else None
                key = (
                    kernel,
                    origin,
                    waiter,
                    reduce_op,
                    root_at and args[root_at],
                    tuple([tuple(args[position]) for position in splits_at]) if splits_at else None,
                    _layout_of(args[0]),
                    _layout_of(args[1]) if group_at == 2 else None,
                )
                plan = group.plans.get(key) or remember(
                    group.plans, key, make_plan(group, keys, args, reduce_op, waiter, origin)
                )
        except Exception as error:
            report_once("untraced", f"Some calls of {overload} are not recorded", error)
        if plan is None or group is None or plan.prepared is None:
            return redispatch(keys & below, *args)

        call = _capture.enter(plan.prepared)
        output = _record_input(call, operator, plan.description, args, group) if _with_payload else None
        try:
            if group.guard is not None:
                group.guard.check(plan.description, waits=waiter == AT_ONCE)
            result = call_unseen(redispatch, (plan.keys_below, *args), _NO_KEYWORDS)
        except BaseException as error:
            completion.end_call(call, error)
            raise
        if result is None or plan.description.only_enqueued:
            completion.end_call(call, None)
            return result
        try:
            pending = Pending(call, group.channel, waiter, output)
            if waiter in (WAIT_TENSOR, UNSEEN):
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
    redispatch, below = _redispatch_of(overload), _keys_below_backend_select()

    def kernel(keys: Any, tensor: Any) -> Any:
        return completion.wait_for(completion.work_behind(tensor), lambda: redispatch(keys & below, tensor), (), {})

    return kernel


def _unknown_kernel(overload: Any) -> Kernel:
    redispatch, below = _redispatch_of(overload), _keys_below_backend_select()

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
            completion.watch_message(work, Awaited(kind, group.channel, peer, args[-1] if len(args) > 1 else -1))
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
