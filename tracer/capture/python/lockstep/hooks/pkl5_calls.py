"""mpi4py.util.pkl5 makes these collectives out of point-to-point calls, so the MPI hooks alone would miss them."""

from __future__ import annotations

import functools
from types import ModuleType

from lockstep.hooks.mpi4py_calls import as_one_call


def install(pkl5: ModuleType) -> None:
    for name in ("gather", "scatter", "allgather", "alltoall"):
        method = vars(pkl5.Comm).get(name)
        if method is not None:
            setattr(pkl5.Comm, name, functools.update_wrapper(as_one_call(method, name), method))
