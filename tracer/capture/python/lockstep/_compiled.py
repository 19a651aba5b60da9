"""What `label` and `step` become inside a graph of torch.compile: calls that are made once the graph has run."""

from __future__ import annotations

import sys
from typing import Any

from lockstep import _capture

# Each is a graph until it has first run, and from then on whether a label may wait for its end.
_graphs: list[Any] = []


def enter_graph() -> int:
    """Runs while the graph is being made, and returns the graph's number."""
    output = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx().output
    # The compiler keeps only the outermost function's calls for later.
    output.current_tx.debug_locals = output.root_tx.debug_locals
    _graphs.append(output.root_tracer.graph)
    return len(_graphs) - 1


def label_after_graph(graph: int, text: str) -> None:
    # If the graph made collectives of its own, the label may have been meant for one of them.
    if not isinstance(_graphs[graph], bool):
        _graphs[graph] = not any("c10d" in str(node.target) for node in _graphs[graph].nodes)
    if _graphs[graph]:
        _capture.label(text)


def step_after_graph() -> None:
    _capture.step()


def optimizer_step_after_graph(optimizer: str) -> None:
    sys.modules["lockstep.hooks.torch_model.steps"].end_step(optimizer)


def label(text: str) -> None:
    label_after_graph(enter_graph(), text)


def step() -> None:
    enter_graph()
    step_after_graph()


def optimizer_step(optimizer: str) -> None:
    enter_graph()
    optimizer_step_after_graph(optimizer)
