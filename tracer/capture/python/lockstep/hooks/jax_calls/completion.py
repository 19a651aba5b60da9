"""Notes when a launch has finished. JAX has no callback for that, so a thread looks at the launch's results."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.descriptions import Failure, failure_of
from lockstep.hooks.jax_calls.poller import Poller

if TYPE_CHECKING:
    from lockstep._capture import Call

# The calls and the results of each. Launches with collectives finish in this order.
_launches: deque[tuple[Sequence[Call], Sequence[Any]]] = deque()
_looking = threading.Lock()


def watch(calls: Sequence[Call], results: Sequence[Any]) -> None:
    for call in calls:
        _capture.queued(call, time.monotonic_ns())
    _launches.append((calls, results))
    # A busy main thread would otherwise make the results outlive the program's own use of them.
    note_finished()
    _poller.wake()


def _smallest_left(results: Sequence[Any]) -> Any:
    """None if the program has deleted them all, or donated them to another launch."""
    arrays = (each for each in results if hasattr(each, "is_ready") and not each.is_deleted())
    return min(arrays, key=lambda each: math.prod(each.shape), default=None)


def _failure_of(ready: Any) -> Failure | None:
    try:
        ready.block_until_ready()
    except Exception as error:
        return None if ready.is_deleted() else failure_of(error)
    return None


def _end_next_launches() -> bool:
    """A launch with no result left ends with the next one that has any, or at once."""
    count, witness = 0, None
    while witness is None and count < len(_launches):
        witness = _smallest_left(_launches[count][1])
        count += 1
    try:
        if witness is not None and not witness.is_ready():
            return False
    except Exception:
        return False  # it has just been donated
    failure = None if witness is None else _failure_of(witness)
    for _ in range(count):
        for call in _launches.popleft()[0]:
            if failure:
                _capture.fail(call, failure)
            _capture.finished(call, time.monotonic_ns())
    return True


def note_finished() -> bool:
    """Whether any launch is left."""
    with _looking:
        while _launches and _end_next_launches():
            pass
    return bool(_launches)


def finish() -> None:
    _poller.stop()
    note_finished()


_poller = Poller(note_finished)
