"""Collectives that are right for arrays of any shape, stride, size and device.

They take NumPy, PyTorch and CuPy arrays, and anything else with a buffer, DLPack or an array interface. Every call
takes these keywords:

group        a Group, an mpi4py communicator or a PyTorch process group. The default is MPI's world, or PyTorch's when
             only that is initialised. A process outside the group does nothing and gets its input back.
agreement    True by default: ranks that disagree, or one rank's bad argument, raise the same Error on every rank
             before any array is written.
stream       the CUDA stream, by default the array library's current one.
chunk_bytes  the most to send in one message.
pipelining   whether a large all_reduce keeps the next chunk in flight: "across_nodes", "always" or "never".

`root` is always a world rank and `group_root` a rank within the group. With neither, the root is the first member.
"""

from ._errors import (
    ArgumentError,
    Error,
    IndexOutOfRangeError,
    MismatchError,
    OutOfMemoryError,
    TransportError,
    UnsupportedError,
)
from ._grid import Grid
from ._groups import Group, as_group, world
from ._operations import (
    agree,
    all_gather,
    all_reduce,
    all_reduce_indexed,
    all_reduce_ragged,
    all_to_all,
    broadcast,
    gather,
    new_group,
    reduce,
    reduce_scatter,
    scatter,
    shuffle,
)

__all__ = [
    "ArgumentError",
    "Error",
    "Grid",
    "Group",
    "IndexOutOfRangeError",
    "MismatchError",
    "OutOfMemoryError",
    "TransportError",
    "UnsupportedError",
    "agree",
    "all_gather",
    "all_reduce",
    "all_reduce_indexed",
    "all_reduce_ragged",
    "all_to_all",
    "as_group",
    "broadcast",
    "gather",
    "new_group",
    "reduce",
    "reduce_scatter",
    "scatter",
    "shuffle",
    "world",
]
