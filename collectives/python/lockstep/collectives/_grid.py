"""A 3-D grid split along x."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable
from typing import Any

from . import _native
from ._arrays import data_type, library_of
from ._call import Call, Result, integer

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def _dtype_name(dtype: Any) -> str:
    name = _PYTHON_TYPES.get(dtype) or str(dtype).removeprefix("torch.")
    if name in _native.DTYPES or library_of(dtype) == "torch":
        return name
    import numpy

    return str(numpy.dtype(dtype).name)


def _device(device: Any) -> _native.Device:
    kind, _, ordinal = str(device).partition(":")
    if kind == "cpu":
        return _native.Device(_native.CPU, 0)
    if kind != "cuda" or not (ordinal or "0").isdigit():
        raise ValueError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    return _native.Device(_native.CUDA, int(ordinal) if ordinal else _native.gpu_of(None))


class Grid:
    """A 3-D grid split along x, evenly and with the thicker slabs first.

    Each rank holds its slab between two halos of `overlap` planes, which mirror its neighbours' planes. The outer halos
    of a grid that is not periodic are yours to fill. The constructor, scatter, synchronize and gather are collective.
    The arrays are PyTorch's if the dtype or the device is, and else NumPy's or CuPy's.
    """

    def __init__(
        self,
        shape: Iterable[int],
        dtype: Any,
        *,
        overlap: int = 1,
        periodic: bool = True,
        device: Any = "cpu",
        group: Any = None,
        **options: Any,
    ) -> None:
        call = Call("Grid", group, options)
        self.group = call.group
        self.dtype = dtype
        self.overlap = overlap
        self.periodic = periodic
        self.device = device
        self._local: Any = None
        #: The x of this rank's first plane, and how many planes it owns.
        self.first_plane = self.planes = 0
        self._options = options
        self._library = "torch" if "torch" in (library_of(dtype), library_of(device)) else ""
        if not self.group.is_member:
            self.shape = tuple(shape)
            return
        with call:
            self.shape = tuple(integer(length, "a length") for length in shape)
            if len(self.shape) != 3:
                raise ValueError(f"a grid has 3 dimensions, not {len(self.shape)}")
            description = _native.GridDescription(
                self.shape, data_type(_dtype_name(dtype)), _device(device), integer(overlap, "overlap"), bool(periodic)
            )
            storage = Result(call, None, self._library)
        handle = ctypes.c_void_p()
        call.run("grid_create", description, storage.output, handle)
        library = _native.library()
        weakref.finalize(self, library.lockstep_grid_free, handle).atexit = False
        self._handle = handle.value
        self._local = storage.array
        self.first_plane = library.lockstep_grid_first_plane(handle)
        self.planes = library.lockstep_grid_planes(handle)

    @property
    def local(self) -> Any:
        """The slab with its halos, [overlap + planes + overlap, y, z]: zeros at first, and None outside the group."""
        return self._local

    @local.setter
    def local(self, values: Any) -> None:
        if values is not self._local:
            self._local[...] = values

    @property
    def interior(self) -> Any:
        """The slab alone, [planes, y, z], as a view of `local`."""
        return None if self._local is None else self._local[self.overlap : self.overlap + self.planes]

    @interior.setter
    def interior(self, values: Any) -> None:
        self.interior[...] = values

    def _call(self, name: str) -> Call:
        return Call(f"Grid.{name}", self.group, self._options)

    def scatter(self, whole: Any = None, *, root: int | None = None, group_root: int | None = None) -> Any:
        """Fills every slab and its halos from the root's whole grid, which may be on the host. Returns `local`."""
        if not self.group.is_member:
            return whole
        with self._call("scatter") as call:
            sender = call.root(root, group_root)
            call.input(self._local)
            source = call.input(whole).tensor if call.is_root(sender) and whole is not None else None
        call.run("grid_scatter", source, sender, on=self._handle)
        return self._local

    def synchronize(self) -> None:
        """Refreshes the halos. Raises a TypeError if the grid has no overlap."""
        if not self.group.is_member:
            return
        with self._call("synchronize") as call:
            call.input(self._local)
        call.run("grid_synchronize", on=self._handle)

    def gather(self, *, root: int | None = None, group_root: int | None = None, out: Any = None) -> Any:
        """The whole grid at the root, on the grid's device unless `out` is given; None on the other ranks."""
        if not self.group.is_member:
            return None
        with self._call("gather") as call:
            receiver = call.root(root, group_root)
            call.input(self._local)
            result = Result(call, out if call.is_root(receiver) else None, self._library)
        call.run("grid_gather", result.output, receiver, on=self._handle)
        return result.array
