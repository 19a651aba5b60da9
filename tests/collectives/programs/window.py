"""Large reductions, and the shared memory behind them. Rank 0 prints the name of each case that all ranks have passed.

usage: window.py CASE...
"""

import contextlib
import functools
import os
import resource
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from lockstep import collectives as lc
from mpi4py import MPI

NAME = "lockstep-window"
# Several turns of the ring on up to 5 ranks, with a short last step.
SHAPE = (29, 131, 173)
LAYOUTS = [
    np.array,
    np.asfortranarray,
    lambda values: np.array(values[::-1])[::-1],
    lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
]


def windows():
    """The size of each window that this process has mapped. It must hold as many open."""
    ranges = [line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if NAME in line]
    files = 0
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files += NAME in os.readlink(link)
    assert files == len(ranges)
    return [int(end, 16) - int(first, 16) for first, end in ranges]


def with_window(group):
    lc.all_reduce(np.zeros(2**22, np.uint8), group=group)
    return group


def inputs_of(group, shape=SHAPE, seed=0):
    """Every member's values. Their sum rounds differently in each order."""
    return [np.random.default_rng([seed, member]).standard_normal(shape) for member in group.ranks]


def check_sum(group, shape=(40_000,), seed=0, **options):
    inputs = inputs_of(group, shape, seed)
    total = lc.all_reduce(inputs[group.rank].copy(), group=group, **options)
    assert np.array_equal(total, functools.reduce(np.add, inputs))


def adds_in_the_order_of_the_ranks():
    group = lc.new_group(world.ranks[::-1])
    inputs = inputs_of(group)
    own, total = inputs[group.rank], functools.reduce(np.add, inputs)
    lengths = [0, *[1] * (group.size - 2), len(total) - group.size + 2]
    for turn, alike in enumerate(LAYOUTS):
        other = LAYOUTS[(turn + rank) % len(LAYOUTS)]
        for place in (alike, other):
            assert np.array_equal(lc.all_reduce(place(own), group=group), total)
        x, out = alike(own), other(np.zeros(SHAPE))
        assert np.array_equal(lc.all_reduce(x, out=out, op="mean", group=group), total / group.size)
        block = lc.reduce_scatter(x, lengths=lengths, group=group)
        assert np.array_equal(block, np.split(total, np.cumsum(lengths))[group.rank]) and np.array_equal(x, own)
        root = turn % group.size
        lc.reduce(x, group_root=root, group=group)
        assert np.array_equal(x, total if group.rank == root else own)
    assert len(windows()) == 1


def it_comes_after_4_mib_and_changes_no_bit():
    group = lc.new_group(world.ranks)
    for done in range(1, 5):
        check_sum(group, (2**17,))
        assert len(windows()) == done // 4


def small_calls_and_pipelined_ones_make_none():
    group = lc.new_group(world.ranks)
    for _ in range(65):
        assert (lc.all_reduce(np.ones(8192), group=group) == world.size).all()
    assert (lc.all_reduce(np.ones(SHAPE), group=group, pipelining="always") == world.size).all()
    assert not windows()


def ranks_that_disagree_unchecked_stay_out_of_it():
    group = lc.new_group(world.ranks)
    total = lc.all_reduce(np.ones(SHAPE), group=group, agreement=False, chunk_bytes=2**23 + rank)
    assert (total == world.size).all() and not windows()


def without_room_on_one_rank_the_bits_are_the_same():
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for short in (0, world.size - 1):
        group = lc.new_group(world.ranks)
        # MPI may make files of its own for the first large messages.
        lc.all_to_all(np.ones(SHAPE), group=group)
        if rank == short:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
        assert (lc.all_reduce(np.ones(SHAPE, np.int64), group=group) == world.size).all()
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        check_sum(group, SHAPE)
        assert not windows()


def many_groups_take_bounded_memory():
    groups = [with_window(lc.new_group(world.ranks)) for _ in range(12)]
    for group in groups:
        check_sum(group)
    assert 4 < len(windows()) < len(groups) and sum(windows()) / world.size <= 10 * 2**20
    del groups, group
    assert not windows()
    group = with_window(lc.new_group(world.ranks))
    check_sum(group)
    assert len(windows()) == 1


def each_rank_frees_it_alone():
    comm = MPI.COMM_WORLD.Dup()
    check_sum(with_window(lc.as_group(comm)))
    if rank > 0:
        MPI.COMM_WORLD.recv(source=rank - 1)
    assert len(windows()) == 1
    comm.Free()
    assert not windows()
    if rank + 1 < world.size:
        MPI.COMM_WORLD.send(None, rank + 1)


def threads_have_a_group_each():
    groups = [lc.new_group(world.ranks) for _ in range(3)]
    with ThreadPoolExecutor(len(groups)) as pool:
        list(pool.map(lambda seed: [check_sum(groups[seed], (300_000,), seed) for _ in range(3)], range(len(groups))))
    assert len(windows()) == len(groups)


def groups_by_host():
    hosts = MPI.COMM_WORLD.allgather(socket.gethostname())
    groups = [lc.new_group([each for each in world.ranks if hosts[each] == host]) for host in sorted(set(hosts))]
    assert len(groups) > 1
    return next(group for group in groups if group.is_member)


def only_a_group_on_one_host_has_one():
    assert (lc.all_reduce(np.full(SHAPE, rank)) == sum(world.ranks)).all() and not windows()
    group = groups_by_host()
    check_sum(group, SHAPE)
    assert len(windows()) == 1


def ranks_in_containers_of_their_own_have_none():
    group = groups_by_host()
    check_sum(group, SHAPE)
    assert not windows()


world = lc.world()
rank = world.rank
for name in sys.argv[1:]:
    globals()[name]()
    if lc.agree(rank) == rank:
        print(name, flush=True)

with_window(world)
MPI.Finalize()
assert not windows()
