"""The collective calls. The package's docstring describes the keywords that they share."""

from __future__ import annotations

import ctypes
import operator
import os
import pickle
from collections.abc import Iterable
from typing import Any

from ._arrays import Array, library_of
from ._call import Call, Result, integer
from ._groups import Group, torch_group


def _unless_in_place(source: Array, target: Array) -> Any:
    return None if target is source else target.tensor


def all_reduce(x: Any, *, op: str = "sum", out: Any = None, group: Any = None, **options: Any) -> Any:
    """Reduces x over the ranks, in place unless `out` is given or x is read-only, and returns the result.

    `op` is "sum", "prod", "min", "max" or "mean".
    """
    call = Call("all_reduce", group, options)
    if not call.group.is_member:
        return x
    with call:
        source = call.input(x)
        target = call.destination(source, out)
        arguments = source.tensor, _unless_in_place(source, target), call.op(op)
    call.run("all_reduce", *arguments)
    return target.owner


def reduce(
    x: Any,
    *,
    op: str = "sum",
    root: int | None = None,
    group_root: int | None = None,
    out: Any = None,
    group: Any = None,
    **options: Any,
) -> Any:
    """Like all_reduce at the root. The other ranks write nothing and get None."""
    call = Call("reduce", group, options)
    if not call.group.is_member:
        return x
    with call:
        receiver = call.root(root, group_root)
        source = call.input(x)
        target = call.destination(source, out) if call.is_root(receiver) else source
        arguments = source.tensor, _unless_in_place(source, target), call.op(op), receiver
    call.run("reduce", *arguments)
    return target.owner if call.is_root(receiver) else None


def broadcast(
    x: Any,
    *,
    root: int | None = None,
    group_root: int | None = None,
    out: Any = None,
    group: Any = None,
    **options: Any,
) -> Any:
    """Returns the root's x on every rank: in place, unless `out` is given or x is read-only."""
    call = Call("broadcast", group, options)
    if not call.group.is_member:
        return x
    with call:
        sender = call.root(root, group_root)
        source = call.input(x if out is None or call.is_root(sender) else out)
        target = call.destination(source, out)
    call.run("broadcast", source.tensor, _unless_in_place(source, target), sender)
    return target.owner


def reduce_scatter(
    x: Any, *, op: str = "sum", lengths: Iterable[int] | None = None, out: Any = None, group: Any = None, **options: Any
) -> Any:
    """Reduces x and returns this rank's rows of the result.

    Axis 0 is split by `lengths` if given, else by the lengths of `out` if every rank has one, else evenly.
    """
    call = Call("reduce_scatter", group, options)
    if not call.group.is_member:
        return x
    with call:
        source = call.input(x)
        result = Result(call, out, library_of(x))
        arguments = source.tensor, result.output, call.lengths(lengths), call.op(op)
    call.run("reduce_scatter", *arguments)
    return result.array


def scatter(
    x: Any = None,
    *,
    root: int | None = None,
    group_root: int | None = None,
    lengths: Iterable[int] | None = None,
    out: Any = None,
    group: Any = None,
    **options: Any,
) -> Any:
    """Returns this rank's rows of the root's x, split as in reduce_scatter.

    On the other ranks x may be None; an array there only chooses the library and the device of the result.
    """
    call = Call("scatter", group, options)
    if not call.group.is_member:
        return x
    with call:
        sender = call.root(root, group_root)
        source = None if x is None else call.input(x).tensor
        result = Result(call, out, "torch" if x is None and call.group.transport is not None else library_of(x))
        split = call.lengths(lengths) if call.is_root(sender) else None
    call.run("scatter", source, result.output, split, sender)
    return result.array


def gather(
    x: Any,
    *,
    root: int | None = None,
    group_root: int | None = None,
    out: Any = None,
    return_lengths: bool = False,
    group: Any = None,
    **options: Any,
) -> Any:
    """Like all_gather at the root. The other ranks get None in place of the array."""
    call = Call("gather", group, options)
    if not call.group.is_member:
        return (x, []) if return_lengths else x
    with call:
        receiver = call.root(root, group_root)
        source = call.input(x)
        result = Result(call, out if call.is_root(receiver) else None, library_of(x))
    call.run("gather", source.tensor, result.output, receiver)
    return (result.array, list(result.lengths)) if return_lengths else result.array


def all_gather(x: Any, *, out: Any = None, return_lengths: bool = False, group: Any = None, **options: Any) -> Any:
    """Joins every rank's x along axis 0, whose length may differ.

    With `return_lengths`, the result is a pair: the array, and how many rows came from each rank.
    """
    call = Call("all_gather", group, options)
    if not call.group.is_member:
        return (x, []) if return_lengths else x
    with call:
        source = call.input(x)
        result = Result(call, out, library_of(x))
    call.run("all_gather", source.tensor, result.output)
    return (result.array, list(result.lengths)) if return_lengths else result.array


def all_to_all(
    x: Any,
    *,
    lengths: Iterable[int] | None = None,
    out: Any = None,
    return_lengths: bool = False,
    group: Any = None,
    **options: Any,
) -> Any:
    """Sends rank i the next lengths[i] rows of x, or an even share, and joins what arrives as all_gather does."""
    call = Call("all_to_all", group, options)
    if not call.group.is_member:
        return (x, []) if return_lengths else x
    with call:
        source = call.input(x)
        result = Result(call, out, library_of(x))
        split = call.lengths(lengths)
    call.run("all_to_all", source.tensor, result.output, split)
    return (result.array, list(result.lengths)) if return_lengths else result.array


def all_reduce_indexed(buffer: Any, indices: Any, *, op: str = "sum", group: Any = None, **options: Any) -> Any:
    """Reduces only the listed rows, in place, and returns the buffer. A read-only buffer gives a new array.

    Each rank lists its own rows, in any order; a repeated row counts once. On every rank, a row becomes the reduction
    over the ranks that list it. Rows that nobody lists are untouched.
    """
    call = Call("all_reduce_indexed", group, options)
    if not call.group.is_member:
        return buffer
    with call:
        source = call.input(buffer)
        target = call.destination(source, None)
        if target is not source:
            call.copy(source, target)
        arguments = target.tensor, None if indices is None else call.indices(indices).tensor, call.op(op)
    call.run("all_reduce_indexed", *arguments)
    return target.owner


def all_reduce_ragged(x: Any, *, op: str = "sum", out: Any = None, group: Any = None, **options: Any) -> Any:
    """Returns an array as long as the longest x. Each row is the reduction over the ranks that have it."""
    call = Call("all_reduce_ragged", group, options)
    if not call.group.is_member:
        return x
    with call:
        source = call.input(x)
        result = Result(call, out, library_of(x))
        arguments = source.tensor, result.output, call.op(op)
    call.run("all_reduce_ragged", *arguments)
    return result.array


def shuffle(
    x: Any,
    seed: int | None,
    *,
    root: int | None = None,
    group_root: int | None = None,
    out: Any = None,
    group: Any = None,
    **options: Any,
) -> Any:
    """Permutes the rows of all ranks' x, taken as one, by the root's seed: in place, unless `out` is given.

    Each rank keeps its number of rows, and the permutation is the same for any number of ranks. None picks a seed.
    """
    call = Call("shuffle", group, options)
    if not call.group.is_member:
        return x
    with call:
        source = call.input(x)
        target = call.destination(source, out)
        number = int.from_bytes(os.urandom(8), "little") if seed is None else operator.index(seed) % 2**64
        arguments = source.tensor, _unless_in_place(source, target), number, call.root(root, group_root)
    call.run("shuffle", *arguments)
    return target.owner


def agree(
    value: Any, *, root: int | None = None, group_root: int | None = None, group: Any = None, **options: Any
) -> Any:
    """Returns the root's value, which may be anything that pickles, on every rank."""
    call = Call("agree", group, options)
    if not call.group.is_member:
        return value
    with call:
        sender = call.root(root, group_root)
        pickled = pickle.dumps(value) if call.is_root(sender) else b""
    address, size = ctypes.c_void_p(), ctypes.c_size_t()
    call.run("agree_on_bytes", pickled, len(pickled), address, size, sender)
    try:
        return (
            value
            if call.is_root(sender)
            else pickle.loads((ctypes.c_char * size.value).from_address(address.value or 0))
        )
    finally:
        ctypes.CDLL(None).free(address)


def new_group(ranks: Iterable[int], *, group: Any = None) -> Group:
    """A group of these world ranks, numbered in the order of the list. Every rank of `group` must make this call."""
    call = Call("new_group", group, {})
    if not call.group.is_member:
        return Group(None, list(ranks))
    with call:
        members = [integer(rank, "a rank", 32) for rank in ranks]
    handle = ctypes.c_void_p()
    call.run_plain("group_create", call.group.handle, (ctypes.c_int * len(members))(*members), len(members), handle)
    made = Group(handle.value, members)
    if call.group.transport is None:
        return made

    from ._torch_transport import subgroup

    process_group = subgroup(call.group.transport, members)
    return made if process_group is None else torch_group(process_group, members)
