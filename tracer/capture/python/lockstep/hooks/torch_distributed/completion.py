"""Notes when gloo's calls complete, and what a blocked thread is waiting for.

A wait from Python is seen directly. DDP and futures wait in C++, so a thread polls for those calls. A callback on the
future would be more exact, but gloo's threads would then need the GIL, and so hang on any caller that waits holding it.
"""

from __future__ import annotations

import _thread
import functools
import math
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.descriptions import Awaited, Failure, failure_of
from lockstep.hooks.script_sites import current_script_site
from lockstep.hooks.torch_distributed import payload
from lockstep.hooks.torch_distributed.operations import address_of

if TYPE_CHECKING:
    from lockstep._capture import Call, CommEnd

# Who waits for a call: PyTorch's Python function before it returns, the program with Work.wait, a functional
# collective's wait_tensor, or code that the hooks cannot see.
AT_ONCE, PROGRAM, WAIT_TENSOR, UNSEEN = range(4)

_SHORTEST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.05
# An output may be read only where it is waited for, so --payload leaves a call to its wait for this long.
_HELD_FOR_PAYLOAD_S = 5

_with_payload = _capture.settings()["payload"]


class Pending:
    __slots__ = ("addresses", "call", "comm_end", "held_until", "output", "waiter")

    def __init__(self, call: Call, comm_end: CommEnd, waiter: int, output: payload.Data | None) -> None:
        self.call = call
        self.comm_end = comm_end
        self.waiter = waiter
        self.output = output
        self.held_until = time.monotonic() + _HELD_FOR_PAYLOAD_S if output and waiter != UNSEEN else 0
        self.addresses: list[int] = []  # of the results that wait_tensor may be given


# By Work. Whoever pops an entry records its end.
_pending: dict[Any, Pending] = {}
_inherited: list[tuple[Any, Pending]] = []
_messages: weakref.WeakKeyDictionary[Any, Awaited] = weakref.WeakKeyDictionary()
_is_completed: Callable[[Any], bool]
_get_future: Callable[[Any], Any]


class _Poller:
    def __init__(self) -> None:
        self._wanted = threading.Event()
        self._polling = threading.Lock()
        self._started = False
        self._stopped = False
        self._pause_s = _SHORTEST_PAUSE_S

    def wake(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S
        if not self._started:
            self._started = True
            # Not a threading.Thread, which a program that joins all threads would wait for.
            _thread.start_new_thread(self._run, ())
        if not self._wanted.is_set():
            self._wanted.set()

    def stop(self) -> None:
        """A thread that is inside PyTorch when the interpreter shuts down aborts the process."""
        with self._polling:
            self._stopped = True

    def _run(self) -> None:
        while self._wanted.wait():
            time.sleep(self._pause_s)
            self._pause_s = min(self._pause_s * 1.05, _LONGEST_PAUSE_S)
            with self._polling:
                if self._stopped:
                    return
                note_completed(time.monotonic())
            if not _pending:
                self._wanted.clear()
                if _pending:
                    self._wanted.set()


_poller = _Poller()


def torch_failure(error: BaseException) -> Failure:
    """A back end names itself when it refuses arguments, as in "ProcessGroupGloo::allgather: invalid ..."."""
    return failure_of(error, "argument" if re.match(r"ProcessGroup\w+::\w+: ", str(error)) else "other")


def end_call(
    call: Call,
    error: BaseException | None,
    output: payload.Data | None = None,
    waited: bool = False,
    only_enqueued: bool = False,
) -> None:
    if error is not None:
        _capture.fail(call, torch_failure(error))
    if _with_payload:
        payload.record_output(call, None if error else output)
    if only_enqueued:
        _capture.end_queueing(call)
    else:
        _capture.leave(call, waited)


def watch(work: Any, pending: Pending) -> None:
    _pending[work] = pending
    if pending.waiter != AT_ONCE:
        _poller.wake()


def watch_message(work: Any, awaited: Awaited) -> None:
    _messages[work] = awaited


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


def _end_if_completed(work: Any, with_output: bool) -> None:
    pending = _pending.pop(work, None) if _is_completed(work) else None
    if pending is not None:
        end_call(pending.call, _error_of(work), pending.output if with_output else None)


def note_completed(now: float = math.inf) -> None:
    for work, pending in _pending.copy().items():
        if pending.held_until <= now:
            _end_if_completed(work, with_output=False)


def finish() -> None:
    _poller.stop()
    note_completed()
    _pending.clear()


def _set_aside_parents_calls() -> None:
    """A forked child has neither the poller nor gloo's threads, and may not free device memory."""
    global _poller
    _poller = _Poller()
    _inherited.extend(_pending.items())
    _pending.clear()


def wait_for(work: Any, wait: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a function that returns once the work is complete."""
    # While this thread waits, the poller leaves the call alone.
    pending = _pending.pop(work, None)
    if pending is None:
        return wait(*args, **kwargs)
    is_late = pending.waiter == PROGRAM
    if is_late:
        _capture.begin_wait("wait", current_script_site(), Awaited("collective", pending.comm_end, call=pending.call))
    try:
        result = wait(*args, **kwargs)
    except BaseException as error:
        if len(args) + len(kwargs) > 1 and not _is_completed(work):
            watch(work, pending)  # only the wait timed out
        else:
            end_call(pending.call, error, waited=is_late)
        raise
    else:
        end_call(pending.call, None, pending.output, is_late)
    finally:
        if is_late:
            _capture.end_wait()
    return result


def work_behind(tensor: Any) -> Any:
    """The unfinished functional collective whose result this is, or None."""
    address = address_of(tensor) if _pending else 0
    return next((work for work, pending in _pending.copy().items() if address and address in pending.addresses), None)


def install() -> None:
    global _is_completed, _get_future
    work_class = sys.modules["torch"].distributed.Work
    wait, _is_completed, _get_future = work_class.wait, work_class.is_completed, work_class.get_future

    @functools.wraps(wait)
    def hooked_wait(*args: Any, **kwargs: Any) -> Any:
        work = args[0]
        if work in _pending:
            return wait_for(work, wait, args, kwargs)
        awaited = _messages.pop(work, None)
        if awaited is None:
            return wait(*args, **kwargs)
        _capture.begin_wait("send" if awaited.kind == "send" else "recv", current_script_site(), awaited)
        try:
            return wait(*args, **kwargs)
        finally:
            _capture.end_wait()

    @functools.wraps(_is_completed)
    def hooked_is_completed(work: Any) -> bool:
        completed: bool = _is_completed(work)
        if completed and work in _pending:
            _end_if_completed(work, with_output=True)
        return completed

    @functools.wraps(_get_future)
    def hooked_get_future(work: Any) -> Any:
        pending = _pending.get(work)
        if pending is not None:
            # The future's callbacks may change the output before any hook could read it.
            pending.output, pending.held_until = None, 0
            _poller.wake()
        return _get_future(work)

    work_class.wait = hooked_wait
    work_class.is_completed = hooked_is_completed
    work_class.get_future = hooked_get_future
    os.register_at_fork(after_in_child=_set_aside_parents_calls)
