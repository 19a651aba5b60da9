"""Shows a collective of Python objects as one call, with the size of its pickles."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Description, Side, failure_of

if TYPE_CHECKING:
    from lockstep._capture import Fingerprint, Prepared

# The sizes of the pickles that a call wrote, and of those that it read.
Sizes = tuple[list[int], list[int]]


class _Current(threading.local):
    sizes: Sizes | None = None


_current = _Current()
_fingerprints: dict[tuple[Description, int | None, int | None], Fingerprint] = {}


def note_written(size: int) -> None:
    if _current.sizes is not None:
        _current.sizes[0].append(size)


def note_read(size: int) -> None:
    if _current.sizes is not None:
        _current.sizes[1].append(size)


def _sent_and_received(call: Description, written: list[int], read: list[int]) -> tuple[int | None, int | None]:
    if call.op == "bcast":
        return sum(written or read), None
    if call.op in ("reduce", "allreduce", "scan", "exscan"):
        # The pickles in between are partial results.
        return written[0] if written else None, read[-1] if read else None
    return sum(written) if written else None, sum(read) if read else None


def _with_sizes(call: Description, sizes: Sizes) -> Fingerprint:
    sent, received = _sent_and_received(call, *sizes)
    key = (call, sent, received)
    fingerprint = _fingerprints.get(key)
    if fingerprint is None:
        send, recv = (None if size is None else Side("byte", size) for size in (sent, received))
        fingerprint = remember(_fingerprints, key, _capture.make_fingerprint(call._replace(send=send, recv=recv)))
    return fingerprint


def run_call(call: Description, prepared: Prepared, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Records the calls that the function makes as parts of this one."""
    outer_sizes = _current.sizes
    sizes: Sizes = ([], [])
    _current.sizes = sizes
    _capture.begin_composite(prepared)
    try:
        result = function(*args)
    except BaseException as error:
        _capture.end_composite(failure_of(error), None)
        raise
    finally:
        _current.sizes = outer_sizes
    _capture.end_composite(None, _with_sizes(call, sizes) if sizes[0] or sizes[1] else None)
    return result
