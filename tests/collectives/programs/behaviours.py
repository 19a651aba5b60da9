"""Errors, groups and kinds of arrays, on 3 ranks. Rank 0 prints the name of each case that all ranks have passed.

usage: behaviours.py [mpi4py|torch]
"""

import array
import sys

import numpy as np
from lockstep import collectives as lc
from memories import Placed, decode, encode

CASES = []


def case(function):
    CASES.append(function)


def fails(kind, text, call, *untouched):
    """The call must raise the same error on every rank, and leave the arrays and the group as they were."""
    before = [np.copy(values) for values in untouched]
    try:
        call()
    except kind as error:
        assert isinstance(error, lc.Error) and text in str(error), error
        assert lc.agree(str(error)) == str(error)
    else:
        raise AssertionError(f"no {kind.__name__}")
    assert all(np.array_equal(now, then) for now, then in zip(untouched, before))


@case
def disagreement_names_the_ranks():
    x = np.ones((77 if rank == 2 else 100, 1), np.float32)
    table = "\n  ranks 0-1: all_reduce of float32[100, 1], sum\n  rank 2: all_reduce of float32[77, 1], sum"
    fails(lc.MismatchError, table, lambda: lc.all_reduce(x), x)
    odd = rank == 1
    x = np.ones((2, 3))
    fails(ValueError, "rank 1: all_reduce of float64[3, 2]", lambda: lc.all_reduce(x.T if odd else x), x)
    fails(ValueError, "rank 1: all_reduce of int64[2, 3]", lambda: lc.all_reduce(x.view(np.int64) if odd else x), x)
    fails(ValueError, "[2, 3], max", lambda: lc.all_reduce(x, op="max" if odd else "sum"), x)
    fails(ValueError, "rank 1: broadcast of float64[2, 3], root 1", lambda: lc.broadcast(x, root=int(odd)), x)
    fails(ValueError, "rank 1: all_gather of float64[*, 2]", lambda: lc.all_gather(x.T if odd else x))
    fails(ValueError, "rank 1: agree", lambda: lc.agree(1) if odd else lc.shuffle(x, 1), x)
    fails(ValueError, "chunk_bytes=64", lambda: lc.all_reduce(x, chunk_bytes=64 * odd), x)
    fails(ValueError, "lengths=[2, 0, 0]", lambda: lc.reduce_scatter(x, lengths=[2, 0, 0] if odd else None))
    fails(ValueError, "rank 1: new_group, ranks=1,0", lambda: lc.new_group([1, 0] if odd else [0, 1]))
    fails(ValueError, "overlap=2", lambda: lc.Grid((6, 2, 2), "float32", overlap=1 + odd))


@case
def one_ranks_bad_argument_fails_everywhere():
    x = np.arange(12.0).reshape(4, 3)

    def only_rank_1(kind, text, function, *arguments, **bad):
        fails(
            kind, f"rank 1: {function.__name__}: {text}", lambda: function(*arguments, **(bad if rank == 1 else {})), x
        )

    for index in (4, -1, 2**70):
        indices = [0, index if rank == 1 else 1]
        only_rank_1(IndexError, f"index {index} is out of range", lc.all_reduce_indexed, x, indices)
    only_rank_1(
        TypeError, "the indices must be integers", lc.all_reduce_indexed, x, np.zeros(1, float if rank == 1 else int)
    )
    only_rank_1(TypeError, "a NoneType is not an array", lc.all_reduce, None if rank == 1 else x)
    only_rank_1(TypeError, "the dtype object is not supported", lc.all_gather, x.astype(object) if rank == 1 else x)
    only_rank_1(ValueError, "op must be one of", lc.all_reduce, x, op="total")
    only_rank_1(ValueError, "the output is float64[3], but the result is float64[4, 3]", lc.all_reduce, x, out=x[0])
    only_rank_1(ValueError, "the output is float64[4, 3], but the result is float64[12, 3]", lc.all_gather, x, out=x)
    only_rank_1(ValueError, "out is read-only", lc.all_reduce, x, out=np.broadcast_to(0.0, (4, 3)))
    repeating = np.lib.stride_tricks.as_strided(x, strides=(0, 8))
    only_rank_1(ValueError, "the output cannot be written", lc.all_reduce, x, out=repeating)
    only_rank_1(ValueError, "the root is world rank 3", lc.broadcast, x, root=3)
    only_rank_1(ValueError, "root is out of range", lc.broadcast, x, root=2**32)
    only_rank_1(ValueError, "the lengths [1, 1, 1] do not add up", lc.all_to_all, x, lengths=[1, 1, 1])
    only_rank_1(ValueError, "there are 2 lengths for 3 ranks", lc.all_to_all, x, lengths=[2, 2])
    fails(ValueError, "rank 0: agree: ", lambda: lc.agree(lambda: None))
    fails(ValueError, "rank 0: scatter: the input is missing", lambda: lc.scatter(None))
    fails(TypeError, "complex128 has no max", lambda: lc.all_reduce(x.astype(complex), op="max"))
    fails(TypeError, "bool has no mean", lambda: lc.all_reduce(x > 1, op="mean"))
    fails(MemoryError, "cannot allocate", lambda: lc.all_gather(np.broadcast_to(0.0, (2**54,))))


@case
def without_agreement_a_bad_argument_is_local():
    if rank == 1:
        try:
            lc.all_reduce_indexed(np.ones(2), [2], agreement=False)
            raise AssertionError("no error")
        except IndexError as error:
            assert str(error) == "all_reduce_indexed: index 2 is out of range for 2 rows"


@case
def right_where_mpi_is_wrong():
    for dtype in (np.uint8, np.uint16, np.uint32, np.uint64):
        top = np.iinfo(dtype).max
        x = np.full(300, top if rank == 1 else rank + 1, dtype)
        assert (lc.all_reduce(x.copy(), op="max") == top).all() and (lc.all_reduce(x, op="min") == 1).all()
    assert (lc.all_reduce(np.full(300, 100, np.int8)) == 44).all()
    x = np.ones(4096)
    lc.reduce(x, root=1)
    assert (x == (3 if rank == 1 else 1)).all()


@case
def every_16_bit_float_rounds_once():
    bits = np.arange(2**16, dtype=np.uint16)
    parts = [np.random.default_rng(seed).permutation(bits) for seed in range(2)] + [bits >> 3]
    for dtype in ("float16", "bfloat16"):
        values = [
            part.view(np.float16).astype(np.float32) if dtype == "float16" else decode(part, dtype) for part in parts
        ]
        for op, total in (
            ("mean", (values[0] + values[1] + values[2]) / 3),
            ("prod", values[0] * values[1] * values[2]),
        ):
            x = lc.all_reduce(Placed(np.where(np.isnan(values[rank]), np.nan, values[rank]), dtype), op=op)
            expected = decode(encode(np.where(np.isnan(total), np.nan, total), dtype), dtype)
            assert np.array_equal(x.values(), expected, equal_nan=True), (dtype, op)


@case
def indexed_rows_cost_nothing_for_the_rest():
    # 8 GiB of pages that are never touched.
    buffer = np.zeros((2**21, 1024), np.float32)
    buffer[[5, -1]] = rank + 1
    lc.all_reduce_indexed(buffer, [[5, 5, len(buffer) - 1], [], np.array([5])][rank], op="prod")
    assert buffer[5, 7] == 3 and buffer[-1, 7] == 1
    with open("/proc/self/statm") as memory:
        assert int(memory.read().split()[1]) * 4096 < 2**31


@case
def outsiders_get_their_input_back():
    pair = lc.new_group([2, 0])
    assert pair.ranks == (2, 0) and pair.contains(2) and 1 not in pair and pair.rank == [1, -1, 0][rank]
    x = np.full(2, float(rank))
    if rank == 1:
        functions = [lc.all_reduce, lc.reduce, lc.reduce_scatter, lc.broadcast, lc.scatter, lc.gather, lc.all_gather]
        functions += [lc.all_to_all, lc.all_reduce_ragged, lc.agree]
        assert all(function(x, group=pair) is x for function in functions)
        assert lc.all_reduce_indexed(x, [9], group=pair) is x and lc.shuffle(x, 1, group=pair) is x
        assert lc.Grid((2, 2, 2), float, group=pair).gather() is None and x.tolist() == [1, 1]
        return
    assert lc.all_gather(x[: rank or 1], group=pair, return_lengths=True)[1] == [2, 1]
    assert [lc.agree(rank, group=pair, **root) for root in ({}, {"root": 0}, {"group_root": 0})] == [2, 0, 2]
    alone = lc.new_group([0], group=pair)
    assert alone.is_member == (rank == 0) and lc.agree(rank, group=alone) == rank


@case
def bad_groups_and_grids_are_refused():
    fails(ValueError, "world rank 3 is not in the parent group", lambda: lc.new_group([0, 3]))
    fails(ValueError, "world rank 1 is listed twice", lambda: lc.new_group([1, 1]))
    fails(ValueError, "an overlap of 3 does not fit", lambda: lc.Grid((8, 2, 2), np.float32, overlap=3))
    fails(ValueError, "a grid has 3 dimensions", lambda: lc.Grid((8, 2), np.float32))
    grid = lc.Grid((8, 2, 2), np.float32, overlap=0)
    fails(TypeError, "the grid has no overlap", grid.synchronize)
    fails(ValueError, "must be float32[8, 2, 2]", lambda: grid.scatter(np.ones((8, 2, 2))), grid.local)


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@case
def any_kind_of_array_will_do():
    numbers = array.array("i", [1, 2, 3])
    assert lc.all_reduce(memoryview(numbers)[::-2]).tolist() == [9, 3] and numbers.tolist() == [3, 2, 9]
    assert lc.broadcast(bytearray([rank]), root=2) == b"\2" and lc.all_gather(bytes([rank])).tolist() == [0, 1, 2]
    assert lc.all_reduce(1.5) == 4.5 and lc.all_reduce(np.int16(2)) == 6 and lc.all_gather([rank]).tolist() == [0, 1, 2]
    x = np.ones((2, 3))
    lc.all_reduce(OnlyDlpack(x.T[1:]))
    assert x.tolist() == [[1, 3, 3]] * 2
    records = np.ones(2, [("flag", "u1"), ("value", ">f8")])
    lc.all_reduce(records["value"])
    assert records.tolist() == [(1, 3.0)] * 2


@case
def a_read_only_input_gives_a_new_array():
    x = np.full((2, 2), rank + 1)
    x.flags.writeable = False
    assert lc.all_reduce(x).tolist() == [[6, 6]] * 2 and lc.broadcast(x, root=1).tolist() == [[2, 2]] * 2
    assert lc.all_reduce_indexed(x, [1]).tolist() == [[rank + 1] * 2, [6, 6]]
    assert (x == rank + 1).all()


@case
def shuffle_keeps_its_permutation():
    rows = np.arange(10)[[slice(0, 7), slice(7, 7), slice(7, 10)][rank]]
    assert lc.all_gather(lc.shuffle(rows, 2024)).tolist() == [3, 5, 2, 7, 6, 0, 4, 9, 8, 1]


def with_mpi4py():
    from mpi4py import MPI

    comm = MPI.COMM_WORLD.Split(MPI.UNDEFINED if rank == 1 else 0, -rank)
    assert lc.all_gather(np.array([rank]), group=comm).tolist() == ([1] if rank == 1 else [2, 0])
    assert lc.as_group(comm).ranks == (() if rank == 1 else (2, 0))
    if comm:
        comm.Free()


def with_torch():
    pair = dist.new_group([0, 2])
    buffer = torch.full((3, 2), rank + 1.0, dtype=torch.bfloat16, requires_grad=True)
    assert lc.all_reduce_indexed(buffer, torch.tensor([0, rank]), group=pair) is buffer
    assert buffer[:, 0].tolist() == [[4, 1, 3], [2, 2, 2], [4, 3, 3]][rank]
    joined = lc.all_gather(torch.full((rank + 1,), rank), group=pair)
    assert torch.equal(joined, torch.tensor([1, 1] if rank == 1 else [0, 2, 2, 2]))
    conjugate = torch.tensor([1j]).conj()
    assert lc.all_reduce(conjugate).tolist() == [-3j]
    assert isinstance(lc.Grid((3, 1, 1), torch.float32).local, torch.Tensor)
    with open("/proc/self/maps") as maps:
        assert "libmpi" not in maps.read()


if "mpi4py" in sys.argv:
    import mpi4py.MPI  # noqa: F401

    CASES.append(with_mpi4py)
if "torch" in sys.argv:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    CASES.append(with_torch)

np.seterr(all="ignore")
rank = lc.world().rank
for function in CASES:
    function()
    if lc.agree(rank) == rank:
        print(function.__name__, flush=True)
if "torch" in sys.argv:
    dist.barrier()
    dist.destroy_process_group()
