"""Works out how to record a call of a c10d operator, once for all calls like it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep._capture import device_of
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Description
from lockstep.hooks.script_sites import script_site_of
from lockstep.hooks.torch_distributed.completion import AT_ONCE, PROGRAM, UNSEEN, WAIT_TENSOR
from lockstep.hooks.torch_distributed.groups import Group
from lockstep.hooks.torch_distributed.operations import Operator, describe, tensors_in
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Prepared, ScriptSite, Subject

_PUBLIC_FUNCTIONS = "torch.distributed.distributed_c10d"
_NO_ARGUMENTS: Mapping[str, Any] = {}


class KnownCall(NamedTuple):
    description: Description
    prepared: Prepared | None  # None if the call is not to be recorded
    waiter: int
    keys_below: Any


def keys_below_backend_select() -> Any:
    native = sys.modules["torch"]._C
    return native._dispatch_keyset_full_after(native.DispatchKey.BackendSelect)


def _layout_of(argument: Any) -> Any:
    if type(argument) is list:
        return _layout_of(argument[0]) if len(argument) == 1 else tuple(map(_layout_of, argument))
    if argument.is_meta:
        return "meta"
    try:
        return argument.shape, argument.stride(), argument.dtype, argument.device, device_of(argument.data_ptr())
    except RuntimeError:
        return argument.shape, argument.dtype, argument.device, argument.layout


def _waiter_in(module: Any) -> int:
    """For a call that does not come from one of the public functions."""
    if module == "torch._ops":
        return WAIT_TENSOR
    return UNSEEN if str(module).startswith("torch.") else PROGRAM


def _unboxed_reduce_op(boxed: Any) -> int | None:
    try:
        return int(boxed._get_method("op")())
    except RuntimeError as error:
        report_once("detail", "The reduction of DDP's and the functional collectives is not recorded", error)
        return None


class KnownCalls:
    def __init__(self, overload: Any, operator: Operator) -> None:
        self._operator = operator
        self._names = names = [argument.name for argument in overload._schema.arguments]
        self._below = keys_below_backend_select()
        # The tensors come before the group.
        self.group_at: int = names.index("process_group")
        if self.group_at not in (1, 2):
            raise TypeError(f"{overload} has the arguments {names}")
        self._reduce_op_at = names.index("reduce_op") if "reduce_op" in names else None
        self._root_at = names.index("root_rank") if "root_rank" in names else None
        self._splits_at = [position for position, name in enumerate(names) if name.endswith("_split_sizes")]
        # By id. Asking the operator's own argument costs several microseconds, and older versions do not answer.
        reduce_ops = sys.modules["torch"].distributed.ReduceOp.RedOpType.__members__.values()
        self._reduce_ops = {id(member): int(member) for member in reduce_ops}

    def known_call_for(self, group: Group, keys: Any, args: Sequence[Any], caller: FrameType | None) -> KnownCall:
        script_site = script_site_of(caller)
        module = caller.f_globals.get("__name__") if caller else "torch.autograd"
        if caller and module == _PUBLIC_FUNCTIONS:
            given: Mapping[str, Any] = caller.f_locals
            waiter = PROGRAM if given.get("async_op") else AT_ONCE
        else:
            given, waiter = _NO_ARGUMENTS, _waiter_in(module)
        reduce_op = None
        if self._reduce_op_at is not None:
            reduce_op = self._reduce_ops.get(id(given.get("op")))
            if reduce_op is None:
                reduce_op = _unboxed_reduce_op(args[self._reduce_op_at])
        subject_key, subject = _capture.next_subject() or (None, None)
        key = (
            self,
            subject_key,
            script_site,
            waiter,
            reduce_op,
            self._root_at and args[self._root_at],
            tuple([tuple(args[position]) for position in self._splits_at]) if self._splits_at else None,
            _layout_of(args[0]),
            _layout_of(args[1]) if self.group_at == 2 else None,
        )
        known_call: KnownCall | None = group.known_calls.get(key)
        return known_call or remember(
            group.known_calls, key, self._learn_call(group, keys, args, reduce_op, waiter, script_site, subject)
        )

    def _learn_call(
        self,
        group: Group,
        keys: Any,
        args: Sequence[Any],
        reduce_op: int | None,
        waiter: int,
        script_site: ScriptSite | None,
        subject: Subject | None,
    ) -> KnownCall:
        tensors = tensors_in(list(args[: self.group_at]))
        device_type = tensors[0].device.type if tensors else "cpu"
        options = {**dict(zip(self._names, args)), "reduce_op": reduce_op}
        call = describe(self._operator, args, options, group.member, group.size, group.uses_gloo(device_type))
        call = call._replace(form="nonblocking" if waiter == PROGRAM else "blocking", subject=subject)
        # Tracing and shape inference send meta tensors this way, and those reach no backend.
        prepared = None if device_type == "meta" else _capture.prepare(group.comm_end, call, script_site)
        return KnownCall(call, prepared, waiter, keys & self._below)

    def known_call_without_arguments(self, group: Group, keys: Any) -> KnownCall:
        """For a call that cannot be described. It still takes its number, or all later ones would seem wrong."""
        call = Description(self._operator.op, "torch", only_enqueued=True)
        return KnownCall(call, group.prepare(call, None), UNSEEN, keys & self._below)
