"""Records Horovod's calls where a program hands its tensors over.

Horovod's own thread talks to its peers every millisecond, and fuses tensors as they happen to arrive. Its MPI calls say
nothing about the program and would hide a hang, so they are left out.
"""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from lockstep import _capture
from lockstep.hooks.horovod_calls import process_sets, tensorflow_ops, torch_ops
from lockstep.hooks.trouble import note_unused_options, report_once, require_version

_FRAMEWORKS = {"horovod.torch.mpi_ops": torch_ops, "horovod.tensorflow.mpi_ops": tensorflow_ops}


def _hook_init(basics: Any) -> None:
    init = basics.init

    @functools.wraps(init)
    def hook(*args: Any, **kwargs: Any) -> None:
        if basics.is_initialized():
            init(*args, **kwargs)
            return
        _capture.begin_library_start()
        try:
            init(*args, **kwargs)
        finally:
            _capture.end_library_start()
        try:
            _start(basics, args[0] if args else kwargs.get("comm"))
        except Exception as error:
            report_once("untraced", "Horovod's calls are not recorded", error)

    basics.init = hook


def _start(basics: Any, comm: Any) -> None:
    if not basics.is_initialized():
        return  # `comm` leaves this rank out
    # Under mpirun, the process has its rank from MPI.
    if _capture.world_rank() < 0:
        _capture.fold_if_unsupervised()
    _capture.join(basics.rank(), basics.size(), f"Horovod {sys.modules['horovod'].__version__}")
    if os.environ.get("HOROVOD_ELASTIC") == "1":
        _capture.gap("untraced", "Elastic Horovod is not recorded, because its ranks change as the job runs.")
        return
    process_sets.start(basics, comm)
    note_unused_options("Horovod")


def install(mpi_ops: ModuleType) -> None:
    require_version("horovod")
    if mpi_ops.__name__ not in _FRAMEWORKS:
        raise NotImplementedError(f"{mpi_ops.__name__} is not supported")
    _FRAMEWORKS[mpi_ops.__name__].install(mpi_ops)
    process_sets.watch_changes(mpi_ops._basics)
    _hook_init(mpi_ops._basics)
