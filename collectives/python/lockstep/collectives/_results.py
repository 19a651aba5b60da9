"""Makes new arrays for results, of the library that the input came from."""

from __future__ import annotations

import ctypes
import importlib
import math
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import make_tensor

_STRUCT_CODES = {"bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
_STRUCT_CODES.update({"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"})


class DeviceArray:
    """GPU memory for a program with neither CuPy nor PyTorch. Other libraries wrap it through its interface."""

    def __init__(self, address: int, dtype: str, shape: Sequence[int], base: Any = None) -> None:
        self.address = address
        self.dtype = dtype
        self.shape = tuple(shape)
        self.itemsize = _native.DTYPES[dtype][1] // 8
        self.base = base

    @classmethod
    def allocate(cls, dtype: str, shape: Sequence[int], gpu: int) -> DeviceArray:
        managed = ctypes.POINTER(_native.ManagedTensor)()
        _native.check(_native.library().lockstep_tensor_allocate(make_tensor(None, dtype, shape, None, gpu), managed))
        allocated = cls(managed.contents.tensor.data, dtype, shape)
        weakref.finalize(allocated, managed.contents.deleter, managed).atexit = False
        return allocated

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        kind = "V" if self.dtype == "bfloat16" else self.dtype[0]
        return {"version": 3, "data": (self.address, False), "shape": self.shape, "typestr": f"<{kind}{self.itemsize}"}

    def __getitem__(self, rows: slice) -> DeviceArray:
        first, end, step = rows.indices(self.shape[0])
        if step != 1:
            raise TypeError("a DeviceArray can only be cut into adjacent rows")
        address = self.address + first * math.prod(self.shape[1:]) * self.itemsize
        return DeviceArray(address, self.dtype, (max(end - first, 0), *self.shape[1:]), base=self)


def _optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _torch_array(dtype: str, shape: Sequence[int], gpu: int | None) -> Any:
    import torch

    return torch.empty(tuple(shape), dtype=getattr(torch, dtype), device="cpu" if gpu is None else f"cuda:{gpu}")


def _gpu_array(dtype: str, shape: Sequence[int], gpu: int) -> Any:
    cupy = _optional_module("cupy")
    if cupy is not None and dtype != "bfloat16":
        with cupy.cuda.Device(gpu):
            return cupy.empty(shape, dtype)
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_available():
        return _torch_array(dtype, shape, gpu)
    return DeviceArray.allocate(dtype, shape, gpu)


def _host_array(dtype: str, shape: Sequence[int]) -> Any:
    if dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
        return _torch_array(dtype, shape, None)
    numpy = _optional_module("numpy")
    if numpy is not None:
        return numpy.empty(shape, dtype)
    if dtype not in _STRUCT_CODES:
        raise TypeError(f"a new {dtype} array needs NumPy; install it or pass out=")
    memory: Any = memoryview(bytearray(math.prod(shape) * _native.DTYPES[dtype][1] // 8))
    # A memoryview cannot be cast to a shape with a zero in it.
    return memory.cast(_STRUCT_CODES[dtype], shape) if len(memory) else memory.cast(_STRUCT_CODES[dtype])


def new_array(library: str, wanted: _native.Tensor) -> Any:
    """An array in C order with the dtype, shape and device of `wanted`."""
    dtype, shape = wanted.dtype_name, wanted.shape[: wanted.ndim]
    gpu = wanted.device.ordinal if wanted.device.kind in (_native.CUDA, _native.CUDA_MANAGED) else None
    if library == "torch":
        return _torch_array(dtype, shape, gpu)
    return _host_array(dtype, shape) if gpu is None else _gpu_array(dtype, shape, gpu)
