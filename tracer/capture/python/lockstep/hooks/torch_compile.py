"""Keeps Lockstep out of the graphs of torch.compile, so that they are the same as in an untraced run."""

from __future__ import annotations

from types import ModuleType

import lockstep
from lockstep import _compiled, _inlined


def install(dynamo: ModuleType) -> None:
    # It would meet the hooks wherever a compiled function falls back.
    dynamo.trace_rules.add("lockstep.hooks")
    dynamo.config.reorderable_logging_functions.update(
        {_compiled.step_after_graph, _compiled.optimizer_step_after_graph, _compiled.label_after_graph}
    )
    for code in _inlined.code_objects():
        dynamo.eval_frame.skip_code(code)
    dynamo.assume_constant_result(_compiled.enter_graph)
    lockstep._in_graph = _compiled
