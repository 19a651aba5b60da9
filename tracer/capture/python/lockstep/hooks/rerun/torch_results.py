"""In a job that records for `lockstep debug`: keeps every result, and all that the program learns from timing.

A result must be read after the call has completed, and before the program can change it. A callback on the call's
future cannot do that, since a waiter wakes before the callbacks have run. So the results that are ready are read
wherever Python may have learnt of one: after a wait or a poll, and after PyTorch's C++ has waited.
"""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any

from lockstep import _capture
from lockstep.hooks.torch_distributed import completion

Function = Callable[..., Any]


class Question(enum.IntEnum):
    """The first number of an outcome. Traces hold it."""

    COMPLETED = 0
    FUTURE_DONE = 1
    IN_TIME = 2
    SOURCE = 3


def has_timeout(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any((*args, *kwargs.values()))


def hook_attribute(owner: Any, name: str, hook: Function) -> None:
    """The hook gets the plain function before the arguments."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(plain, *args, **kwargs)

    setattr(owner, name, hooked)


def _note_poll(question: Question, has_found: bool) -> None:
    if has_found:
        _capture.note_outcome([question])
    else:
        _capture.note_miss()


def _read_after(plain: Function, *args: Any, **kwargs: Any) -> Any:
    try:
        return plain(*args, **kwargs)
    finally:
        completion.note_completed()


def _wait(plain: Function, work: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return plain(work, *args, **kwargs)
    finally:
        if has_timeout(args, kwargs):
            _note_poll(Question.IN_TIME, not _capture.is_unfinished(work))
        completion.note_completed()


def _poll(question: Question, plain: Function, polled: Any) -> bool:
    has_found: bool = plain(polled)
    _note_poll(question, has_found)
    if has_found:
        completion.note_completed()
    return has_found


def _source_rank(plain: Function, work: Any) -> int:
    source: int = plain(work)
    _capture.note_outcome([Question.SOURCE, source])
    return source


def _add_callback(plain: Function, future: Any, callback: Function) -> Any:
    def read_first(completed: Any) -> Any:
        completion.note_completed()
        return callback(completed)

    return plain(future, read_first)


def install() -> None:
    torch = sys.modules["torch"]
    completion.read_every_result()
    work, future = torch.distributed.Work, torch._C.Future
    hook_attribute(work, "wait", _wait)
    hook_attribute(work, "is_completed", functools.partial(_poll, Question.COMPLETED))
    hook_attribute(future, "done", functools.partial(_poll, Question.FUTURE_DONE))
    for name in ("_source_rank", "source_rank"):
        hook_attribute(work, name, _source_rank)
    for name in ("then", "add_done_callback"):
        hook_attribute(future, name, _add_callback)
    # DDP's other calls have their results in tensors that Python never gets.
    for owner, name in (
        (future, "wait"),
        (torch.autograd, "_engine_run_backward"),
        (torch.distributed, "_broadcast_coalesced"),
    ):
        hook_attribute(owner, name, _read_after)
