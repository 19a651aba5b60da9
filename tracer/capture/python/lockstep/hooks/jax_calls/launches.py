"""The calls that each launch of a compiled program stands for.

A comm is a set of processes. A process has one call for a collective, however many of its devices take part, and none
for a group that lies within it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Array, Description, Side
from lockstep.hooks.jax_calls.hlo import Frame, Operation, Shape
from lockstep.hooks.script_sites import script_site_of, sites_from

if TYPE_CHECKING:
    from lockstep._capture import Call, CommEnd, Prepared, ScriptSite

_OPS = {
    "all-reduce": "allreduce",
    "all-gather": "allgather",
    "reduce-scatter": "reduce_scatter_block",
    "all-to-all": "alltoall",
}


class Processes:
    """The job that jax.distributed.initialize has started."""

    def __init__(self, index: int, count: int) -> None:
        self.index = index
        self.count = count
        self._comm_ends: dict[tuple[int, ...], CommEnd] = {}

    def comm_end(self, members: tuple[int, ...]) -> CommEnd:
        if members not in self._comm_ends:
            name = "jax_processes" if len(members) == self.count else f"jax_processes[{_short_list(members)}]"
            world_ranks = members if self.index == _capture.world_rank() else ()
            member = members.index(self.index)
            self._comm_ends[members] = _capture.open_group(
                f"jax {members}", name, member, len(members), world_ranks, None, None, "", "xla"
            )
        return self._comm_ends[members]


def _short_list(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers if len(numbers) <= 4 else (*numbers[:2], "...", numbers[-1])))


def _side(shapes: Sequence[Shape], blocks: int, stacked: bool = False) -> Side:
    """XLA combines collectives. Their arrays are shown as one flat array, or stacked if there is one for each peer."""
    dtype, lengths = shapes[0]
    if len(shapes) > 1:
        lengths = (len(shapes), *lengths) if stacked else (sum(math.prod(each.lengths) for each in shapes),)
    return Side(dtype, math.prod(lengths) // blocks, array=Array(lengths, (), dtype, False, ("host", -1)))


def _describe(operation: Operation, devices: int) -> Description:
    op = _OPS[operation.opcode]
    return Description(
        op,
        "xla",
        send=_side(operation.operands, devices if op in ("reduce_scatter_block", "alltoall") else 1, op == "alltoall"),
        recv=_side(operation.results, devices if op in ("allgather", "alltoall") else 1, op == "alltoall"),
        reduce_op=operation.reduce_op,
        only_enqueued=True,
    )


def _describe_permutation(
    operation: Operation, pairs: list[list[int]], own: int, members: Sequence[int]
) -> Description:
    whole = _side(operation.operands, 1)

    def side(peers: Counter[int]) -> Side:
        return whole._replace(per_peer=None, counts=[peers[each] * (whole.per_peer or 0) for each in members])

    targets = Counter(target for source, target in pairs if source == own)
    sources = Counter(source for source, target in pairs if target == own)
    return Description("alltoallv", "xla", send=side(targets), recv=side(sources), only_enqueued=True)


def _calls_for(operation: Operation, owners: Sequence[int], own: int) -> Iterator[tuple[tuple[int, ...], Description]]:
    """`owners` has the process of each of the program's devices."""
    groups = [[owners[device] for device in group] for group in operation.groups]
    if operation.opcode == "collective-permute":
        members = tuple(sorted({each for source, target in groups if source != target for each in (source, target)}))
        if own in members:
            yield members, _describe_permutation(operation, groups, own, members)
        return
    sizes = {tuple(sorted(set(group))): len(group) for group in groups or [list(owners)] if own in group}
    yield from ((members, _describe(operation, size)) for members, size in sizes.items() if len(members) > 1)


def frames_within(operation: Operation, outer: Sequence[Frame]) -> list[Frame]:
    """Those of the compiled function. The rest led to it when it was traced, and need not lead to this launch."""
    functions = {(file, function) for file, _, function in outer}
    frames = list(operation.frames)
    while frames and (frames[-1][0], frames[-1][2]) in functions:
        frames.pop()
    return frames


class Launches:
    def __init__(self, processes: Processes, collectives: list[Operation], owners: list[int], outer: list[Frame]):
        self._calls = [
            (processes.comm_end(members), description, frames_within(operation, outer))
            for operation in collectives
            for members, description in _calls_for(operation, owners, processes.index)
        ]
        self._prepared: dict[ScriptSite | None, list[Prepared | None]] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def enter(self, caller: FrameType | None) -> list[Call]:
        script_site = script_site_of(caller)
        prepared = self._prepared.get(script_site) or remember(self._prepared, script_site, self._prepare(caller))
        return [_capture.enter(each) for each in prepared]

    def _prepare(self, caller: FrameType | None) -> list[Prepared | None]:
        outer = sites_from(caller)
        return [
            _capture.prepare(comm_end, description, _capture.make_script_site(inner + outer))
            for comm_end, description, inner in self._calls
        ]
