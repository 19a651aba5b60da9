"""Keeps the exception that ends a process, and the one that is being handled when a collective is made."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from sys import exc_info

from lockstep import _capture
from lockstep.hooks.imports import when_imported

# Importing typing would add milliseconds to the start of every Python process.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

# Of a deeper stack, half of these come from each end.
_MOST_FRAMES = 128

# The thread and the id of the exception that was last noted as unwinding. A reference would keep its frames alive.
_unwinding: tuple[int, int] | None = None
# Each gets the exception that ends the process, while its frames are alive.
examiners: list[Callable[[BaseException], None]] = []


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not isinstance(error, (KeyboardInterrupt, GeneratorExit, StopIteration))


def _site_of(frame: FrameType, line: int | None) -> tuple[str, int, str]:
    code = frame.f_code
    file = code.co_filename
    return (
        file if file.startswith("<") else os.path.abspath(file),
        line or 0,
        getattr(code, "co_qualname", code.co_name),
    )


def _frames_of(error: BaseException) -> list[tuple[str, int, str]]:
    """From where it was raised, outwards. Its traceback ends at the frame that it has reached so far."""
    frames = []
    entry = error.__traceback__
    caller = entry.tb_frame.f_back if entry else None
    while entry:
        frames.append(_site_of(entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    frames.reverse()
    while caller:
        frames.append(_site_of(caller, caller.f_lineno))
        caller = caller.f_back
    half = _MOST_FRAMES // 2
    return frames if len(frames) <= _MOST_FRAMES else frames[:half] + frames[-half:]


def _note(error: BaseException, unwinding: bool, was_unwinding: bool) -> None:
    try:
        text = str(error)
    except Exception:
        text = ""
    _capture.note_exception(type(error).__name__, text, _frames_of(error), unwinding, was_unwinding)


def _unwinding_behind(error: BaseException | None) -> BaseException | None:
    """The exception that was noted as unwinding, if it is this one or this one was raised while it was handled."""
    seen = set()
    while error is not None and id(error) not in seen:
        if (get_ident(), id(error)) == _unwinding:
            return error
        seen.add(id(error))
        error = error.__context__
    return None


def _note_ending(error: BaseException) -> None:
    first = _unwinding_behind(error)
    # PyTorch gives up on a call that went astray in a handler, and that says less than the exception being handled.
    gave_up = isinstance(error, RuntimeError) and any(
        "/torch/distributed/" in file for file, _, _ in _frames_of(error)[:4]
    )
    if first is None or first is error or not gave_up:
        _note(error, False, first is error)
    for examine in examiners:
        examine(error)


def _note_uncaught(error: BaseException) -> None:
    # A prompt goes on after an exception, and so does a program for which an extension has only printed one.
    goes_on = sys.flags.inspect or hasattr(sys, "ps1") or sys._getframe().f_back is not None
    if not goes_on and not isinstance(error, KeyboardInterrupt):
        _note_ending(error)


def _note_workers_end(error: BaseException) -> None:
    # torch.multiprocessing catches a worker's exception, hands its text to the parent, and exits.
    cause = error.__context__ if isinstance(error, SystemExit) and _is_failure(error) else error
    if cause is not None and not isinstance(cause, (SystemExit, KeyboardInterrupt)):
        _note_ending(cause)


def note_handled_exception() -> None:
    """Call it before each collective. One that is made in `finally`, `except` or `__exit__` may hang the job before the
    exception ends the process."""
    global _unwinding
    error = exc_info()[1]
    if error is None and _unwinding is None:
        return
    if error is None or not _is_failure(error):
        if _unwinding is not None and _unwinding[0] == get_ident():
            _unwinding = None
            _capture.forget_exception()
    elif _unwinding_behind(error) is None:
        _unwinding = (get_ident(), id(error))
        _note(error, True, False)


class _WatchedStart:
    """Stands in for the method with which a new worker starts, however it was made, and adds no frame to its stack."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, worker: Any, owner: type | None = None) -> Any:
        from functools import partial

        if worker is not None:
            worker.run = partial(_capture.call_watched, _note_workers_end, worker.run)
        return self._method.__get__(worker, owner)


def install(process: ModuleType) -> None:
    """multiprocessing prints a worker's exception itself, past sys.excepthook."""
    process.BaseProcess._bootstrap = _WatchedStart(process.BaseProcess._bootstrap)


def _watch_threads(threading: ModuleType) -> None:
    """A thread's end is no failure of its rank, but explains why the others wait for it."""
    make_reporter: Any = getattr(threading, "_make_invoke_excepthook", None)

    def make_watched_reporter() -> Any:
        report = make_reporter()

        def watched_report(thread: Any) -> None:
            error = exc_info()[1]
            if error is not None and not isinstance(error, SystemExit):
                _note(error, True, False)
            report(thread)

        return watched_report

    vars(threading)["_make_invoke_excepthook"] = make_watched_reporter


def watch_uncaught() -> None:
    _capture.watch_uncaught(_note_uncaught)
    _capture.watch_extensions(note_handled_exception)
    when_imported("threading", _watch_threads)
