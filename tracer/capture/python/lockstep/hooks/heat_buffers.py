"""Heat hands mpi4py bare memory. These hooks note which tensor each piece of memory was made from."""

from __future__ import annotations

import functools
from collections import deque
from types import ModuleType
from typing import Any

from lockstep.hooks import arrays

# A call takes two pieces, right after they are made; the rest is room for other threads.
_recent: deque[tuple[Any, tuple[Any, ...]]] = deque(maxlen=16)


def _read_memory(memory: Any) -> arrays.Known | None:
    for made, layout in tuple(_recent):
        if made is memory:
            return arrays.read_torch_layout(layout)
    return None


def _note_tensors(cls: type, name: str) -> None:
    convert = vars(cls)[name].__func__

    @functools.wraps(convert)
    def noting(owner: type, obj: Any, *args: Any, **kwargs: Any) -> Any:
        result = convert(owner, obj, *args, **kwargs)
        if hasattr(obj, "stride"):
            _recent.appendleft((result[0] if isinstance(result, list) else result, arrays.torch_layout(obj)))
        return result

    setattr(cls, name, classmethod(noting))


def install(communication: ModuleType) -> None:
    # as_buffer calls as_mpi_memory, but may give the tensor another axis for the while.
    for name in ("as_mpi_memory", "as_buffer"):
        _note_tensors(communication.MPICommunication, name)
    mpi = communication.MPI
    arrays.set_reader(getattr(mpi, "buffer", None) or mpi.memory, _read_memory)
