"""Importing this module starts recording mpi4py, Heat, torch.distributed, Horovod and JAX, as `lockstep run` does.

Every Python process of a job comes through here, so the hooks for a package are loaded only once that package is.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from types import ModuleType

import lockstep
from lockstep.hooks.imports import when_imported

# A module, the module here that hooks it, and what is lost without that.
_MPI_HOOKS = (
    ("mpi4py.MPI", "mpi4py_calls", "detail", "its calls are recorded without shapes or Python lines"),
    ("mpi4py.util.pkl5", "pkl5_calls", "untraced", "the collectives of pkl5 are not recorded"),
    ("heat.core.communication", "heat_buffers", "detail", "its calls are recorded without shapes"),
)
# The wrapper class, fully_shard, and fully_shard before PyTorch 2.6.
_FSDP_MODULES = (
    "fsdp._runtime_utils",
    "fsdp._fully_shard._fsdp_state",
    "fsdp._fully_shard._fsdp_param_group",
    "_composable.fsdp._fsdp_state",
    "_composable.fsdp._fsdp_param_group",
)
_ONLY_BENEATH = "only the MPI or NCCL calls beneath it are recorded"
_OTHER_HOOKS = (
    ("lockstep.collectives._native", "corrected_calls", "detail", "its calls are recorded without Python lines"),
    ("torch.distributed.distributed_c10d", "torch_distributed", "untraced", "torch.distributed is not recorded"),
    ("torch.optim.optimizer", "torch_model.steps", "detail", "the optimizer's steps are not recorded"),
    ("torch.nn.parallel.distributed", "torch_model.ddp", "detail", "DDP's calls are recorded without parameters"),
    *(
        (f"torch.distributed.{module}", "torch_model.fsdp", "detail", "FSDP's calls are recorded without modules")
        for module in _FSDP_MODULES
    ),
    *(
        (module, "torch_model.scaler", "detail", "GradScaler's overflows are taken for faults")
        for module in ("torch.amp.grad_scaler", "torch.distributed.fsdp.sharded_grad_scaler")
    ),
    ("torch._dynamo", "torch_compile", "detail", "torch.compile may compile the hooks, and leave out steps"),
    ("horovod.torch.mpi_ops", "horovod_calls", "untraced", _ONLY_BENEATH),
    ("horovod.tensorflow.mpi_ops", "horovod_calls", "untraced", _ONLY_BENEATH),
    ("horovod.mxnet.mpi_ops", "horovod_calls", "untraced", _ONLY_BENEATH),
    ("jax", "jax_calls", "untraced", "its collectives are not recorded"),
    ("mpi4jax", "jax_calls", "detail", "its calls are recorded without shapes or Python lines"),
    ("tensorflow.python.eager.context", "tensorflow_strategies", "detail", "its own collectives go unnoticed"),
    ("multiprocessing.process", "exceptions", "detail", "the exceptions that end its workers are not recorded"),
)


def _library_path() -> str:
    """Where liblockstep.so lies in a build folder, or else in an installation."""
    folder = os.path.dirname(os.path.dirname(os.path.realpath(lockstep.__file__)))
    in_build = os.path.join(folder, "../lib/liblockstep.so")
    return os.path.normpath(in_build if os.path.exists(in_build) else os.path.join(folder, "../../liblockstep.so"))


def _hook(name: str, hooks: str, gap_kind: str, loss: str) -> None:
    def install(module: ModuleType) -> None:
        try:
            import_module(f"{__name__}.{hooks}").install(module)
        except Exception as error:
            from lockstep.hooks.trouble import cannot_hook

            cannot_hook(name.partition(".")[0], error, gap_kind, loss)

    when_imported(name, install)


def _start() -> None:
    if lockstep._capture_error is not None:
        raise lockstep._capture_error
    from lockstep import _capture
    from lockstep.hooks.exceptions import watch_uncaught

    misses_mpi = False
    if not _capture.attach_loaded():
        _capture.load(_library_path())
        misses_mpi = "mpi4py.MPI" in sys.modules
    if misses_mpi:
        _capture.gap(
            "untraced",
            "MPI calls are not recorded, because mpi4py.MPI was loaded before the tracer. "
            "Import lockstep.hooks first, or use lockstep run.",
        )
    watch_uncaught()
    for row in _OTHER_HOOKS if misses_mpi else _MPI_HOOKS + _OTHER_HOOKS:
        _hook(*row)
    settings = _capture.settings()
    if settings["keeps_all"] or settings["fed"]:
        import_module(f"{__name__}.rerun").start()


try:
    _start()
except Exception as _error:
    print(f"lockstep: the Python hooks are off: {_error}", file=sys.stderr)
