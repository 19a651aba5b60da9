"""Groups of ranks, over MPI or over a PyTorch process group."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from . import _native
from ._errors import UnsupportedError

_mpi_world: Group | None = None


class Group:
    """The ranks that take part in a call, as one process sees them. That process need not be among them.

    world, new_group and as_group make one.
    """

    def __init__(self, handle: int | None, ranks: Sequence[int] | None = None, transport: Any = None) -> None:
        self.handle = handle
        self.transport = transport
        self._ranks = None if ranks is None else tuple(ranks)
        #: This process's rank in the group, or -1.
        self.rank: int = -1 if handle is None else _native.library().lockstep_group_own_rank(handle)
        if handle is not None:
            # At exit, MPI_Finalize frees what is left.
            weakref.finalize(self, _native.library().lockstep_group_free, handle).atexit = False

    @property
    def process_group(self) -> Any:
        """The PyTorch process group that carries the calls, or None."""
        return None if self.transport is None else self.transport.process_group

    @property
    def ranks(self) -> tuple[int, ...]:
        """The members' world ranks, by group rank. Empty where they are not known, as for MPI.COMM_NULL."""
        if self._ranks is None:
            library = _native.library()
            self._ranks = tuple(
                library.lockstep_group_world_ranks(self.handle)[: library.lockstep_group_size(self.handle)]
            )
        return self._ranks

    @property
    def size(self) -> int:
        return len(self.ranks)

    @property
    def is_member(self) -> bool:
        return self.rank >= 0

    def contains(self, world_rank: int | None = None) -> bool:
        """Whether the group holds a world rank, by default this process's."""
        return self.is_member if world_rank is None else world_rank in self.ranks

    def __contains__(self, world_rank: int) -> bool:
        return world_rank in self.ranks

    def __repr__(self) -> str:
        return f"Group(ranks={list(self.ranks)}, rank={self.rank})"


def _made_by(function: Any, *arguments: Any) -> int | None:
    handle = ctypes.c_void_p()
    _native.check(function(*arguments, handle))
    return handle.value


def torch_group(process_group: Any, ranks: Sequence[int] | None = None) -> Group:
    """`ranks` gives the members in another order than PyTorch's."""
    from ._torch_transport import TorchTransport

    transport = TorchTransport(process_group, ranks)
    members = (ctypes.c_int * len(transport.ranks))(*transport.ranks)
    handle = _made_by(_native.library().lockstep_group_over, transport.functions, transport.rank, members, len(members))
    return Group(handle, transport.ranks, transport)


def _stop_mpi(starter: int) -> None:
    # After an uncaught exception the other ranks may never finalise. Exiting without it makes the launcher end them.
    if os.getpid() == starter and getattr(sys, "last_value", None) is None:
        _native.library().lockstep_mpi_stop()


def _start_mpi() -> Group:
    started = ctypes.c_int()
    _native.check(_native.library().lockstep_mpi_start(started))
    if started.value:
        atexit.register(_stop_mpi, os.getpid())
    return Group(_made_by(_native.library().lockstep_group_world))


def _torch_world() -> Any:
    distributed = sys.modules.get("torch.distributed")
    initialised = distributed is not None and distributed.is_available() and distributed.is_initialized()
    return distributed.group.WORLD if distributed is not None and initialised else None


def world() -> Group:
    """MPI's world, or PyTorch's when only that is initialised. With neither, it starts MPI."""
    global _mpi_world
    if _mpi_world is None and (_torch_world() is None or _native.library().lockstep_mpi_is_running()):
        _mpi_world = _start_mpi()
    # Under torchrun, importing mpi4py gives each process an MPI world of its own, which is not the job.
    if _mpi_world is not None and (_mpi_world.size > 1 or _torch_world() is None):
        return _mpi_world
    return torch_group(_torch_world())


def as_group(group: Any) -> Group:
    """The Group for an mpi4py communicator, a PyTorch process group, or None for the world."""
    if group is None:
        return world()
    if isinstance(group, Group):
        return group
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and isinstance(group, mpi.Comm):
        return Group(_made_by(_native.library().lockstep_group_of_handle, mpi._handleof(group)))
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available():
        if isinstance(group, distributed.ProcessGroup):
            return torch_group(group)
        if group is distributed.GroupMember.NON_GROUP_MEMBER:
            return Group(None, ())
    raise UnsupportedError(
        f"group must be a Group, an mpi4py communicator or a PyTorch process group, not {type(group).__name__}"
    )
