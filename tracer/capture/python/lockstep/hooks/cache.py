from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MOST_ENTRIES = 8192


def remember(cache: dict[Key, Value], key: Key, value: Value) -> Value:
    """Adds to a cache, which starts afresh when full: a program may pass a new shape at every call."""
    if len(cache) >= _MOST_ENTRIES:
        cache.clear()
    cache[key] = value
    return value
