import os
import random
import textwrap

import pytest
from formats.written_logs import (
    detail_line,
    fingerprint,
    gaps,
    mismatch_error,
    ragged_detail_log,
    report,
    verdict,
    write_lines,
)
from support.jobs import check, lockstep, query

RAGGED = [("shape_mismatch", 38, [2])]
# The later ones put look-alike calls on subgroups just where they mislead.
SEEDS = sorted({*range(int(os.environ.get("LOCKSTEP_SEEDS", "8"))), 15, 23, 36, 47, 103})


@pytest.fixture
def log(tmp_path):
    return lambda lines: write_lines(tmp_path / "job.log", lines)


def agreeing(seqs, ranks=range(4)):
    return [detail_line(rank, seq) for seq in seqs for rank in ranks]


def test_four_pasted_lines_name_the_rank_and_the_shapes(log):
    (finding,) = check(log(ragged_detail_log(first=38)))["findings"]
    assert (finding["kind"], finding["seq"], finding["suspects"]) == RAGGED[0]
    groups = {tuple(group["ranks"]): (group["shape"], group["dtype"], group["device"]) for group in finding["groups"]}
    assert groups == {(2,): ([77, 1], "float32", "cuda"), (0, 1, 3): ([100, 1], "float32", "cuda")}


def test_old_releases_print_no_prefix(log):
    assert verdict(log(ragged_detail_log(prefixed=False))) == RAGGED


def test_numbers_may_start_anywhere_and_leap(log):
    assert check(log(agreeing([3_000_000_000, 3_000_000_001, 3_000_000_007])))["findings"] == []


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"op": "BROADCAST"}, "op_mismatch"),
        ({"op": "BARRIER", "shape": None}, "op_mismatch"),
        ({"dtype": "BFloat16"}, "dtype_mismatch"),
        ({"shape": ()}, "shape_mismatch"),
    ],
)
def test_each_field_is_compared(log, fields, kind):
    lines = [*agreeing([0]), *agreeing([1], [0, 2, 3]), detail_line(1, 1, **fields)]
    assert verdict(log(lines)) == [(kind, 1, [1])]


@pytest.mark.parametrize(
    "op", ["BROADCAST", "REDUCE", "GATHER", "SCATTER", "ALLGATHER", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"]
)
def test_shapes_are_compared_in_every_operation(log, op):
    lines = [detail_line(rank, 0, op, shape=(5 if rank == 3 else 6,)) for rank in range(4)]
    assert verdict(log(lines)) == [("shape_mismatch", 0, [3])]


def test_an_operation_of_a_later_release_is_no_fault(log):
    assert check(log([detail_line(rank, 0, "TELEPORT") for rank in range(4)]))["findings"] == []


def test_a_log_that_ends_early_is_a_missing_rank_with_a_caveat(log):
    path = log(agreeing(range(5)) + agreeing([5], [0, 2, 3]))
    assert verdict(path) == [("missing_rank", 5, [1])]
    assert "saved" in lockstep("check", path).stdout


def test_a_rank_without_lines_is_a_coverage_gap(log):
    path = log(agreeing(range(5), [0, 2, 3]))
    assert verdict(path) == []
    assert "ank 1" in gaps(path)


@pytest.mark.parametrize("dropped", range(1, 4))
def test_a_tail_may_start_in_the_middle_of_a_call(log, dropped):
    assert verdict(log(ragged_detail_log(first=35)[dropped:])) == RAGGED


def test_a_line_cut_anywhere_changes_nothing(log):
    lines = ragged_detail_log()
    for number, length in enumerate(range(20, 260, 2)):
        lines[number + 4] = lines[number + 4][:length]
    assert verdict(log(lines)) == RAGGED


def test_lines_may_run_into_each_other(log):
    lines = ragged_detail_log()
    joined = [one[:170] + other for one, other in zip(lines[::2], lines[1::2], strict=True)]
    assert verdict(log(joined)) == RAGGED


@pytest.mark.parametrize("width", [72, 80, 100, 120])
def test_lines_may_be_wrapped(log, width):
    lines = [
        part for line in ragged_detail_log(first=37) for part in textwrap.wrap(line, width, break_long_words=False)
    ]
    assert verdict(log(lines)) == RAGGED


@pytest.mark.parametrize("width", [80, 97, 132])
def test_a_terminal_may_break_lines_inside_words(log, width):
    long, short = fingerprint(38), fingerprint(38, shape=(77, 1))
    errors = [mismatch_error(rank, long, 2, short, f"[rank{rank}]: ") for rank in (0, 1, 3)]
    for lines in (ragged_detail_log(first=37), errors):
        assert verdict(log([line[at : at + width] for line in lines for at in range(0, len(line), width)])) == RAGGED


def test_an_excerpt_of_one_subgroup(log):
    lines = [detail_line(4 + own, 9, group_rank=own, shape=(7 if own == 1 else 8,)) for own in range(4)]
    assert verdict(log(lines)) == [("shape_mismatch", 9, [5])]


def test_a_console_log_may_repeat_the_ranks_own_files(tmp_path):
    lines = ragged_detail_log()
    write_lines(tmp_path / "console.txt", [f"[default0]:{line}" for line in lines])
    for rank in range(4):
        write_lines(tmp_path / f"stderr{rank}.log", [line for line in lines if f"[rank{rank}]" in line])
    assert verdict(tmp_path) == RAGGED
    assert check(tmp_path)["calls"] == len(lines)


def test_a_restarted_job_numbers_its_calls_again(log):
    assert verdict(log(agreeing(range(9)) + ragged_detail_log())) == RAGGED


def test_errors_alone_give_the_verdict_and_the_line(log):
    long, short = fingerprint(38), fingerprint(38, shape=(77, 1))
    lines = []
    for rank in (0, 1, 3):
        prefix = f"[rank{rank}]: "
        lines += [
            prefix + "Traceback (most recent call last):",
            prefix + '  File "/home/a/parallel.py", line 88, in sync_buffer',
            prefix + '  File "/env/site-packages/torch/distributed/distributed_c10d.py", line 9, in all_reduce',
            mismatch_error(rank, long, 2, short, prefix),
        ]
    path = log([*lines, mismatch_error(0, long, 2, short)])
    assert verdict(path) == RAGGED
    assert "parallel.py:88 in sync_buffer" in lockstep("check", path).stdout


def test_an_error_of_a_release_without_numbers(log):
    error = mismatch_error(0, fingerprint(None), 1, fingerprint(None, "REDUCE"))
    assert verdict(log([error])) == [("op_mismatch", 0, [0, 1])]


def test_the_oldest_errors_name_no_peer(log):
    lines = [
        f"RuntimeError: Detected mismatch between collectives on ranks. Rank {rank} is running inconsistent "
        f"collective: {fingerprint(None, shape=(3 if rank == 1 else 4,))[:-1]}"
        for rank in range(3)
    ]
    assert verdict(log(lines)) == [("shape_mismatch", 0, [1])]


def test_a_misprinted_peer_is_not_believed(log):
    error = mismatch_error(0, fingerprint(7), 1, fingerprint(0, "GATHER", None), "[rank0]: ")
    path = log([error])
    assert verdict(path) == [("call_mismatch", 7, [0, 1])]
    assert "a tensor of 1 dimension" in report(path)
    with_lines = log([detail_line(0, 7), detail_line(1, 7, shape=(5,)), detail_line(2, 7), error])
    assert verdict(with_lines) == [("shape_mismatch", 7, [1])]


def test_calls_that_met_under_different_numbers(log):
    barrier = fingerprint(12, "BARRIER", None)
    lines = [mismatch_error(rank, fingerprint(11), 2, barrier, f"[rank{rank}]: ") for rank in range(2)]
    assert verdict(log(lines)) == [("op_mismatch", 12, [2])]


def test_a_refusal_is_an_error_whatever_the_fields_show(log):
    path = log([mismatch_error(0, fingerprint(5), 1, fingerprint(3))])
    assert verdict(path) == [("call_mismatch", 5, [0, 1])]
    assert "send and recv" in report(path)
    other_shape = mismatch_error(0, fingerprint(5), 1, fingerprint(5, shape=(100,)))
    assert verdict(log([other_shape])) == [("call_mismatch", 5, [0, 1])]


def test_a_refusal_that_is_cut_anywhere_is_never_fine(log):
    calls = [detail_line(rank, 4) for rank in range(2)]
    error = mismatch_error(0, fingerprint(5), 1, fingerprint(5, shape=(77, 1)), "[rank0]: ")
    for length in range(error.index(" on ranks"), len(error), 23):
        assert lockstep("check", log([error[:length]])).returncode != 0, error[:length]
        assert verdict(log([*calls, error[:length]])) != [], error[:length]


def grid_job(seed, groups, steps=60):
    """Lines of a correct job that calls on its groups in a random order. Returns them with each group's next number."""
    chance = random.Random(seed)
    numbers = [0] * len(groups)
    lines = []
    for _ in range(steps):
        which = chance.randrange(len(groups))
        for index, members in enumerate(groups[which]):
            shape = (chance.choice([1, 1, 8]) + (index if seed % 2 else 0),)
            lines += [
                detail_line(rank, numbers[which], group_rank=own, shape=shape) for own, rank in enumerate(members)
            ]
        numbers[which] += 1
    return lines, numbers


GRID = [[range(4)], [(0, 1), (2, 3)], [(0, 2), (1, 3)], [range(4)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_unnamed_groups_never_accuse_a_correct_job(log, seed):
    lines, _ = grid_job(seed, GRID)
    assert check(log(lines))["findings"] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_an_excerpt_of_a_correct_job_shows_no_mismatch(log, seed):
    lines, _ = grid_job(seed, GRID)
    chance = random.Random(seed)
    excerpt = lines[chance.randrange(60) : -chance.randrange(1, 60)]
    assert {kind for kind, _, _ in verdict(log(excerpt))} <= {"missing_rank"}


@pytest.mark.parametrize("seed", range(6))
def test_without_prefixes_subgroups_accuse_no_one(log, seed):
    lines, _ = grid_job(seed, GRID[:3] if seed % 3 else GRID[1:3])
    assert verdict(log([line.split(":", 1)[1] for line in lines])) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_on_the_default_group_is_found_among_subgroups(log, seed):
    lines, numbers = grid_job(seed, GRID[:3])
    bad = seed % 4
    lines += [detail_line(rank, numbers[0], shape=(77 if rank == bad else 100,)) for rank in range(4)]
    assert verdict(log(lines)) == [("shape_mismatch", numbers[0], [bad])]


def test_a_refused_call_on_a_subgroup_names_world_ranks(log):
    lines, numbers = grid_job(0, GRID[:3])
    seq = numbers[2]
    lines += [detail_line(1, seq, group_rank=0), detail_line(3, seq, group_rank=1, shape=(77, 1))]
    lines.append(mismatch_error(0, fingerprint(seq), 1, fingerprint(seq, shape=(77, 1)), "[rank1]: "))
    assert verdict(log(lines)) == [("shape_mismatch", seq, [1, 3])]


def test_the_only_subgroup_is_compared(log, trace):
    lines = agreeing([0]) + [
        detail_line(rank, 0, group_rank=rank - 1, dtype="Long" if rank == 3 else "Float") for rank in (1, 2, 3)
    ]
    assert lockstep("import", log(lines), "-o", trace).returncode == 0
    assert query(trace, "SELECT kind, seq FROM findings") == [("dtype_mismatch", 0)]
    assert verdict(trace) == [("dtype_mismatch", 0, [3])]
