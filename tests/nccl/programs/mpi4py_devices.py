"""Broadcasts from each kind of memory. With one rank, no MPI reads the data, so it need not know CUDA."""

import ctypes
import struct
import sys

import numpy as np
from lockstep import label
from mpi4py import MPI

SHAPE = (2, 3)
BYTES = 24
device = int(sys.argv[1])
cuda = ctypes.CDLL("libcuda.so.1")


def made_by(function, *arguments):
    result = ctypes.c_void_p()
    assert function(ctypes.byref(result), *arguments) == 0
    return result


def as_numpy(address):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), SHAPE)


class WithCudaInterface:
    def __init__(self, address):
        self.__cuda_array_interface__ = {"shape": SHAPE, "typestr": "<f4", "data": (address.value, False), "version": 2}


class WithDlpack:
    """A DLManagedTensor of float32 on a CUDA device, with no strides and no deleter."""

    def __init__(self, address):
        self.shape = (ctypes.c_int64 * 2)(*SHAPE)
        fields = (address.value, 2, device, 2, 2, 32, 1, ctypes.addressof(self.shape), 0, 0, 0, 0)
        self.tensor = ctypes.create_string_buffer(struct.pack("PiiiBBHPPQPP", *fields))
        self.name = b"dltensor"

    def __dlpack_device__(self):
        return 2, device

    def __dlpack__(self, stream=None):
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new_capsule(("PyCapsule_New", ctypes.pythonapi))(self.tensor, self.name, None)


assert cuda.cuInit(0) == 0
assert cuda.cuCtxSetCurrent(made_by(cuda.cuDevicePrimaryCtxRetain, device)) == 0
on_device = made_by(cuda.cuMemAlloc_v2, ctypes.c_size_t(BYTES))
for name, array in {
    "host": np.ones(SHAPE, np.float32),
    "pinned": as_numpy(made_by(cuda.cuMemAllocHost_v2, ctypes.c_size_t(BYTES))),
    "managed": as_numpy(made_by(cuda.cuMemAllocManaged, ctypes.c_size_t(BYTES), 1)),
    "cuda interface": WithCudaInterface(on_device),
    "dlpack": WithDlpack(on_device),
}.items():
    label(name)
    MPI.COMM_WORLD.Bcast(array)
