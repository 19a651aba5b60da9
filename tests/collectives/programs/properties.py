"""Seeded random calls, checked against NumPy. Every rank draws all ranks' values, and so knows the right result.

usage: properties.py CASES [host|stand-in|cuda] [mpi|torch]
"""

import functools
import math
import os
import sys

import numpy as np
from lockstep import collectives as lc
from memories import Cuda, Host, Placed, StandIn, decode, encode, random_layout, values_of

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
FUNCTIONS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum, "mean": np.add}
REDUCTIONS = [
    (dtype, op)
    for dtype in DTYPES
    for op in FUNCTIONS
    if not (dtype == "bool" and op == "mean") and not (dtype.startswith("complex") and op in ("min", "max"))
]


def reference(arrays, dtype, op):
    if op == "mean" and dtype in INTEGERS:
        total = np.asarray(sum(array.astype(object) for array in arrays), object)
        means = [abs(number) // len(arrays) * (-1 if number < 0 else 1) for number in total.flat]
        return np.array(means, dtype).reshape(total.shape)
    wide = [array.astype(np.float32) if dtype == "float16" else array for array in arrays]
    total = np.asarray(functools.reduce(FUNCTIONS[op], wide))
    if op == "mean":
        mean = total.real / len(arrays)
        total = mean + 1j * (total.imag / len(arrays)) if dtype.startswith("complex") else mean
    return decode(encode(total, dtype), dtype)


def split_evenly(total, parts):
    return [total // parts + (part < total % parts) for part in range(parts)]


def blocks_of(array, lengths):
    return np.split(np.atleast_1d(array), np.cumsum(lengths)[:-1])


class Case:
    def __init__(self, seed, reduction, group, memories):
        # `common` must be drawn from alike on all ranks.
        self.common = np.random.default_rng(seed)
        self.own = np.random.default_rng([seed, group.rank + 1])
        self.seed, self.rank, self.size, self.group, self.memories = seed, group.rank, group.size, group, memories
        self.dtype, self.op = reduction
        self.root = int(self.common.integers(self.size))
        self.at_root = self.root == self.rank
        self.shape = self.draw_shape()
        self.alike = self.common.random() < 0.3
        large = math.prod(self.shape) > 2000
        self.options = {
            "group": group,
            "agreement": bool(self.common.random() < 0.8),
            "chunk_bytes": int(self.common.choice([0, 30000, 100000] if large else [0, 0, 48, 200, 1000])),
            "pipelining": str(self.common.choice(["across_nodes", "always"])),
        }
        by_world = self.common.random() < 0.5
        self.rooted = {**self.options, **({"root": group.ranks[self.root]} if by_world else {"group_root": self.root})}

    def draw_shape(self):
        if self.common.random() < 0.12:
            return [(70, 333), (40000,), (67, 3, 130), (2, 9000)][self.common.integers(4)]
        return tuple(
            int(self.common.choice([0, 1, 2, 3, 5, 9], p=[0.04, 0.16, 0.2, 0.2, 0.2, 0.2]))
            for _ in range(self.common.integers(4))
        )

    def draw(self, shape):
        """Floats are small multiples of 0.5, so that their sums and products are exact in any order."""
        if self.dtype == "bool":
            return np.asarray(self.common.random(shape) < 0.5)
        if self.dtype in INTEGERS:
            limits = np.iinfo(self.dtype)
            return self.common.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)
        values = np.asarray(self.common.integers(-9, 10, shape) / 2)
        if self.dtype.startswith("complex"):
            values = values + 1j * self.common.integers(-2, 3, shape)
        elif self.op in ("min", "max"):
            values = np.where(
                self.common.random(shape) < 0.1, self.common.choice([np.nan, np.inf, -np.inf], shape), values
            )
        return decode(encode(values, self.dtype), self.dtype)

    def equal_inputs(self):
        return [self.draw(self.shape) for _ in range(self.size)]

    def ragged_inputs(self):
        if not self.shape:
            return self.equal_inputs()
        return [self.draw((int(self.common.integers(self.shape[0] + 1)), *self.shape[1:])) for _ in range(self.size)]

    def draw_lengths(self, rows):
        return [int(length) for length in self.common.multinomial(rows, self.common.dirichlet([0.7] * self.size))]

    def place(self, values):
        layout = random_layout(np.shape(values), np.random.default_rng(self.seed) if self.alike else self.own)
        return Placed(values, self.dtype, layout, self.memories[self.own.integers(len(self.memories))])

    def output(self, expected, optional=True):
        if optional and self.dtype != "bfloat16" and self.own.random() < 0.5:
            return None
        return self.place(np.ones_like(expected))

    def expect(self, result, expected):
        values = values_of(result)
        assert values.dtype == expected.dtype and values.shape == expected.shape, (values.dtype, values.shape)
        assert np.array_equal(values, expected, equal_nan=True), (values, expected)

    def in_place_or_not(self, function, values, expected, **keywords):
        x, out = self.place(values), None if self.own.random() < 0.5 else self.output(expected, optional=False)
        assert function(x, out=out, **keywords) is (out or x)
        self.expect(out or x, expected)
        assert out is None or x.untouched()

    def into_new_or_given(self, function, values, expected, optional=True, **keywords):
        x = self.place(values)
        self.expect(function(x, out=self.output(expected, optional), **keywords), expected)
        assert x.untouched()


def all_reduce(case):
    inputs = case.equal_inputs()
    expected = reference(inputs, case.dtype, case.op)
    case.in_place_or_not(lc.all_reduce, inputs[case.rank], expected, op=case.op, **case.options)


def reduce(case):
    inputs = case.equal_inputs()
    if case.at_root:
        case.in_place_or_not(
            lc.reduce, inputs[case.rank], reference(inputs, case.dtype, case.op), op=case.op, **case.rooted
        )
    else:
        x = case.place(inputs[case.rank])
        assert lc.reduce(x, op=case.op, **case.rooted) is None and x.untouched()


def split_somehow(case, rows):
    """The three ways to say how axis 0 is split: the lengths, the keyword, and whether `out` may be left out."""
    way = case.common.choice(["even", "lengths", "outputs"])
    lengths = split_evenly(rows, case.size) if way == "even" else case.draw_lengths(rows)
    return lengths, lengths if way == "lengths" else None, way != "outputs"


def reduce_scatter(case):
    inputs = case.equal_inputs()
    total = np.atleast_1d(reference(inputs, case.dtype, case.op))
    lengths, given, optional = split_somehow(case, len(total))
    expected = blocks_of(total, lengths)[case.rank]
    case.into_new_or_given(
        lc.reduce_scatter, inputs[case.rank], expected, optional, op=case.op, lengths=given, **case.options
    )


def broadcast(case):
    inputs = case.equal_inputs()
    case.in_place_or_not(lc.broadcast, inputs[case.rank], inputs[case.root], **case.rooted)


def scatter(case):
    whole = case.draw(case.shape)
    lengths, given, optional = split_somehow(case, len(np.atleast_1d(whole)))
    expected = blocks_of(whole, lengths)[case.rank]
    if case.at_root:
        case.into_new_or_given(lc.scatter, whole, expected, optional, lengths=given, **case.rooted)
    else:
        case.expect(lc.scatter(None, out=case.output(expected, optional), **case.rooted), expected)


def gather(case):
    inputs = case.ragged_inputs()
    if case.at_root:
        case.into_new_or_given(
            lc.gather, inputs[case.rank], np.concatenate([np.atleast_1d(x) for x in inputs]), **case.rooted
        )
    else:
        assert lc.gather(case.place(inputs[case.rank]), **case.rooted) is None


def all_gather(case):
    inputs = case.ragged_inputs()
    expected = np.concatenate([np.atleast_1d(x) for x in inputs])
    case.into_new_or_given(lc.all_gather, inputs[case.rank], expected, **case.options)


def all_to_all(case):
    inputs = case.ragged_inputs()
    even = case.common.random() < 0.3
    rows = [len(np.atleast_1d(x)) for x in inputs]
    lengths = [split_evenly(count, case.size) if even else case.draw_lengths(count) for count in rows]
    expected = np.concatenate([blocks_of(x, split)[case.rank] for x, split in zip(inputs, lengths)])
    keywords = {"lengths": None if even else lengths[case.rank], **case.options}
    if expected.shape == inputs[case.rank].shape:
        x = case.place(inputs[case.rank])
        case.expect(lc.all_to_all(x, out=x, **keywords), expected)
    else:
        case.into_new_or_given(lc.all_to_all, inputs[case.rank], expected, **keywords)


def all_reduce_indexed(case):
    inputs = case.equal_inputs()
    rows = [np.atleast_1d(x) for x in inputs]
    count = len(rows[0])
    listed = [case.common.integers(max(count, 1), size=case.common.integers(min(2 * count, 60) + 1)) for _ in inputs]
    expected = rows[case.rank].copy()
    for row in set(np.concatenate(listed)):
        contributions = [x[row : row + 1] for x, indices in zip(rows, listed) if row in indices]
        expected[row] = reference(contributions, case.dtype, case.op)[0]
    own = listed[case.rank]
    kind = case.own.choice(["list", "int32", "uint64"])
    indices = (
        own.tolist() if kind == "list" else Placed(own, kind, random_layout(own.shape, case.own), case.memories[-1])
    )
    buffer = case.place(inputs[case.rank])
    assert lc.all_reduce_indexed(buffer, indices, op=case.op, **case.options) is buffer
    case.expect(buffer, expected.reshape(case.shape))


def all_reduce_ragged(case):
    inputs = case.ragged_inputs()
    rows = [np.atleast_1d(x) for x in inputs]
    ends = sorted({0, *map(len, rows)})
    runs = [
        reference([x[first:end] for x in rows if len(x) >= end], case.dtype, case.op)
        for first, end in zip(ends, ends[1:])
    ]
    expected = np.concatenate([rows[0][:0], *runs])
    case.into_new_or_given(lc.all_reduce_ragged, inputs[case.rank], expected, op=case.op, **case.options)


def shuffle(case):
    inputs = case.ragged_inputs()
    lengths = [len(np.atleast_1d(x)) for x in inputs]
    # The order that one rank alone gets, with no messages.
    order = lc.shuffle(np.arange(sum(lengths)), case.seed + case.root, group=ALONE)
    assert sorted(order) == list(range(sum(lengths)))
    expected = blocks_of(np.concatenate([np.atleast_1d(x) for x in inputs])[order], lengths)[case.rank]
    own = inputs[case.rank]
    case.in_place_or_not(lc.shuffle, own, expected.reshape(own.shape), seed=case.seed + case.rank, **case.rooted)


def grid(case):
    if case.dtype == "bfloat16":
        case.dtype = "float16"
    shape = (
        int(case.common.integers(1, 4 * case.size + 1)),
        int(case.common.integers(1, 5)),
        int(case.common.integers(1, 8)),
    )
    slabs = split_evenly(shape[0], case.size)
    overlap, periodic = int(case.common.integers(slabs[-1] + 1)), bool(case.common.integers(2))
    on_gpu = case.memories[case.own.integers(len(case.memories))] is not Host
    device = "cpu" if not on_gpu else "cuda:1" if StandIn in case.memories else "cuda"
    stream = {"stream": case.memories[-1].stream}
    split = lc.Grid(shape, case.dtype, overlap=overlap, periodic=periodic, device=device, **case.options, **stream)
    assert (split.first_plane, split.planes) == (sum(slabs[: case.rank]), slabs[case.rank])
    root = {key: value for key, value in case.rooted.items() if key.endswith("root")}

    def with_halos(whole):
        padded = np.pad(whole, [(overlap, overlap), (0, 0), (0, 0)], "wrap" if periodic else "constant")
        return padded[split.first_plane : split.first_plane + split.planes + 2 * overlap]

    whole = case.draw(shape)
    split.scatter(case.place(whole) if case.at_root else None, **root)
    case.expect(split.local, with_halos(whole))
    if overlap > 0:
        whole = case.draw(shape)
        slab = case.place(whole[split.first_plane : split.first_plane + split.planes])
        lc.broadcast(slab, out=split.interior, group=ALONE)
        split.synchronize()
        case.expect(split.local, with_halos(whole))
    gathered = split.gather(out=case.output(whole), **root)
    case.expect(gathered, whole) if case.at_root else None
    assert case.at_root or gathered is None


OPERATIONS = [all_reduce, reduce, reduce_scatter, broadcast, scatter, gather, all_gather, all_to_all]
OPERATIONS += [all_reduce_indexed, all_reduce_ragged, shuffle, grid]

cases, memory, transport = [*sys.argv[1:], *["100", "host", "mpi"][len(sys.argv) - 1 :]]
if transport == "torch":
    import torch.distributed as dist

    dist.init_process_group("gloo")
if memory == "stand-in":
    StandIn.load()
memories = {"host": [Host], "stand-in": [Host, StandIn, StandIn], "cuda": [Host, Cuda, Cuda]}[memory]
world = lc.world()
ALONE = next(group for group in [lc.new_group([rank]) for rank in world.ranks] if group.is_member)
backwards = lc.new_group(world.ranks[::-1])
# So the world has its shared window from the start, and the other group goes without at first.
lc.all_reduce(np.zeros(2**22, np.uint8))

np.seterr(all="ignore")
first_seed = int(os.environ.get("LOCKSTEP_FIRST_SEED", 100000 * world.size))
for seed in range(first_seed, first_seed + int(cases)):
    # The two lengths have no common factor, so every operation meets every dtype and op in turn.
    operation, reduction = [all_reduce, *OPERATIONS][seed % 13], REDUCTIONS[seed % len(REDUCTIONS)]
    case = Case(seed, reduction, backwards if seed % 3 == 0 else world, memories)
    try:
        operation(case)
    except Exception:
        print(
            f"seed {seed} on rank {case.rank}: {operation.__name__} {reduction} {case.shape} {case.rooted}", flush=True
        )
        raise
if world.rank == 0:
    print(f"{cases} cases passed on {world.size} ranks")
if transport == "torch":
    dist.destroy_process_group()
