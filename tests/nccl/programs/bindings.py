"""The CUDA driver and NCCL through ctypes, as vLLM has them."""

import ctypes
from ctypes import c_size_t, c_void_p

FLOAT32, SUM, NOT_READY = 7, 0, 600


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


def ok(status):
    assert status == 0, status


def made_by(function, *arguments):
    result = c_void_p()
    ok(function(ctypes.byref(result), *arguments))
    return result


def new_id(nccl):
    unique_id = UniqueId()
    ok(nccl.ncclGetUniqueId(ctypes.byref(unique_id)))
    return bytes(unique_id)


def new_comm(nccl, unique_id, rank, size):
    return made_by(nccl.ncclCommInitRank, size, UniqueId.from_buffer_copy(unique_id), rank)


def allocate(cuda, size):
    return made_by(cuda.cuMemAlloc_v2, c_size_t(size))
