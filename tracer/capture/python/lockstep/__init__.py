"""Lockstep for Python programs.

`label` and `step` annotate a trace, and do nothing when the program is not being recorded.
`lockstep.collectives` holds the corrected collectives. `import lockstep.hooks` starts recording.
"""

from __future__ import annotations

import sys
from types import ModuleType

try:
    from lockstep import _capture
except ImportError as error:
    # Only recording needs the extension.
    _capture_error: ImportError | None = error
else:
    _capture_error = None

__all__ = ["label", "step"]

# The hooks set it to `_compiled`, once they have told torch.compile how to treat that.
_in_graph: ModuleType | None = None


def _is_traced() -> bool:
    return _capture_error is None and _capture.attach_loaded()


def _is_being_compiled() -> bool:
    """Whether torch.compile is reading the caller. It cannot follow a call into the extension."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()


def label(text: str) -> None:
    """Labels this thread's next collective. Inside a graph of torch.compile, the next one after the graph."""
    if _is_being_compiled():
        if _in_graph is not None:
            _in_graph.label(text)
        return
    if not isinstance(text, str):
        raise TypeError(f"a label is a str, not {type(text).__name__}")
    if _is_traced():
        _capture.label(text)


def step() -> None:
    """Marks the start of the program's next step or iteration. Inside a graph of torch.compile, the graph's end."""
    if _is_being_compiled():
        if _in_graph is not None:
            _in_graph.step()
    elif _is_traced():
        _capture.step()
