"""Kernels on the dispatcher's BackendSelect key, which every c10d call passes just before its backend."""

from __future__ import annotations

import sys
from typing import Any

from lockstep import _capture
from lockstep.hooks.torch_distributed import native_kernels, python_kernels
from lockstep.hooks.torch_distributed.operations import FUNCTIONAL_POINT_TO_POINT, OPERATORS, POINT_TO_POINT

# Kernels stay registered for as long as their library lives.
_libraries: list[Any] = []


def _operators_in(torch: Any, namespace: str) -> dict[str, Any]:
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    packets = getattr(torch.ops, namespace)
    return {name: getattr(packets, name).default for each, _, name in names if each == namespace and "." not in name}


def _library(torch: Any, namespace: str) -> Any:
    _libraries.append(torch.library.Library(namespace, "IMPL", "BackendSelect"))
    return _libraries[-1]


def _watch_symmetric_memory(torch: Any, kernels: Any) -> None:
    """Its operators pass no process group, and programs also run kernels of their own on it."""
    gap = "Collectives on PyTorch's symmetric memory (symm_mem) are not recorded."
    library = _library(torch, "symm_mem")
    for name, overload in _operators_in(torch, "symm_mem").items():
        if any(argument.name == "group_name" for argument in overload._schema.arguments):
            kernels.add_gap(library, name, overload, gap)
    memory_class = getattr(torch._C._distributed_c10d, "_SymmetricMemory", None)
    if memory_class is not None:
        hook = _capture.preceded_by(lambda *_, **__: _capture.gap("untraced", gap), memory_class.rendezvous)
        memory_class.rendezvous = staticmethod(hook)


def register() -> None:
    torch = sys.modules["torch"]
    overloads = _operators_in(torch, "c10d")
    if "allreduce_" not in overloads:
        raise LookupError("its collectives do not pass through the dispatcher")
    settings = _capture.settings()
    needs_python = settings["guard"] or settings["payload"]
    kernels = python_kernels if needs_python or not native_kernels.start() else native_kernels

    library = _library(torch, "c10d")
    for name, overload in overloads.items():
        if name in OPERATORS:
            kernels.add_collective(library, name, overload, OPERATORS[name])
        # In a rerun, only the messages that the hooks have missed get this far.
        elif (settings["fed"] or name not in POINT_TO_POINT) and "ProcessGroup" in str(overload._schema):
            gap = f"Calls of {overload} are not recorded, because Lockstep does not know it."
            kernels.add_gap(library, name, overload, gap)
    library = _library(torch, "_c10d_functional")
    for name, overload in _operators_in(torch, "_c10d_functional").items():
        if name == "wait_tensor":
            kernels.add_wait_tensor(library, name, overload)
        elif name in FUNCTIONAL_POINT_TO_POINT:
            kernels.add_gap(library, name, overload, "PyTorch's functional sends and receives are not recorded.")
    _watch_symmetric_memory(torch, kernels)


def unregister() -> None:
    _libraries.clear()
