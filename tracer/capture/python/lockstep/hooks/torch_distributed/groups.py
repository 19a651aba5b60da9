"""PyTorch's process groups as comm ends of the recorder."""

from __future__ import annotations

import atexit
import multiprocessing.util
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Description
from lockstep.hooks.rerun import launch
from lockstep.hooks.script_sites import current_script_site
from lockstep.hooks.torch_distributed import completion
from lockstep.hooks.torch_distributed.group_order import note_group
from lockstep.hooks.torch_distributed.guard import Guard
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import CommEnd, Prepared, ScriptSite

# The MPI hooks record the first, and the others never leave the process.
_UNRECORDED_BACKENDS = ("mpi", "fake", "threaded")

# As DeviceType in extension/torch/operands.hpp.
DEVICE_TYPES = ("cpu", "cuda", "meta", "other")

_guarding = _capture.settings()["guard"]


class Group:
    def __init__(self, comm_end: CommEnd, member: int, ranks: Sequence[int], backend: str, is_default: bool) -> None:
        self.comm_end = comm_end
        self.member = member
        self.ranks = list(ranks)  # in the default group
        self.size = len(ranks)
        self.backend = backend.lower()
        self.is_default = is_default
        self.world_ranks: list[int] = []  # in the trace, where they are known to be the same
        self.guard: Guard | None = None
        # Any other back end is taken to queue its calls, as NCCL does.
        on_gloo = [self.uses_gloo(device_type) for device_type in DEVICE_TYPES]
        self.calls = _capture.make_torch_group(comm_end, member, self.size, on_gloo)
        self.message_lines: dict[tuple[Any, ...], Any] = {}  # for messages.py
        self._prepared: dict[tuple[Description, ScriptSite | None], Prepared | None] = {}

    def prepare(self, call: Description, script_site: ScriptSite | None) -> Prepared | None:
        key = (call, script_site)
        return self._prepared.get(key) or remember(
            self._prepared, key, _capture.prepare(self.comm_end, call, script_site)
        )

    def uses_gloo(self, device_type: str) -> bool:
        """A backend is one name, a list such as "cpu:gloo,cuda:nccl", or "undefined" for each device's default."""
        if ":" in self.backend:
            return f"{device_type}:gloo" in self.backend
        return self.backend == "gloo" or (self.backend == "undefined" and device_type == "cpu")


class _World:
    """The default group, which a program may destroy and make again."""

    generation = 0
    identity = ""
    group: Group | None = None
    joined_as: tuple[int, int] | None = None  # None if MPI gave the process its rank


_c10d: Any = None
_world = _World()
# By id of the process group. Keeping one alive would keep its threads and connections too.
known: dict[int, Group | None] = {}


def use(c10d: Any) -> None:
    global _c10d
    _c10d = c10d


def _join(rank: int, size: int) -> None:
    if _capture.world_rank() < 0:
        _world.joined_as = (rank, size)
        _capture.fold_if_unsupervised()
    _capture.join(rank, size, f"PyTorch {sys.modules['torch'].__version__}")
    atexit.register(completion.finish)
    # A process that multiprocessing forked leaves without running atexit's functions.
    multiprocessing.util.Finalize(None, completion.finish, exitpriority=0)


def _port_of(store: Any) -> Any:
    """Tells apart default groups that run side by side in one MPI job."""
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return getattr(store, "port", None)


def _note_launch(rank: int, store: Any) -> None:
    try:
        if _capture.logs_answers():
            launch.note(rank, _port_of(store), _world.joined_as is None)
    except Exception as error:
        report_once("detail", "How the rank was launched is not recorded", error)


def open_group(
    name: str,
    member: int | None,
    size: int,
    ranks: Sequence[int],
    backend: str,
    store: Any,
    script_site: ScriptSite | None,
    description: str | None,
) -> Group | None:
    """`ranks` is empty for the default group. None if the group's calls are not to be recorded here."""
    if member is None or backend.lower() in _UNRECORDED_BACKENDS:
        return None
    is_default = not ranks
    if is_default:
        if _world.generation == 0:
            _join(member, size)
        _world.generation += 1
        _world.identity = f"torch {_world.generation} {size} {_port_of(store)}"
        _note_launch(member, store)
        ranks = range(size)
    parent = None if is_default else _world.group
    default_seat = (parent.member, parent.size) if parent else (member, size)
    world_ranks = list(ranks) if default_seat == _world.joined_as else []
    identity = f"{_world.identity} {name} {list(ranks)}"
    title = "default_pg" if is_default else f"pg_{name[:8]}"
    purpose = "" if description in (None, "undefined", title) else str(description)
    parent_comm_end = parent.comm_end if parent else None
    comm_end = _capture.open_group(
        identity, title, member, size, world_ranks, parent_comm_end, script_site, purpose, "torch"
    )
    group = Group(comm_end, member, ranks, backend, is_default)
    group.world_ranks = world_ranks
    if _guarding:
        group.guard = Guard(store, identity, title, member, group.ranks)
    if is_default:
        _world.group = group
    return group


def note_in_order(name: str, ranks: Sequence[int], script_site: ScriptSite | None) -> None:
    """For every group that the process helps to make, once it has been opened. `ranks` is as for `open_group`."""
    default = _world.group
    # A default group that is not recorded leaves an earlier one there.
    if default is not None and (not ranks or known.get(id(_c10d.GroupMember.WORLD)) is default):
        note_group(_world.identity, default.member, name, ranks, script_site)


def attach(process_group: Any, group: Group | None) -> None:
    if isinstance(process_group, _c10d.ProcessGroup) and id(process_group) not in known:
        known[id(process_group)] = group
        _capture.forget_group_addresses()
        weakref.finalize(process_group, _detach, id(process_group)).atexit = False


def _detach(process_group_id: int) -> None:
    known.pop(process_group_id, None)
    _capture.forget_group_addresses()


def _open_existing(process_group: Any) -> Group | None:
    if process_group not in _c10d._world.pg_map:
        _capture.gap("untraced", "Calls on a PyTorch group that torch.distributed did not make are not recorded.")
        return None
    is_default = process_group is _c10d.GroupMember.WORLD
    return open_group(
        str(_c10d._world.pg_names[process_group]),
        process_group.rank(),
        process_group.size(),
        [] if is_default else _c10d.get_process_group_ranks(process_group),
        str(_c10d.get_backend(process_group)),
        _c10d._get_default_store(),
        current_script_site(),
        getattr(process_group, "group_desc", None),
    )


def group_of(process_group: Any) -> Group | None:
    """Also takes a group that was made unseen: by a split, or before the hooks were imported."""
    if id(process_group) not in known:
        try:
            group = _open_existing(process_group)
        except Exception as error:
            report_once("untraced", "Calls on some PyTorch groups are not recorded", error)
            group = None
        attach(process_group, group)
    return known.get(id(process_group))
