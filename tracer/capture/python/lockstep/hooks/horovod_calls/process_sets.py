"""Horovod's process sets as comm ends of the recorder.

Horovod pairs tensors by name, in whatever order they come. So each name has a comm of its own, and only the calls
without a name share their set's. A rank in `join` stands in for any number of calls, so the global set's comms begin
afresh after each join. They have the comm of that join as their parent, which tells the checks whom to excuse.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lockstep import _capture

if TYPE_CHECKING:
    from lockstep._capture import CommEnd

GLOBAL_SET = 0
# Each name keeps its count of calls for as long as the job runs.
_MOST_NAMES = 100_000


class ProcessSet:
    def __init__(self, identity: str, name: str, ranks: Sequence[int], rank: int, world_ranks: Sequence[int]) -> None:
        self.ranks = list(ranks)  # Horovod's
        self.member = self.ranks.index(rank) if rank in ranks else None
        self._identity = identity
        self._name = name
        self._world_ranks = [world_ranks[each] for each in ranks] if world_ranks else []
        self._joins = 0
        self._comm_ends: dict[str, CommEnd] = {}

    def comm_end(self, tensor_name: str = "") -> CommEnd | None:
        """None from outside the set, and for a name too many."""
        return self._comm_ends.get(tensor_name) or self._open(tensor_name)

    def note_join(self) -> None:
        self._joins += 1
        self._comm_ends.clear()

    def _open(self, tensor_name: str) -> CommEnd | None:
        if self.member is None:
            return None
        if len(self._comm_ends) >= _MOST_NAMES:
            _capture.gap(
                "untraced",
                f"Only the first {_MOST_NAMES:,} names of Horovod's tensors are recorded. Keep the step out of names.",
            )
            return None
        parent_name = "join" if self._name == "global_process_set" else ""
        comm_end = self._comm_ends[tensor_name] = _capture.open_group(
            f"{self._identity} {self._joins} {tensor_name}",
            f"{self._name}/{tensor_name}" if tensor_name else self._name,
            self.member,
            len(self.ranks),
            self._world_ranks,
            None if tensor_name == parent_name else self.comm_end(parent_name),
            None,
            "",
            "horovod",
        )
        return comm_end


class _Job:
    """From one `init` to its `shutdown`."""

    def __init__(self, basics: Any, generation: int, world_ranks: Sequence[int]) -> None:
        self.basics = basics
        self.generation = generation
        self.world_ranks = world_ranks  # by Horovod's rank; empty if they are not known
        self.by_id: dict[int, ProcessSet] = {}
        self._by_ranks: dict[tuple[int, ...], ProcessSet] = {}

    def read_sets(self) -> None:
        """An id is used again once its set is removed, so a set is known by its ranks."""
        by_id = {}
        for number, ranks in self.basics._get_process_set_ids_and_ranks().items():
            if tuple(ranks) not in self._by_ranks:
                identity = f"horovod {self.generation} {list(self.world_ranks)} {ranks}"
                name = "global_process_set" if number == GLOBAL_SET else f"process_set_{number}"
                self._by_ranks[tuple(ranks)] = ProcessSet(identity, name, ranks, self.basics.rank(), self.world_ranks)
            by_id[number] = self._by_ranks[tuple(ranks)]
        self.by_id = by_id


_job: _Job | None = None


def _world_ranks(basics: Any, comm: Any) -> list[int]:
    """`comm` is what `init` was given: nothing, a list of ranks or a communicator of mpi4py."""
    if hasattr(comm, "Get_group"):
        mpi = sys.modules["mpi4py.MPI"]
        ranks = list(mpi.Group.Translate_ranks(comm.Get_group(), range(basics.size()), mpi.COMM_WORLD.Get_group()))
    else:
        ranks = list(comm or range(basics.size()))
    return ranks if ranks[basics.rank()] == _capture.world_rank() else []


def start(basics: Any, comm: Any) -> None:
    global _job
    _job = _Job(basics, _job.generation + 1 if _job else 0, _world_ranks(basics, comm))
    _job.read_sets()


def with_id(number: Any) -> ProcessSet | None:
    """None where nothing is recorded, and for a set that Horovod does not know."""
    if _job is None:
        return None
    if number not in _job.by_id and _job.basics.is_initialized():
        _job.read_sets()
    return _job.by_id.get(number)


def watch_changes(basics: Any) -> None:
    remove = basics._remove_process_set_impl

    @functools.wraps(remove)
    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            return remove(*args, **kwargs)
        finally:
            if _job is not None:
                _job.by_id = {}

    basics._remove_process_set_impl = hook
