"""Describes any array as a DLTensor, without copying it."""

from __future__ import annotations

import array
import ctypes
import operator
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int64, c_ssize_t, c_void_p, py_object
from typing import Any

from . import _native

_DLPACK_READ_ONLY_OR_COPIED = 0b11
_LEGACY_STREAM = 1
# Their tensors must not change, which not all of their interfaces can say.
_IMMUTABLE_LIBRARIES = ("tensorflow", "jax", "jaxlib")
_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_BUFFER_KINDS = {"?": "b", "Z": "c", **dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQNc", "u")}
_BUFFER_KINDS.update(dict.fromkeys("efd", "f"))
_FOREIGN_BYTE_ORDERS = ">!" if sys.byteorder == "little" else "<"


class _PyBuffer(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("rest", c_ssize_t * 15))


# Prototypes of our own, since those of ctypes.pythonapi are shared with every other module.
_get_buffer = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p, c_int)(("PyObject_GetBuffer", ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, c_void_p)(("PyBuffer_Release", ctypes.pythonapi))
_capsule_is = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_STRIDED_READ_ONLY_BUFFER = 0x1C


class Array:
    """The user's object with its description. `keep` is whatever else the memory depends on."""

    __slots__ = ("keep", "owner", "read_only", "stand_in", "stream", "tensor")

    def __init__(self, owner: Any, tensor: _native.Tensor, read_only: bool = False, keep: Any = None) -> None:
        self.owner = owner
        self.tensor = tensor
        self.read_only = read_only
        self.keep = keep
        self.stream: int | None = None
        # A copy that the library works on, where DLPack cannot describe the original.
        self.stand_in: Any = None

    def write_back(self) -> None:
        if self.stand_in is None:
            return
        if is_torch(self.owner):
            self.owner.detach().copy_(self.stand_in)
        else:
            sys.modules["numpy"].asarray(self.owner)[...] = self.stand_in


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def library_of(value: Any) -> str:
    return "torch" if is_torch(value) else str(type(value).__module__).partition(".")[0]


def data_type(name: str) -> _native.DataType:
    if name not in _native.DTYPES:
        raise TypeError(f"the dtype {name} is not supported")
    return _native.DataType(*_native.DTYPES[name], 1)


def make_tensor(
    address: int | None, dtype: str, shape: Sequence[int], strides: Sequence[int] | None, gpu: int | None = None
) -> _native.Tensor:
    numbers = c_int64 * len(shape)
    device = (_native.CPU, 0) if gpu is None else (_native.CUDA, gpu)
    steps = numbers(*strides) if strides else None
    return _native.Tensor(address, device, len(shape), data_type(dtype), numbers(*shape), steps)


def _dtype_name(kind: str, itemsize: int) -> str:
    return "bool" if kind == "b" else f"{_KINDS[kind]}{8 * itemsize}"


def _element_strides(byte_strides: Sequence[int] | None, itemsize: int) -> list[int] | None:
    if byte_strides is None:
        return None
    if any(stride % itemsize for stride in byte_strides):
        raise TypeError("the array's strides are not whole elements")
    return [stride // itemsize for stride in byte_strides]


def _through_copy(owner: Any, copy: Any, read_only: bool) -> Array:
    described = describe(copy)
    described.owner, described.read_only, described.stand_in = owner, read_only, copy
    return described


def _from_torch(value: Any) -> Array:
    torch = sys.modules["torch"]
    if value.layout != torch.strided or value.device.type not in ("cpu", "cuda"):
        raise TypeError(f"a {value.layout} tensor on {value.device} is not supported")
    if value.is_conj() or value.is_neg():
        described = _through_copy(value, value.detach().resolve_conj().resolve_neg(), False)
    else:
        dtype = str(value.dtype).removeprefix("torch.")
        gpu = value.device.index if value.is_cuda else None
        described = Array(value, make_tensor(value.data_ptr(), dtype, value.shape, value.stride(), gpu))
    if value.is_cuda:
        described.stream = torch.cuda.current_stream(value.device).cuda_stream
    return described


def _from_interface(value: Any, interface: dict[str, Any], on_gpu: bool) -> Array:
    typestr = interface["typestr"]
    kind, itemsize = typestr[1], int("".join(filter(str.isdigit, typestr)) or 0)
    name = _dtype_name(kind, itemsize) if kind in _KINDS else str(getattr(value, "dtype", typestr))
    data_type(name)
    if interface.get("mask") is not None:
        raise TypeError("a masked array is not supported")
    address, read_only = interface["data"]
    byte_strides = interface.get("strides")
    if typestr[0] in _FOREIGN_BYTE_ORDERS or any(stride % itemsize for stride in byte_strides or ()):
        if on_gpu or "numpy" not in sys.modules:
            raise TypeError("the array's byte order or strides are not supported")
        return _through_copy(value, sys.modules["numpy"].array(value, dtype=name, order="C"), read_only)
    strides = _element_strides(byte_strides, itemsize)
    tensor = make_tensor(address, name, interface["shape"], strides, _native.gpu_of(address) if on_gpu else None)
    described = Array(value, tensor, read_only, keep=interface)
    described.stream = interface.get("stream")
    return described


def _from_buffer(value: Any, view: memoryview) -> Array:
    code = view.format.lstrip("@=<>!")
    foreign = view.itemsize > 1 and view.format[0] in _FOREIGN_BYTE_ORDERS
    if foreign or view.suboffsets or code[:1] not in _BUFFER_KINDS or len(code.removeprefix("Z")) != 1:
        raise TypeError(f"the buffer format {view.format!r} is not supported")
    buffer = _PyBuffer()
    _get_buffer(view, ctypes.byref(buffer), _STRIDED_READ_ONLY_BUFFER)
    address = buffer.address
    _release_buffer(ctypes.byref(buffer))
    dtype = _dtype_name(_BUFFER_KINDS[code[0]], view.itemsize)
    tensor = make_tensor(address, dtype, view.shape or (), _element_strides(view.strides, view.itemsize))
    return Array(value, tensor, view.readonly, keep=view)


def _from_capsule(value: Any, capsule: Any, versioned: bool = False) -> Array:
    """The capsule is never consumed, so it frees the description when it goes. The description must keep it alive."""
    if versioned:
        managed = _native.VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        tensor, read_only = managed.tensor, bool(managed.flags & _DLPACK_READ_ONLY_OR_COPIED)
    else:
        tensor, read_only = _native.Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), False
    tensor.capsule = capsule
    return Array(value, tensor, read_only)


def _from_dlpack(value: Any, stream: int | None) -> Array:
    on_gpu = value.__dlpack_device__()[0] in (_native.CUDA, _native.CUDA_MANAGED)
    keywords = {"stream": stream or _LEGACY_STREAM} if on_gpu else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **keywords)
    except TypeError:
        capsule = value.__dlpack__(**keywords)
    return _from_capsule(value, capsule, bool(_capsule_is(capsule, b"dltensor_versioned")))


def _from_conversion(value: Any) -> Array:
    """Numbers, lists and objects with __array__ become a NumPy array, which is a copy as far as we know."""
    if hasattr(value, "__array__") or isinstance(value, (int, float, complex, list, tuple, range)):
        import numpy

        converted = numpy.asarray(value)
        return _through_copy(value, converted, read_only=True)
    raise TypeError(f"a {type(value).__name__} is not an array")


def _from_any_protocol(value: Any, stream: int | None) -> Array:
    interface = getattr(value, "__array_interface__", None)
    if interface is not None and isinstance(interface.get("data"), tuple):
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(value, numpy.generic):
            return _from_conversion(value)
        return _from_interface(value, interface, on_gpu=False)
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is not None:
        return _from_interface(value, interface, on_gpu=True)
    try:
        view = memoryview(value)
    except (TypeError, ValueError, BufferError):
        return _from_dlpack(value, stream) if hasattr(value, "__dlpack__") else _from_conversion(value)
    return _from_buffer(value, view)


def describe(value: Any, stream: int | None = None) -> Array:
    numpy = sys.modules.get("numpy")
    if numpy is not None and type(value) is numpy.ndarray and value.flags.writeable:
        # Several times faster than the array interface, where NumPy offers it.
        try:
            return _from_capsule(value, value.__dlpack__())
        except (AttributeError, BufferError, TypeError):
            pass
    if is_torch(value):
        return _from_torch(value)
    described = _from_any_protocol(value, stream)
    if library_of(value) in _IMMUTABLE_LIBRARIES:
        described.read_only = True
    return described


def describe_indices(indices: Any, stream: int | None) -> Array:
    """Like describe, but plain collections of integers need no NumPy."""
    if not isinstance(indices, (list, tuple, range, set, frozenset)):
        return describe(indices, stream)
    if any(isinstance(index, bool) for index in indices):
        raise TypeError("the indices must be integers, not bool")
    try:
        return describe(array.array("q", map(operator.index, indices)))
    except OverflowError:
        raise IndexError(f"index {max(indices, key=abs)} is out of range") from None
