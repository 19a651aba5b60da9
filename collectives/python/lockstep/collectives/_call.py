"""What all collective calls share: translating the arguments, and failing on every rank or on none."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterable
from typing import Any

from . import _native
from ._arrays import Array, describe, describe_indices, library_of
from ._errors import status_for
from ._groups import as_group
from ._results import new_array


def integer(value: Any, what: str, bits: int = 64) -> int:
    """ctypes would cut a number that is too large down to a wrong one."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}")
    number: int = operator.index(value)
    if number.bit_length() >= bits:
        raise ValueError(f"{what} is out of range: {number}")
    return number


def _position(value: Any, choices: tuple[str, ...], what: str) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
    return choices.index(value)


class Result:
    """Where a result of unknown length goes: into `out`, or into an array that is made once the length is known."""

    def __init__(self, call: Call, out: Any, library: str) -> None:
        self.library = library
        self.array = out
        self.failure: BaseException | None = None
        self.lengths = (ctypes.c_int64 * call.group.size)()
        self.output = _native.Output(allocate=_allocate, context=id(self), lengths=self.lengths)
        if out is not None:
            self.output.into = ctypes.pointer(call.output(out).tensor)
        call.result = self


def _allocate_result(result: Result, wanted: Any) -> int | None:
    try:
        result.array = new_array(result.library, wanted.contents)
        address: int | None = describe(result.array).tensor.data
    except BaseException as failure:
        result.failure = failure
        return None
    return address


_allocate = _native.Allocate(_allocate_result)


class Call:
    """One collective call. An exception inside `with call:` is raised on every rank, in place of the call."""

    def __init__(self, name: str, group: Any, options: dict[str, Any]) -> None:
        for keyword in options:
            if keyword not in ("agreement", "stream", "chunk_bytes", "pipelining"):
                raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
        self.name = name
        self.group = as_group(group)
        self.result: Result | None = None
        self._wishes = options
        self._options = _native.Options(not options.get("agreement", True))
        self._stream: int | None = None
        self._arrays: list[Array] = []
        self._written: list[Array] = []

    def __enter__(self) -> Call:
        if self._wishes:
            try:
                self._read_options()
            except Exception as error:
                self._refuse(error)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, Exception):
            self._refuse(error)

    def _read_options(self) -> None:
        self._options.chunk_bytes = integer(self._wishes.get("chunk_bytes", 0), "chunk_bytes")
        self._options.pipelining = _position(
            self._wishes.get("pipelining", "across_nodes"), _native.PIPELINING, "pipelining"
        )
        stream = self._wishes.get("stream")
        if stream is not None:
            self._stream = integer(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)), "stream")

    def _refuse(self, error: Exception) -> None:
        reason = (str(error) or type(error).__name__).encode(errors="replace")
        arguments = (self.group.handle, self.name.encode(), status_for(error), reason, self._options)
        _native.check(_native.invoke(_native.library().lockstep_refuse, self.group, *arguments), error)

    def _adopt(self, array: Array) -> Array:
        self._arrays.append(array)
        if self._stream is None:
            self._stream = array.stream
        return array

    def input(self, value: Any) -> Array:
        return self._adopt(describe(value, self._stream))

    def indices(self, value: Any) -> Array:
        return self._adopt(describe_indices(value, self._stream))

    def output(self, value: Any, role: str = "out") -> Array:
        array = self.input(value)
        if array.read_only:
            raise ValueError(f"{role} is read-only")
        self._written.append(array)
        return array

    def destination(self, source: Array, out: Any) -> Array:
        """`out` if it is given, else the source itself, or a new array if that is read-only."""
        if out is None and source.read_only:
            out = new_array(library_of(source.owner), source.tensor)
        if out is not None:
            return self.output(out)
        self._written.append(source)
        return source

    def copy(self, source: Array, target: Array) -> None:
        _native.check(_native.library().lockstep_tensor_copy(source.tensor, target.tensor, self._stream))

    def op(self, op: Any) -> int:
        return _position("prod" if op == "product" else op, _native.OPS, "op")

    def root(self, root: Any, group_root: Any) -> _native.Root:
        if root is not None and group_root is not None:
            raise ValueError("give root or group_root, not both")
        if root is not None:
            return _native.Root(integer(root, "root", 32), True)
        return _native.Root(0 if group_root is None else integer(group_root, "group_root", 32), False)

    def is_root(self, root: _native.Root) -> bool:
        return bool(root.rank == (self.group.ranks[self.group.rank] if root.in_world else self.group.rank))

    def lengths(self, lengths: Iterable[Any] | None) -> Any:
        if lengths is None:
            return None
        numbers = [integer(length, "a length") for length in lengths]
        if len(numbers) != self.group.size:
            raise ValueError(f"there are {len(numbers)} lengths for {self.group.size} ranks")
        return (ctypes.c_int64 * len(numbers))(*numbers)

    def run(self, function: str, *arguments: Any, on: int | None = None) -> None:
        """Calls lockstep_FUNCTION(group or `on`, arguments..., options)."""
        self._options.stream = self._stream
        self.run_plain(function, on or self.group.handle, *arguments, self._options)
        for array in self._written:
            array.write_back()

    def run_plain(self, function: str, *arguments: Any) -> None:
        status = _native.invoke(getattr(_native.library(), f"lockstep_{function}"), self.group, *arguments)
        if status == 0:
            return
        cause = None if self.result is None else self.result.failure
        if self.group.transport is not None and self.group.transport.failure is not None:
            cause, self.group.transport.failure = self.group.transport.failure, None
        if cause is not None and not isinstance(cause, Exception):
            raise cause
        _native.check(status, cause)
