"""Notes when gloo's calls complete, and what a thread waits for, with extension/torch/completion.hpp."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from lockstep import _capture

_is_completed: Callable[[Any], bool]
_get_future: Callable[[Any], Any]
_is_done: Callable[[Any], bool]
_reads_every_result = False
# Whoever has noted what is completed knows that no other thread is still reading one of those results.
_noting = threading.RLock()


def _error_of(completed_work: Any) -> Exception | None:
    try:
        future = _get_future(completed_work)
    except RuntimeError:
        return None
    try:
        future.value()
    except Exception as error:
        return error
    return None


def _has_result(work: Any) -> bool:
    """A Work completes only after its future's callbacks have run."""
    try:
        return _is_done(_get_future(work))
    except RuntimeError:
        return False


def note_completed(only_due: bool = False) -> None:
    with _noting:
        for work in _capture.unfinished_works(only_due):
            if _is_completed(work) or (_reads_every_result and _has_result(work)):
                _capture.end_work(work, _error_of(work), _reads_every_result)


def read_every_result() -> None:
    """The caller sees to it that note_completed runs before the program can change a result."""
    global _reads_every_result, _is_done
    _reads_every_result, _is_done = True, sys.modules["torch"]._C.Future.done


def _start_afresh() -> None:
    global _noting
    _noting = threading.RLock()
    _capture.set_works_aside()


def finish() -> None:
    _capture.stop_polling()
    note_completed()


def install(wait_for_other: Callable[..., Any], note_other_completed: Callable[[Any], None]) -> None:
    """The two functions get the Works of all else. The first gets the plain wait before the Work."""
    global _is_completed, _get_future
    work_class = sys.modules["torch"].distributed.Work
    wait, _is_completed, _get_future = work_class.wait, work_class.is_completed, work_class.get_future

    @functools.wraps(_is_completed)
    def hooked_is_completed(work: Any) -> bool:
        completed: bool = _is_completed(work)
        if completed and _capture.is_unfinished(work):
            _capture.end_work(work, _error_of(work), True)
        elif completed:
            note_other_completed(work)
        return completed

    @functools.wraps(_get_future)
    def hooked_get_future(work: Any) -> Any:
        # The future's callbacks may change the output before any hook could read it.
        if not _reads_every_result:
            _capture.forgo_output(work)
        return _get_future(work)

    other_wait = functools.partial(wait_for_other, wait)
    work_class.wait = _capture.hook_work_wait(work_class, wait, _is_completed, other_wait, lambda: note_completed(True))
    work_class.is_completed = hooked_is_completed
    work_class.get_future = hooked_get_future
    os.register_at_fork(after_in_child=_start_afresh)
