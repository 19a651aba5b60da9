"""The errors of the corrected collectives. Each is also the built-in exception that its cause suggests."""

from __future__ import annotations


class Error(Exception):
    """Raised with the same message on every rank, unless it is a TransportError."""


class MismatchError(Error, ValueError):
    """The ranks disagree on what must agree."""


class ArgumentError(Error, ValueError):
    """Some rank passed a bad argument."""


class IndexOutOfRangeError(Error, IndexError):
    """Some rank listed a row that does not exist."""


class UnsupportedError(Error, TypeError):
    """The call has no meaning for this object, dtype, device or grid."""


class OutOfMemoryError(Error, MemoryError):
    """Some rank could not allocate the result."""


class TransportError(Error, RuntimeError):
    """MPI, PyTorch or CUDA failed. This may reach only some ranks."""


BY_STATUS: dict[int, type[Error]] = {
    1: MismatchError,
    2: ArgumentError,
    3: IndexOutOfRangeError,
    4: UnsupportedError,
    5: OutOfMemoryError,
    6: TransportError,
}


def status_for(error: BaseException) -> int:
    """The C API's status for an exception that one rank's arguments caused."""
    for builtin, status in ((IndexError, 3), (TypeError, 4), (MemoryError, 5)):
        if isinstance(error, builtin):
            return status
    return 2
