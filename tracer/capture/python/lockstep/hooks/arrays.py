"""Describes the arrays that mpi4py takes: NumPy's, PyTorch's, and whatever has a buffer, DLPack or
`__cuda_array_interface__`."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Optional

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import UNKNOWN_DEVICE, Array, Device, strides_unless_c_order
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import ArrayHandle

# An array's description, and the same as the recorder keeps it.
Known = tuple[Array, "ArrayHandle"]
Reader = Callable[[Any], Optional[Known]]

_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_FORMAT_KINDS = {"?": "b", "Zf": "c", "Zd": "c", "Zg": "c"}
for _letters, _kind in (("bhilqn", "i"), ("BHILQN", "u"), ("efdg", "f")):
    _FORMAT_KINDS.update(dict.fromkeys(_letters, _kind))

# From dlpack.h: DLDataTypeCode and DLDeviceType.
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_NAMES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
_DLPACK_MEMORY = {2: "cuda", 3: "pinned", 10: "cuda", 11: "pinned", 13: "managed"}
# A DLTensor: data, device type and id, ndim, dtype code, bits and lanes, shape, strides.
_DL_TENSOR = struct.Struct("PiiiBBHPP")
_DL_VERSIONED_HEADER = struct.Struct("IIPPQ")

_known: dict[Any, Known] = {}
_readers: dict[type, Reader] = {}


def _dtype_name(kind: str, item_bytes: int) -> str:
    if kind == "V":
        return "struct"
    return "bool" if kind == "b" else f"{_KINDS.get(kind, 'unknown')}{8 * item_bytes}"


def _in_elements(byte_strides: Sequence[int] | None, item_bytes: int) -> tuple[int, ...]:
    return tuple(stride // max(item_bytes, 1) for stride in byte_strides or ())


def _describe(shape: Sequence[int], strides: Sequence[int], dtype: str, device: Device = UNKNOWN_DEVICE) -> Known:
    # MPI follows the count and datatype, never the strides.
    array = Array(tuple(shape), strides_unless_c_order(shape, strides), dtype, raw_memory=True, device=device)
    return _known.get(array) or remember(_known, array, (array, _capture.make_array(array)))


def _read_numpy(array: Any) -> Known:
    key = (array.shape, array.strides, array.dtype)
    known = _known.get(key)
    if known is None:
        dtype = _dtype_name(array.dtype.kind, array.itemsize)
        known = _describe(array.shape, _in_elements(array.strides, array.itemsize), dtype)
        remember(_known, key, known)
    return known


def torch_dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def torch_layout(tensor: Any) -> tuple[Any, ...]:
    """What `read_torch_layout` needs, as it is now."""
    return tensor.shape, tensor.stride(), tensor.dtype


def read_torch_layout(layout: tuple[Any, ...]) -> Known:
    known = _known.get(layout)
    if known is None:
        shape, strides, dtype = layout
        known = remember(_known, layout, _describe(shape, strides, torch_dtype_name(dtype)))
    return known


def _read_torch(tensor: Any) -> Known:
    layout = (tensor.shape, tensor.stride(), tensor.dtype)
    return _known.get(layout) or read_torch_layout(layout)


def _read_buffer(owner: Any) -> Known | None:
    with memoryview(owner) as view:
        kind = _FORMAT_KINDS.get(view.format.lstrip("@=<>!"))
        shape = view.shape or ()
        # Plain bytes have no shape of their own: a datatype gives them their meaning.
        if kind is None or (view.format == "B" and view.ndim == 1):
            return None
        return _describe(shape, _in_elements(view.strides, view.itemsize), _dtype_name(kind, view.itemsize))


def _read_cuda_array(array: Any) -> Known:
    interface = array.__cuda_array_interface__
    kind, item_bytes = interface["typestr"][1], int(interface["typestr"][2:])
    device = _capture.device_of(interface["data"][0])
    if device[0] in ("host", "unknown"):
        # The driver does not know the address, as with an empty array or on ROCm.
        device = ("cuda", getattr(getattr(array, "device", None), "id", 0))
    strides = _in_elements(interface.get("strides"), item_bytes)
    return _describe(interface["shape"], strides, _dtype_name(kind, item_bytes), device)


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _int64s_at(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, 8 * count)) if address else ()


def _read_dlpack(array: Any) -> Known:
    device_type, ordinal = array.__dlpack_device__()
    memory = _DLPACK_MEMORY.get(device_type)
    # Stream -1 asks the producer not to synchronise. An unconsumed capsule frees its tensor by itself.
    stream = {"stream": -1} if memory in ("cuda", "managed") else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        capsule = array.__dlpack__(**stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name) + (_DL_VERSIONED_HEADER.size if name == b"dltensor_versioned" else 0)
    *_, ndim, code, bits, _, shape, strides = _DL_TENSOR.unpack(ctypes.string_at(address, _DL_TENSOR.size))
    dtype = _DLPACK_NAMES.get(code) or f"{_DLPACK_KINDS.get(code, 'unknown')}{bits}"
    device = UNKNOWN_DEVICE if memory is None else (memory, -1 if memory == "pinned" else ordinal)
    return _describe(_int64s_at(shape, ndim), _int64s_at(strides, ndim), dtype, device)


def _read_other(array: Any) -> Known | None:
    """An error here means that the array does not offer that protocol; mpi4py then says what is wrong with it."""
    for reader in (_read_buffer, _read_cuda_array, _read_dlpack):
        try:
            return reader(array)
        except Exception:
            continue
    return None


def _read_first(message: Sequence[Any]) -> Known | None:
    return read_message(message[0]) if message else None


def _read_nothing(_array: Any) -> None:
    return None


def _reader_for(cls: type) -> Reader:
    for module, name, reader in (("numpy", "ndarray", _read_numpy), ("torch", "Tensor", _read_torch)):
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return reader
    if issubclass(cls, (list, tuple)):
        return _read_first
    return _read_nothing if issubclass(cls, (int, bytes, bytearray, type(None))) else _read_other


def set_reader(cls: type, reader: Reader) -> None:
    _readers[cls] = reader


def read_message(message: Any) -> Known | None:
    """A message is an array, or a list of one with its counts and datatype. None for what has no shape."""
    try:
        return (_readers.get(type(message)) or _readers.setdefault(type(message), _reader_for(type(message))))(message)
    except Exception as error:
        report_once("detail", f"Arrays of type {type(message).__name__} are recorded without shapes", error)
        return None
