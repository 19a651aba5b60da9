"""In a rerun: takes the place of gloo for collectives and messages.

A collective that succeeded in the job has its result at once, so no future's callback can come too early. One that
failed or never returned does the same again where the program waits for it. A message arrives in its wait, as in gloo.
"""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.descriptions import Description
from lockstep.hooks.rerun.torch_results import Question, has_timeout, hook_attribute
from lockstep.hooks.torch_distributed import messages
from lockstep.hooks.torch_distributed.operations import address_of, is_strided, tensors_in
from lockstep.hooks.torch_distributed.payload import Recording

if TYPE_CHECKING:
    from lockstep._capture import TorchCall

Function = Callable[..., Any]

_torch: Any = sys.modules["torch"]

# What ends each collective that did not succeed in the job, by its Work, with the addresses of its results.
_unsuccessful: dict[Any, tuple[Callable[[], None], list[int]]] = {}


def _exception_from(text: str) -> Exception:
    """A trace has the name of the class, and the first line of the message."""
    name, _, message = text.partition(": ")
    named = getattr(builtins, name, None) or vars(_torch.distributed).get(name)
    if isinstance(named, type) and issubclass(named, (RuntimeError, ValueError, TypeError, IndexError)):
        return named(message)
    return RuntimeError(message or text)


def _require_host_memory(function: str, tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if not tensor.is_cpu:
            _capture.cannot_feed(f"{function} of a tensor on {tensor.device} (only data in host memory is recorded)")
        if not is_strided(tensor):
            _capture.cannot_feed(f"{function} of a sparse tensor")


def _completed_work(results: list[Any], is_for_cpp: bool) -> Any:
    """DDP's hooks in C++ want the future to hold a C++ list, and Work.result wants one of Python's."""
    if is_for_cpp and results:
        future = _torch._C.fork(lambda: results)
    else:
        future = _torch.futures.Future()
        future.set_result(results)
    return _torch._C._distributed_c10d._create_work_from_future(future)


def _end(call: TorchCall, failure: str | None) -> None:
    """The recorder ends the rerun here if the job's rank never returned from the call."""
    error = None if failure is None else _exception_from(failure)
    _capture.leave_operator(call, error)
    if error is not None:
        raise error


def run_collective(
    call: TorchCall, description: Description, recording: Recording, outputs: Any, waits: bool, caller: FrameType | None
) -> Any:
    """Gives the call's Work. `outputs` is the operator's first argument, and `waits` says that the caller waits now."""
    has_returned, failure, was_refused = _capture.recorded_ending()
    results = [] if description.op == "barrier" else tensors_in(outputs)
    is_functional = caller is not None and caller.f_globals.get("__name__") == "torch._ops"
    is_for_cpp = not (waits or is_functional or description.form == "nonblocking")
    work = _completed_work(results, is_for_cpp)
    end = functools.partial(_end, call, failure)
    if has_returned and failure is None:
        _require_host_memory(description.op, results)
        end()
        if recording.trouble is not None:
            _capture.cannot_feed(f"{description.op} of these tensors ({recording.trouble})")
    elif is_for_cpp and not was_refused and _torch._C._current_graph_task_id() >= 0:
        # DDP waits at the end of the backward pass, in a callback that it has yet to queue.
        _torch.autograd.Variable._execution_engine.queue_callback(end)
    elif waits or is_for_cpp or was_refused:
        end()
    else:
        _unsuccessful[work] = end, list(map(address_of, results))
    return work


def _await(work: Any) -> None:
    if work in _unsuccessful:
        _unsuccessful.pop(work)[0]()


def await_result(tensor: Any) -> None:
    for work, (_, addresses) in list(_unsuccessful.items()):
        if address_of(tensor) in addresses:
            _await(work)


class _Message(_torch.distributed.Work):  # type: ignore[misc]
    def __init__(self, has_returned: bool, failure: str | None) -> None:
        super().__init__()
        self._has_returned = has_returned
        self._failure = failure

    def arrive(self, *_: Any, **__: Any) -> bool:
        if self._failure is not None:
            raise _exception_from(self._failure)
        return True

    def _source_rank(self) -> int:
        # Any rank will do for a receive that never returned, as the rerun ends with it.
        return _capture.recorded_outcome("Work.source_rank")[1] if self._has_returned else 0

    source_rank = _source_rank

    def get_future(self) -> Any:
        raise RuntimeError("Work::getFuture not implemented.")


def post_message(function: str, tensor: Any) -> Any:
    has_returned, failure, was_refused = _capture.recorded_ending()
    if failure is not None and was_refused:
        raise _exception_from(failure)
    _require_host_memory(function, [tensor])
    return _Message(has_returned, failure)


def _wait(plain: Function, work: Any, *args: Any, **kwargs: Any) -> Any:
    is_in_time = not has_timeout(args, kwargs) or _capture.recorded_poll(Question.IN_TIME, "Work.wait")
    if isinstance(work, _Message):
        return messages.wait(_Message.arrive, work, *args, **kwargs)
    if not is_in_time:
        raise RuntimeError("Operation timed out!")
    _await(work)
    return plain(work)


def _get_future(plain: Function, work: Any) -> Any:
    _await(work)
    return plain(work)


def _is_done(plain: Function, future: Any) -> bool:
    if not _capture.recorded_poll(Question.FUTURE_DONE, "Future.done"):
        return False
    if not plain(future):
        _torch.futures.collect_all([future]).wait()  # one of the program's own threads has yet to complete it
    return True


def install() -> None:
    work = _torch.distributed.Work
    hook_attribute(work, "wait", _wait)
    hook_attribute(work, "get_future", _get_future)
    hook_attribute(_torch._C.Future, "done", _is_done)
    work.is_completed = lambda _: _capture.recorded_poll(Question.COMPLETED, "Work.is_completed")
