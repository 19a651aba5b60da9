"""Calls as plain data. extension/descriptions.cpp reads these tuples by position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lockstep._capture import Call, CommEnd, Subject

# The kind of memory (unknown, host, pinned, managed or cuda), and the device's ordinal or -1.
Device = tuple[str, int]
# Leaves it to the tracer, which asks the CUDA driver about the address.
UNKNOWN_DEVICE: Device = ("unknown", -1)

# The roots on an intercommunicator that are no rank, as in model/fingerprint.hpp.
ROOT_IS_HERE = -(2**31) + 1
ROOT_IS_GROUPMATE = -(2**31) + 2


class Array(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]  # in elements; empty for C order
    dtype: str
    raw_memory: bool  # the library reads it in memory order, ignoring the strides
    device: Device = UNKNOWN_DEVICE
    name: str = ""


class Side(NamedTuple):
    dtype: str
    per_peer: int | None = None
    counts: Sequence[int] | None = None  # in place of `per_peer`, where peers differ
    array: Array | None = None


class Description(NamedTuple):
    op: str
    api: str  # mpi, torch, horovod or xla
    form: str = "blocking"
    send: Side | None = None
    recv: Side | None = None
    reduce_op: str = ""
    root: int | None = None
    in_place: bool = False
    object: bool = False
    only_enqueued: bool = False
    refusal: str = ""
    settings: str = ""
    subject: Subject | None = None
    ragged: bool = False  # the first axis may differ between ranks


class Failure(NamedTuple):
    error_class: str  # argument, comm or other
    text: str
    code: int = 0


class Awaited(NamedTuple):
    kind: str  # receive, send or collective
    comm_end: CommEnd
    peer: int = -1  # a world rank
    tag: int = -1
    call: Call | None = None


def failure_of(error: BaseException, error_class: str = "other") -> Failure:
    first_line = str(error).strip().partition("\n")[0]
    return Failure(error_class, f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__)


def strides_unless_c_order(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """Axes of length one, and empty arrays, have no order."""
    expected = 1
    for length, stride in zip(reversed(shape), reversed(strides)):
        if length > 1 and stride != expected:
            return () if 0 in shape else tuple(strides)
        expected *= length
    return ()
