"""Lockstep for Python programs.

`label` and `step` annotate a trace, and do nothing when the program is not being recorded.
`lockstep.collectives` holds the corrected collectives. `import lockstep.hooks` starts recording.
"""

from __future__ import annotations

try:
    from lockstep import _capture
except ImportError as error:
    # Only recording needs the extension.
    _capture_error: ImportError | None = error
else:
    _capture_error = None

__all__ = ["label", "step"]


def _is_traced() -> bool:
    return _capture_error is None and _capture.attach_loaded()


def label(text: str) -> None:
    """Labels this thread's next collective."""
    if not isinstance(text, str):
        raise TypeError(f"a label is a str, not {type(text).__name__}")
    if _is_traced():
        _capture.label(text)


def step() -> None:
    """Marks the start of the program's next step or iteration."""
    if _is_traced():
        _capture.step()
