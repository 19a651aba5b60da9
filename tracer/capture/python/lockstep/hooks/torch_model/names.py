from __future__ import annotations

import threading

# The arguments of `make_subject`.
Words = tuple[str, str, tuple[str, ...], int]

# What PyTorch's own wrappers call the module inside them.
_WRAPPED = ("", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


def plain_name(name: str) -> str:
    """A module's or a parameter's name as the user wrote it."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPED)


class _Current(threading.local):
    words: Words | None = None


# The module that this thread's calls are for, which the guard compares.
current = _Current()
