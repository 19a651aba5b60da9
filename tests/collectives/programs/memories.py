"""Places test values in memory, with random strides, on the host or on a GPU."""

import ctypes
import os
import weakref

import numpy as np

STREAM = 0x51


class Host:
    interface = "__array_interface__"
    stream = None

    def __init__(self, data):
        self.data = data.copy()
        self.address = self.data.ctypes.data

    def read(self):
        return self.data


class StandIn:
    """The upload is left on the caller's stream, so a library that uses another stream reads zeros."""

    interface = "__cuda_array_interface__"
    stream = STREAM
    cuda = None

    @classmethod
    def load(cls):
        cls.cuda = ctypes.CDLL(os.environ["GPU_STAND_IN"])
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        cls.cuda.stand_in_allocate.restype = pointer
        cls.cuda.stand_in_allocate.argtypes = [size, ctypes.c_int]
        cls.cuda.stand_in_release.argtypes = cls.cuda.stand_in_wait.argtypes = [pointer]
        cls.cuda.stand_in_upload.argtypes = [pointer, pointer, size, pointer]
        cls.cuda.stand_in_peek.argtypes = [pointer, pointer, size]
        cls.cuda.stand_in_pinned_bytes.restype = cls.cuda.stand_in_overlapped_waits.restype = size

    @classmethod
    def peek(cls, address, size):
        data = np.empty(size, np.uint8)
        cls.cuda.stand_in_peek(data.ctypes.data, address, size)
        return data

    def __init__(self, data, ordinal=1):
        self.size = data.size
        self.address = self.cuda.stand_in_allocate(data.size, ordinal)
        weakref.finalize(self, self.cuda.stand_in_release, self.address)
        self.cuda.stand_in_upload(self.address, data.ctypes.data, data.size, STREAM)
        self.uploaded = data.copy()

    def read(self):
        """What the device holds now. It is still all zeros if the library has not touched the stream."""
        data = self.peek(self.address, self.size)
        return data if data.any() else self.uploaded


class Cuda:
    interface = "__cuda_array_interface__"
    stream = None

    def __init__(self, data):
        import torch

        self.data = torch.from_numpy(data).cuda()
        self.address = self.data.data_ptr()

    def read(self):
        return self.data.cpu().numpy()


def encode(values, dtype):
    """NumPy has no bfloat16, so its values are float32 in the tests and uint16 in memory."""
    if dtype != "bfloat16":
        return np.asarray(values, dtype)
    bits = np.asarray(values, np.float32).view(np.uint32).astype(np.uint64)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def decode(stored, dtype):
    return np.asarray(stored.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else stored


def c_order(shape):
    return list(range(len(shape))), [1] * len(shape), [0] * len(shape), 0


def random_layout(shape, rng):
    """The order of the axes in memory, each axis's step and padding, and a misalignment in bytes."""
    if rng.random() < 0.3:
        return c_order(shape)
    steps = [int(rng.choice([1, 1, 1, 2, -1, -3])) for _ in shape]
    padding = [int(rng.choice([0, 0, 2])) for _ in shape]
    return list(rng.permutation(len(shape))), steps, padding, int(rng.random() < 0.1)


class Placed:
    """Values amid other bytes. The library takes this object as an array."""

    def __init__(self, values, dtype, layout=None, memory=Host):
        stored = encode(values, dtype)
        order, steps, padding, misalignment = layout or c_order(stored.shape)
        self.dtype, self.shape, self.stored_type = dtype, stored.shape, stored.dtype
        self.strides, self.offset, size = [0] * stored.ndim, 64 + misalignment, stored.itemsize
        for axis in reversed(order):
            self.strides[axis] = size * steps[axis]
            self.offset += size * -steps[axis] * max(stored.shape[axis] - 1, 0) if steps[axis] < 0 else 0
            size *= max(stored.shape[axis], 1) * abs(steps[axis]) + padding[axis]
        self.before = np.full(size + 192, 0xA5, np.uint8)
        self.view_of(self.before)[...] = stored
        self.memory = memory(self.before)
        description = {
            "version": 3,
            "data": (self.memory.address + self.offset, False),
            "shape": self.shape,
            "strides": tuple(self.strides),
            "typestr": "<V2" if dtype == "bfloat16" else stored.dtype.str,
            "stream": memory.stream,
        }
        setattr(self, memory.interface, description)

    def view_of(self, data):
        return np.ndarray(self.shape, self.stored_type, data, self.offset, self.strides)

    def values(self):
        """The values now. The bytes around them must be as they were."""
        now, expected = self.memory.read(), self.before.copy()
        self.view_of(expected)[...] = self.view_of(now)
        assert np.array_equal(now, expected), "bytes outside the tensor were written"
        return decode(self.view_of(now).copy(), self.dtype)

    def untouched(self):
        return np.array_equal(self.memory.read(), self.before)


def values_of(result):
    """The values of a Placed, or of an array that the library made."""
    if isinstance(result, Placed):
        return result.values()
    if type(result).__name__ == "DeviceArray":
        size = int(np.prod(result.shape)) * result.itemsize
        return StandIn.peek(result.address, size).view(result.dtype).reshape(result.shape)
    return np.asarray(result.get() if hasattr(result, "get") else result.cpu() if hasattr(result, "cpu") else result)
