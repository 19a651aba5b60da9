"""What a program asks of Horovod for one tensor, in whichever framework, and how that is recorded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Array, Description, Failure, Side, failure_of
from lockstep.hooks.horovod_calls.process_sets import ProcessSet

if TYPE_CHECKING:
    from lockstep._capture import CommEnd, Prepared, ScriptSite

_REDUCE_OPS = {"Average": "mean", "Sum": "sum", "Min": "min", "Max": "max", "Product": "prod"}
_OPS = {"broadcast": "bcast", "reducescatter": "reduce_scatter", "join": "barrier"}


class Request(NamedTuple):
    operation: str  # by Horovod's name
    array: Array | None = None
    form: str = "blocking"
    reduce_op: str = ""
    root_rank: int | None = None
    splits: tuple[int, ...] | None = ()  # None if they cannot be read
    settings: str = ""
    refusal: str = ""


_prepared: dict[tuple[CommEnd | None, Request, ScriptSite | None], Prepared | None] = {}


def reduce_op_names(basics: Any) -> dict[int, str]:
    return {basics.Adasum: "user"} | {getattr(basics, theirs): ours for theirs, ours in _REDUCE_OPS.items()}


def _send_side(request: Request, array: Array, size: int) -> Side:
    if request.operation not in ("alltoall", "reducescatter"):
        return Side(array.dtype, math.prod(array.shape), array=array)
    if not array.shape or request.splits is None:
        return Side(array.dtype, array=array)
    rows, row = array.shape[0], math.prod(array.shape[1:])
    splits: Sequence[int] = request.splits or [rows // size + (peer < rows % size) for peer in range(size)]
    return Side(array.dtype, counts=[each * row for each in splits] if len(splits) == size else None, array=array)


def _describe(request: Request, process_set: ProcessSet) -> Description:
    ranks, root_rank = process_set.ranks, request.root_rank
    return Description(
        "alltoallv" if request.operation == "alltoall" else _OPS.get(request.operation, request.operation),
        "horovod",
        request.form,
        send=_send_side(request, request.array, len(ranks)) if request.array else None,
        reduce_op=request.reduce_op,
        root=ranks.index(root_rank) if root_rank in ranks else None,
        refusal=request.refusal,
        settings=request.settings,
        ragged=request.operation in ("allgather", "alltoall"),
    )


def prepare(
    request: Request, process_set: ProcessSet, comm_end: CommEnd | None, script_site: ScriptSite | None
) -> Prepared | None:
    if comm_end is None and process_set.member is not None:
        return None
    key = (comm_end, request, script_site)
    return _prepared.get(key) or remember(
        _prepared, key, _capture.prepare(comm_end, _describe(request, process_set), script_site)
    )


def horovod_failure(error: BaseException) -> Failure:
    """Horovod compares the ranks' requests itself, and tells all of them of a mismatch."""
    return failure_of(error, "argument" if "Mismatched " in str(error) else "other")
