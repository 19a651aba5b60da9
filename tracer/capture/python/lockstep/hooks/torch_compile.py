"""Keeps Lockstep out of the graphs of torch.compile, so that they are the same as in an untraced run."""

from __future__ import annotations

from types import ModuleType

import lockstep


def install(dynamo: ModuleType) -> None:
    # It would meet the hooks wherever a compiled function falls back.
    dynamo.trace_rules.add("lockstep.hooks")
    # These are called after the graph. That is too late for a label, which would name the wrong call.
    dynamo.config.reorderable_logging_functions.add(lockstep.step)
