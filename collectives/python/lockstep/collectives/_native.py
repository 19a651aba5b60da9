"""The C API of lockstep/collectives.h and lockstep/collectives/binding.h, through ctypes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS

CPU = 1
CUDA = 2
CUDA_HOST = 3
CUDA_MANAGED = 13
OPS = ("sum", "prod", "min", "max", "mean")
PIPELINING = ("across_nodes", "always", "never")

# NumPy's names, with DLPack's type code and bits.
DTYPES = {
    "bool": (6, 8),
    "bfloat16": (4, 16),
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
}
DTYPE_NAMES = {code: name for name, code in DTYPES.items()}


class Device(ctypes.Structure):
    _fields_ = (("kind", c_int), ("ordinal", c_int))


class DataType(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", Device),
        ("ndim", c_int),
        ("dtype", DataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    @property
    def dtype_name(self) -> str:
        return DTYPE_NAMES[self.dtype.code, self.dtype.bits]


class ManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", CFUNCTYPE(None, c_void_p)))


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


class Root(ctypes.Structure):
    _fields_ = (("rank", c_int), ("in_world", c_int))


class Options(ctypes.Structure):
    _fields_ = (("skip_agreement", c_int), ("pipelining", c_int), ("chunk_bytes", c_int64), ("stream", c_void_p))


Allocate = CFUNCTYPE(c_void_p, ctypes.py_object, POINTER(Tensor))


class Output(ctypes.Structure):
    _fields_ = (
        ("into", POINTER(Tensor)),
        ("allocate", Allocate),
        ("context", c_void_p),
        ("lengths", POINTER(c_int64)),
        ("result", c_void_p),
    )


class GridDescription(ctypes.Structure):
    _fields_ = (
        ("shape", c_int64 * 3),
        ("dtype", DataType),
        ("device", Device),
        ("overlap", c_int64),
        ("periodic", c_int),
    )


class Message(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_int64), ("peer", c_int), ("tag", c_int))


AllReduce = CFUNCTYPE(c_int, ctypes.py_object, POINTER(Tensor), c_int)
Broadcast = CFUNCTYPE(c_int, ctypes.py_object, c_void_p, c_int64, c_int)
AllGather = CFUNCTYPE(c_int, ctypes.py_object, c_void_p, POINTER(c_int64))
Exchange = CFUNCTYPE(c_int, ctypes.py_object, POINTER(Message), c_int, POINTER(Message), c_int)


class Transport(ctypes.Structure):
    _fields_ = (
        ("context", c_void_p),
        ("all_reduce", AllReduce),
        ("broadcast", Broadcast),
        ("all_gather", AllGather),
        ("exchange", Exchange),
    )


def _library_path() -> str:
    """Searches the build folder or installation that holds this package, and else leaves it to the loader."""
    name = "liblockstep_collectives.so"
    for folder in list(Path(__file__).resolve().parents)[2:7]:
        for pattern in ("lib", "lib64", "lib/*-linux-gnu"):
            for path in folder.glob(f"{pattern}/{name}"):
                return str(path)
    return name


@functools.cache
def library() -> Any:
    handle, place = c_void_p, POINTER(c_void_p)
    tensor, output, options, lengths = POINTER(Tensor), POINTER(Output), POINTER(Options), POINTER(c_int64)
    parameters: dict[str, list[Any]] = {
        "group_of_handle": [c_size_t, place],
        "group_world": [place],
        "group_create": [handle, POINTER(c_int), c_int, place],
        "group_over": [POINTER(Transport), c_int, POINTER(c_int), c_int, place],
        "group_free": [handle],
        "group_own_rank": [handle],
        "group_size": [handle],
        "group_world_ranks": [handle],
        "all_reduce": [handle, tensor, tensor, c_int, options],
        "reduce": [handle, tensor, tensor, c_int, Root, options],
        "broadcast": [handle, tensor, tensor, Root, options],
        "shuffle": [handle, tensor, tensor, c_uint64, Root, options],
        "reduce_scatter": [handle, tensor, output, lengths, c_int, options],
        "scatter": [handle, tensor, output, lengths, Root, options],
        "all_to_all": [handle, tensor, output, lengths, options],
        "gather": [handle, tensor, output, Root, options],
        "all_gather": [handle, tensor, output, options],
        "all_reduce_indexed": [handle, tensor, tensor, c_int, options],
        "all_reduce_ragged": [handle, tensor, output, c_int, options],
        "agree_on_bytes": [handle, c_char_p, c_size_t, place, POINTER(c_size_t), Root, options],
        "grid_create": [handle, POINTER(GridDescription), output, place, options],
        "grid_free": [handle],
        "grid_first_plane": [handle],
        "grid_planes": [handle],
        "grid_scatter": [handle, tensor, Root, options],
        "grid_synchronize": [handle, options],
        "grid_gather": [handle, output, Root, options],
        "mpi_start": [POINTER(c_int)],
        "refuse": [handle, c_char_p, c_int, c_char_p, options],
        "gpu_of": [c_void_p, POINTER(c_int)],
        "tensor_copy": [tensor, tensor, c_void_p],
        "tensor_allocate": [tensor, POINTER(POINTER(ManagedTensor))],
    }
    loaded = ctypes.CDLL(_library_path())
    for name, types in parameters.items():
        getattr(loaded, f"lockstep_{name}").argtypes = types
    loaded.lockstep_last_error.restype = c_char_p
    loaded.lockstep_group_world_ranks.restype = POINTER(c_int)
    loaded.lockstep_grid_first_plane.restype = c_int64
    loaded.lockstep_grid_planes.restype = c_int64
    return loaded


def check(status: int, cause: BaseException | None = None) -> None:
    if status != 0:
        raise BY_STATUS[status](library().lockstep_last_error().decode(errors="replace")) from cause


def gpu_of(address: int | None) -> int:
    """The GPU that holds an address, or the current one."""
    ordinal = c_int()
    check(library().lockstep_gpu_of(address or None, ordinal))
    return ordinal.value


def invoke(function: Any, group: Any, *arguments: Any) -> int:
    """Makes a collective call. They all pass through here, which is where the tracer notes the user's line."""
    status: int = function(*arguments)
    return status
