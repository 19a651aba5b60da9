"""Ends a step whenever an optimizer has made one."""

from __future__ import annotations

import sys
from types import FrameType, ModuleType

from lockstep import _capture, _inlined
from lockstep.hooks.trouble import report_once


class _LastStep:
    optimizer: object = None
    work: object = None


def last_step() -> object:
    """Changes when a step ends."""
    return _LastStep.work


def _work_so_far() -> object:
    """Changes with each forward pass. An optimizer may also run inside a backward pass, on autograd's thread."""
    native = sys.modules["torch"]._C
    backward_pass = native._current_graph_task_id()
    return ("backward", backward_pass) if backward_pass >= 0 else native._autograd._get_sequence_nr()


def _is_inside_another_step() -> bool:
    """As when an optimizer passes the work on to its base class, or to one that it wraps."""
    steps = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        steps += code.co_name == "wrapper" and code.co_filename.endswith("torch/optim/optimizer.py")
        frame = frame.f_back
    return steps > 1


def end_step(optimizer: object) -> None:
    """Optimizers that share the gradients of one pass make one step together, which the first of them ends."""
    try:
        if not _capture.recording() or _is_inside_another_step():
            return
        work = _work_so_far()
        if work != _LastStep.work or optimizer == _LastStep.optimizer:
            _LastStep.optimizer, _LastStep.work = optimizer, work
            _capture.implied_step()
    except Exception as error:
        report_once("detail", "The optimizer's steps are not recorded", error)


def install(optimizers: ModuleType) -> None:
    optimizers.register_optimizer_step_post_hook(_inlined.after_optimizer_step)
