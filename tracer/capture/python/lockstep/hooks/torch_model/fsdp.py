"""Names the module whose weights or gradients a call of FSDP carries, in both of its generations."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep._inlined import Function, hooked_outside_graphs
from lockstep.hooks.cache import remember
from lockstep.hooks.torch_model.names import Words, current, plain_name
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Subject

_WEIGHTS = "FSDP's weights"
_GRADIENTS = "FSDP's gradients"
_LOSS = "FSDP's calls are recorded without their modules"


class _Unit(NamedTuple):
    """What FSDP gathers in one call. It holds it in parts: one for each parameter, or one flat one for all."""

    module: str
    parameters_of_parts: dict[Any, list[str]]


class _Model:
    def __init__(self, root: Any, units: Sequence[_Unit]) -> None:
        self._root_name = type(root).__name__.removeprefix("FSDP")
        names = [(unit.module, list(unit.parameters_of_parts.values())) for unit in units]
        self._naming = zlib.crc32(ascii((self._root_name, names)).encode()) + 1
        # By the parts' ids.
        self._names = {id(part): (unit.module, own) for unit in units for part, own in unit.parameters_of_parts.items()}
        self._subjects: dict[tuple[Any, ...], tuple[Subject, Words]] = {}

    def subject_of(self, purpose: str, parts: Sequence[Any]) -> tuple[Subject, Words]:
        key = (purpose, *map(id, parts))
        if key in self._subjects:
            return self._subjects[key]
        module = plain_name(self._names[id(parts[0])][0]) or self._root_name
        parameters = tuple(plain_name(name) for part in parts for name in self._names[id(part)][1])
        words = (module, purpose, parameters, self._naming)
        return remember(self._subjects, key, (_capture.make_subject(*words), words))


_models_by_part: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()


def _learning_names(units_of: Callable[..., tuple[Any, list[_Unit]]]) -> Function:
    def hook(function: Function, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        try:
            root, units = units_of(*args, **kwargs)
            model = _Model(root, units)
            _models_by_part.update({part: model for unit in units for part in unit.parameters_of_parts})
        except Exception as error:
            report_once("detail", _LOSS, error)
        return result

    return hook


def _naming_calls(purpose: str, parts_of: Callable[[Sequence[Any]], Sequence[Any]]) -> Function:
    def hook(function: Function, *args: Any, **kwargs: Any) -> Any:
        try:
            parts = parts_of(args)
            # FSDP names the modules at the first forward pass, and a program may gather one before that.
            model = _models_by_part.get(parts[0]) if parts else None
            subject, current.words = model.subject_of(purpose, parts) if model else (None, None)
        except Exception as error:
            report_once("detail", _LOSS, error)
            subject = None
        before = _capture.set_subject(subject)
        try:
            return function(*args, **kwargs)
        finally:
            _capture.set_subject(before)
            current.words = None

    return hook


def _wrap(owner: Any, name: str, hook: Function) -> None:
    setattr(owner, name, hooked_outside_graphs(getattr(owner, name), hook))


def _units_of_fully_shard(root_state: Any) -> tuple[Any, list[_Unit]]:
    groups = [
        group
        for state in root_state._state_ctx.all_states
        for group in getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
        if group is not None
    ]
    return root_state._modules[0], [
        _Unit(group._module_fqn or "", {part: [part._param_fqn or "?"] for part in group.fsdp_params})
        for group in groups
    ]


def _units_of_wrapper(root_state: Any, root: Any) -> tuple[Any, list[_Unit]]:
    units = []
    for name, module in root.named_modules():
        handle = vars(module).get("_handle") if "_fsdp_wrapped_module" in module._modules else None
        if handle is not None:
            units.append(_Unit(name, {handle: [f"{name}.{own}" for own in handle.flat_param._fqns]}))
    return getattr(root, "_fsdp_wrapped_module", root), units


def _hook_states(states: Any) -> None:
    _wrap(states.FSDPState, "_init_fqns", _learning_names(_units_of_fully_shard))


def _hook_groups(groups: Any) -> None:
    _wrap(groups, "foreach_all_gather", _naming_calls(_WEIGHTS, lambda args: args[0]))
    _wrap(groups, "foreach_reduce", _naming_calls(_GRADIENTS, lambda args: args[0]))


def _hook_wrapper(runtime: Any) -> None:
    _wrap(runtime, "_share_state_and_init_handle_attrs", _learning_names(_units_of_wrapper))
    _wrap(runtime.FlatParamHandle, "_all_gather_flat_param", _naming_calls(_WEIGHTS, lambda args: args[:1]))
    for name in ("_reduce_grad", "_reduce_grad_no_shard"):
        _wrap(runtime, name, _naming_calls(_GRADIENTS, lambda args: args[1:2]))


def install(module: ModuleType) -> None:
    hooks = {"_fsdp_state": _hook_states, "_fsdp_param_group": _hook_groups, "_runtime_utils": _hook_wrapper}
    hooks[module.__name__.rpartition(".")[2]](module)
