"""The hooks that lie in code which torch.compile reads. It would break its graph at any in `lockstep.hooks`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import lockstep

Function = Callable[..., Any]


def after_optimizer_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not lockstep._is_being_compiled():
        sys.modules["lockstep.hooks.torch_model.steps"].end_step(id(optimizer))
    elif lockstep._in_graph is not None:
        lockstep._in_graph.optimizer_step(optimizer.__class__.__name__)


def hooked_outside_graphs(function: Function, hook: Function) -> Function:
    """The hook gets the function and its arguments, and calls it."""

    @functools.wraps(function)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        if lockstep._is_being_compiled():
            return function(*args, **kwargs)
        return hook(function, *args, **kwargs)

    return hooked


def code_objects() -> list[CodeType]:
    """The compiler may read these as part of their callers, but must not start on them."""
    functions = (after_optimizer_step, hooked_outside_graphs(code_objects, print), lockstep._is_being_compiled)
    return [function.__code__ for function in functions]
