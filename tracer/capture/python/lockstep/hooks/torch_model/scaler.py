"""Counts the steps that a GradScaler skips, and tells its overflows from a NaN that no scale can mend.

That judgement, for --payload, is a tensor of one number, so that on a GPU nothing waits for it.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from lockstep import _capture
from lockstep._inlined import hooked_outside_graphs
from lockstep.hooks.torch_model import steps
from lockstep.hooks.trouble import report_once

Function = Callable[..., Any]

_LOSS = "A NaN cannot be told from GradScaler's overflows"
# A scaler that has backed off this far has met gradients that are not finite at any scale.
_HOPELESS_SCALE = 2.0**-10

_scalers: weakref.WeakSet[Any] = weakref.WeakSet()


class _Step:
    # Finite while overflows are to be expected: the sum of this step's losses, as long as that is finite.
    witness: Any = None
    is_over = True


def is_scaling() -> bool:
    return any(scaler._scale is not None for scaler in _scalers)


def witness() -> Any:
    """None if the loss was not seen, as in compiled code."""
    return _Step.witness


def _can_compute_with(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return type(tensor) is torch.Tensor and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _note_loss(scaler: Any, outputs: Any) -> None:
    torch = sys.modules["torch"]
    earlier = 0 if _Step.is_over else _Step.witness
    _Step.witness, _Step.is_over = None, False
    losses = outputs if isinstance(outputs, (list, tuple)) else [outputs]
    if earlier is not None and losses and all(map(_can_compute_with, losses)):
        with torch.no_grad():
            total: Any = sum((loss.sum(dtype=torch.float32) for loss in losses), earlier)
            _Step.witness = total / (scaler._scale.to(total.device) > _HOPELESS_SCALE)


def _construct(construct: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
    construct(scaler, *args, **kwargs)
    if hasattr(scaler, "_scale"):
        _scalers.add(scaler)


def _scale(scale: Function, scaler: Any, outputs: Any, *args: Any, **kwargs: Any) -> Any:
    scaled = scale(scaler, outputs, *args, **kwargs)
    try:
        if scaler.is_enabled():
            _scalers.add(scaler)
            _note_loss(scaler, outputs)
    except Exception as error:
        report_once("detail", _LOSS, error)
    return scaled


def _update(update: Function, scaler: Any, *args: Any, **kwargs: Any) -> Any:
    """Until the next step, only one that overflowed leaves infinities behind, such as the norm of its gradients."""
    scale: Any = getattr(scaler, "_scale", None)
    before = scale.clone() if not _Step.is_over and _Step.witness is not None and _can_compute_with(scale) else None
    result = update(scaler, *args, **kwargs)
    _Step.is_over = True
    try:
        if before is not None:
            _Step.witness = _Step.witness / (scaler._scale < before).to(_Step.witness.device)
    except Exception as error:
        report_once("detail", _LOSS, error)
    return result


def _step(step: Function, scaler: Any, *args: Any, **kwargs: Any) -> Any:
    result = step(scaler, *args, **kwargs)
    # As one more optimizer for these gradients, it ends the step unless the real one has.
    steps.end_step(object())
    return result


def install(module: ModuleType) -> None:
    scaler = getattr(module, "ShardedGradScaler", None) or module.GradScaler
    hooks: dict[str, Function] = {"step": _step}
    if _capture.settings()["payload"]:
        hooks.update(__init__=_construct, scale=_scale, update=_update)
    for name, hook in hooks.items():
        if name in vars(scaler):
            setattr(scaler, name, hooked_outside_graphs(vars(scaler)[name], hook))
