"""Gives the MPI calls of mpi4jax their arrays and lines. The MPI hooks do the recording.

XLA makes those calls later and on its own threads, so they are announced when their program is compiled, and known
again by operation, count and dtype. Calls that share those get what they have in common.
"""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from lockstep import _capture
from lockstep.hooks.descriptions import Array
from lockstep.hooks.jax_calls.hlo import Frame, Operation, Shape
from lockstep.hooks.jax_calls.launches import frames_within

_TARGET = re.compile(r"mpi_(allgather|allreduce|alltoall|barrier|bcast|gather|reduce|scan|scatter)(_ffi)?")


class _Known(NamedTuple):
    frames: list[Frame]
    send: Shape | None
    recv: Shape | None


_known: dict[tuple[str, int, str], _Known] = {}


def is_imported() -> bool:
    return "mpi4jax" in sys.modules


def _in_common(one: _Known, other: _Known) -> _Known:
    same_line = one.frames[:1] == other.frames[:1]
    return _Known(
        one.frames if one.frames == other.frames else one.frames[:1] if same_line else [],
        one.send if one.send == other.send else None,
        one.recv if one.recv == other.recv else None,
    )


def _count_of(op: str, send: Shape, recv: Shape | None) -> int:
    """Per peer, as in MPI."""
    if op == "scatter" and recv:
        return math.prod(recv.lengths)
    return math.prod(send.lengths[1:] if op == "alltoall" else send.lengths)


def _array(shape: Shape | None) -> _capture.ArrayHandle | None:
    return _capture.make_array(Array(shape.lengths, (), shape.dtype, True)) if shape else None


def announce(operations: Sequence[Operation], outer: Sequence[Frame]) -> None:
    library = os.path.dirname(sys.modules["mpi4jax"].__file__ or "") + "/"
    for operation in operations:
        target = _TARGET.fullmatch(operation.opcode)
        if not target:
            continue
        op, send, recv = target[1], next(iter(operation.operands), None), next(iter(operation.results), None)
        key = (op, _count_of(op, send, recv), send.dtype) if send else (op, 0, "")
        frames = [frame for frame in frames_within(operation, outer) if not frame[0].startswith(library)]
        known = _Known(frames, send, recv)
        known = _in_common(known, _known.get(key, known))
        if known != _known.get(key):
            _known[key] = known
            script_site = _capture.make_script_site(known.frames) if known.frames else None
            _capture.announce(library, *key, script_site, _array(known.send), _array(known.recv))
