"""The lines that PyTorch's NCCL watchdog prints by default, alone and together with the job's dumps."""

import random
import textwrap

import pytest
from formats.written_logs import (
    FAILURE_LINES,
    FRAMES,
    detail_line,
    dump,
    entry,
    failure_line,
    gaps,
    nccl_init,
    nccl_line,
    queued,
    ragged_watchdog_log,
    report,
    signal_line,
    stack_lines,
    timed_out,
    timeout_line,
    verdict,
    write_dumps,
    write_lines,
)
from support.jobs import check, lockstep, query

RAGGED = [("count_mismatch", 38, [2])]
STUCK = [("stuck_call", 38, [])]


@pytest.fixture
def log(tmp_path):
    def write(*parts):
        lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
        return write_lines(tmp_path / "job.log", lines)

    return write


def waiting(ranks, seq=38, **options):
    return [line for rank in ranks for line in timed_out(rank, seq, enqueued=seq + rank, **options)]


@pytest.mark.parametrize("release", FAILURE_LINES)
def test_every_release(log, release):
    assert verdict(log(ragged_watchdog_log(release=release))) == RAGGED
    assert verdict(log(waiting(range(4), release=release))) == STUCK
    assert verdict(log(waiting([0, 1, 3], release=release), signal_line(2, 37, 37))) == [("missing_rank", 38, [2])]


def test_old_releases_name_no_group_no_size_and_no_world_rank(log):
    lines = [
        timeout_line(rank, 5, "BROADCAST" if rank == 1 else "ALLREDUCE", None, prefixed=False) for rank in range(3)
    ]
    assert verdict(log(lines)) == [("op_mismatch", 5, [1])]


def test_any_order_and_any_excerpt_blames_only_the_odd_rank(log):
    chance = random.Random(1)
    whole = ragged_watchdog_log() + [signal_line(rank, 38 + rank, 37) for rank in range(4)]
    assert verdict(log(chance.sample(whole, len(whole)))) == RAGGED
    for _ in range(25):
        excerpt = chance.sample(whole, chance.randint(1, len(whole)))
        described = {rank for rank in range(4) if any(f"[Rank {rank}] Watchdog" in line for line in excerpt)}
        ((kind, seq, suspects),) = verdict(log(excerpt))
        if 2 in described and len(described) > 1:
            assert (kind, seq, suspects) == ("count_mismatch", 38, [2] if len(described) > 2 else sorted(described))
        else:
            assert [(kind, seq, suspects)] == STUCK, excerpt


def test_a_line_that_is_cut_anywhere_accuses_nobody(log):
    for last in (*timed_out(2, 380), signal_line(2, 380, 379)):
        for length in range(40, len(last), 7):
            assert verdict(log(waiting([0, 1], 380), last[:length])) == [("stuck_call", 380, [])], last[:length]


@pytest.mark.parametrize("width", [60, 80, 133])
def test_wrapped_lines(log, width):
    lines = ragged_watchdog_log()
    assert verdict(log(*(textwrap.wrap(line, width) for line in lines))) == RAGGED
    assert verdict(log([line[at : at + width] for line in lines for at in range(0, len(line), width)])) == RAGGED


def test_the_message_is_repeated_as_the_process_ends(log):
    def ending(rank):
        message = timed_out(rank + 4, 38, sizes=(77 if rank == 2 else 100,) * 2, group_rank=rank)[0]
        prefix, text = message.split("cpp:616] ")
        repeat = f"[PG ID 1 PG GUID 7 Rank {rank}] Process group watchdog thread terminated with exception: {text}"
        other = "[rank9]:[E1109 16:13:21.1 ProcessGroupNCCL.cpp:698] To avoid data inconsistency, we take it down."
        return [f"{prefix}cpp:1515] {repeat}", other, f"  what():  {repeat}"]

    assert verdict(log(*map(ending, range(3)))) == [("count_mismatch", 38, [6])]


def test_calls_that_are_only_counted_are_not_said_to_agree(log):
    assert "agreed" not in report(log(ragged_watchdog_log()))


def test_numbers_that_graph_capture_skipped(log):
    lines = [line.replace("completed work: 37", "completed work: 30") for line in waiting([0, 1])]
    assert verdict(log(lines, signal_line(2, 30, 30))) == [("missing_rank", 38, [2])]


def test_a_rank_without_lines_is_not_accused(log):
    path = log(waiting([1, 2, 3]))
    assert verdict(path) == STUCK
    assert "nothing of rank 0" in report(path)
    assert "dmesg" not in report(path)
    assert "the job failed" in report(path)


def test_the_signal_names_the_rank_that_never_came(log):
    path = log(waiting([1, 2]), signal_line(0, 37, 37, " rank 1"), signal_line(1, 39, 37))
    assert verdict(path) == [("missing_rank", 38, [0])]
    assert "saved early" not in report(path)
    assert verdict(log(waiting([0, 2], 1), signal_line(1, -1, -1, "rank 0"))) == [("missing_rank", 1, [1])]


def test_a_rank_that_had_queued_the_call_is_not_missing(log):
    assert verdict(log(waiting([1, 2]), signal_line(0, 38, 37))) == STUCK


def test_a_signal_alone_is_a_failure(log):
    path = log(signal_line(0, 6, 6, " rank 13"))
    assert verdict(path) == [("stuck_call", None, [])]
    assert "timeout on rank 13" in report(path)


def test_ranks_far_apart_are_out_of_step(log):
    path = log(timed_out(0, 341, "BROADCAST", enqueued=346), waiting([1, 2], 345))
    assert verdict(path) == [("call_mismatch", 341, [0])]
    assert "out of step" in report(path)
    assert verdict(log(timed_out(0, 341), waiting([1, 2], 90_000))) == [("call_mismatch", 341, [0])]


def test_ranks_one_call_apart_may_have_lost_a_link(log):
    path = log(timed_out(0, 38, enqueued=39), waiting([1, 2], 39, op="BROADCAST"))
    assert verdict(path) == STUCK
    assert "a link failed" in report(path)


def test_only_the_first_timeout_of_a_rank_counts(log):
    later = timed_out(1, 39, sizes=(5, 5)) + timed_out(1, 40, "BROADCAST")
    assert verdict(log(later, waiting(range(3)))) == STUCK


@pytest.mark.parametrize(
    ("op", "sizes"),
    [
        ("GATHER", lambda rank: (8, 24 * (rank == 0))),
        ("SCATTER", lambda rank: (8, 24 * (rank == 0))),
        ("ALLTOALL_BASE", lambda rank: (5 + rank, 7 - rank)),
        ("COALESCED", lambda rank: (2**64 - 1, rank)),
        ("_REDUCE_SCATTER_BASE", lambda _: (24, 8)),
    ],
)
def test_sizes_that_may_differ(log, op, sizes):
    assert verdict(log(*(timed_out(rank, 38, op, sizes(rank)) for rank in range(3)))) == STUCK


def test_subgroups_go_by_their_shared_name(log, trace):
    def lines(rank):
        size = 7 if rank == 3 else 10 + rank % 2
        own = timed_out(rank, 9, sizes=(size, size), group=(str(1 + rank % 2), "mesh_dp"), group_rank=rank // 2)
        return [*own, signal_line(rank, 6, 6)]

    path = log(*map(lines, range(6)))
    assert verdict(path) == [("count_mismatch", 9, [3])]
    assert lockstep("import", path, "-o", trace).returncode == 0
    names = query(trace, "SELECT name FROM comms WHERE name != 'default_pg' ORDER BY name")
    assert names == [("mesh_dp (group 1)",), ("mesh_dp (group 2)",)]


@pytest.mark.parametrize("release", ["2.3", "2.11"])
def test_sibling_groups_under_one_name_are_not_compared(log, release):
    def lines(rank):
        size = 10 + rank // 2
        return timed_out(rank, 38, sizes=(size, size), group=("1", ""), group_rank=rank % 2, release=release)

    assert verdict(log(*map(lines, range(4)))) == STUCK


def test_a_local_id_does_not_pair_ranks(log):
    def lines(rank):
        return timed_out(rank, 38, sizes=(rank, rank), group=("1", ""), group_rank=rank % 2, release="2.3")

    assert verdict(log(lines(0), lines(3))) == STUCK


def test_a_rank_known_only_from_a_subgroup_is_not_missed_elsewhere(log):
    elsewhere = timed_out(2, 5, group=("3", ""), group_rank=1)
    assert [suspects for _, _, suspects in verdict(log(waiting([0, 1]), elsewhere))] == [[]]


def test_a_rank_that_only_answered_the_signal_is_pointed_out(log):
    path = log(waiting([0, 2], group=("1", "")), signal_line(1, 6, 6, " rank 2"))
    assert verdict(path) == STUCK
    assert "No timeout of rank 1 is shown" in report(path)


def test_different_numbers_without_a_group_prove_nothing(log):
    path = log(timeout_line(0, 120), timeout_line(1, 38, "BROADCAST"))
    assert verdict(path) == STUCK
    assert "If they are on it, the ranks are out of step by #38" in report(path)


def test_a_rank_that_timed_out_elsewhere_before_it_came(log):
    path = log(waiting([0]), timed_out(1, 5, group=("1", "tp")), signal_line(1, 37, 37))
    assert verdict(path) == STUCK
    assert "Rank 1 had not come to it" in report(path)


def test_timeouts_on_two_groups_do_not_tell_their_order(log):
    other = [timed_out(rank, 5, group=("1", "")) for rank in range(2)]
    path = log(waiting([0]), *other, waiting([1]))
    assert [(kind, suspects) for kind, _, suspects in verdict(path)] == [("stuck_call", [])]
    assert "different orders" in report(path)


def test_the_rank_in_the_message_may_be_that_of_another_group(log):
    def lines(rank):
        return [timeout_line(rank, 38, sizes=(77 if rank == 2 else 100,) * 2, group_rank=0), failure_line(rank, 38)]

    assert verdict(log(*map(lines, range(4)))) == RAGGED


def test_sends_count_apart(log):
    path = log(timed_out(0, 38, "SEND"), timed_out(1, 38, "RECV", (7, 7)), timed_out(2, 90, "RECV"))
    assert verdict(path) == [("stuck_call", None, [])]
    assert "in Send" in report(path)


def test_a_restarted_job_is_judged_by_its_first_attempt(log):
    path = log(waiting([0, 1]), waiting([0, 1, 2], 500, time="17:40:00"))
    assert verdict(path) == STUCK
    assert "restarted" in gaps(path)


def sites(path):
    return {(*group["ranks"], group["site"]) for group in check(path)["findings"][0]["groups"]}


def test_the_stack_gives_the_line_also_where_ranks_interleave(log):
    other = [*FRAMES[:2], {"name": "evaluate", "filename": "/home/a/my run/eval.py", "line": 7}]
    own = [
        [*timed_out(0, 38), *stack_lines(0)],
        [*timed_out(1, 38, sizes=(77, 77)), *stack_lines(1, other), ""],
    ]
    expected = {(0, "parallel.py:88"), (1, "eval.py:7")}
    assert sites(log(*own)) == expected
    assert (
        sites(log([f"{rank}: {line}" for pair in zip(*own, strict=True) for rank, line in enumerate(pair)])) == expected
    )


def hung_dumps(tmp_path, ranks=range(4)):
    dumps = [dump([entry(37), queued(38), queued(39)]) if rank in ranks else None for rank in range(4)]
    return write_dumps(tmp_path, dumps)


def test_lines_turn_the_warning_about_dumps_into_an_error(tmp_path, log):
    assert verdict(hung_dumps(tmp_path)) == []
    log(waiting([1]))
    assert verdict(tmp_path) == STUCK
    assert "parallel.py:88" in report(tmp_path)
    assert lockstep("check", *tmp_path.iterdir()).returncode == 1
    assert lockstep("import", tmp_path, "-o", tmp_path / "job.db").returncode == 0
    assert verdict(tmp_path / "job.db") == STUCK
    assert "checked alone" in lockstep("check", tmp_path / "job.log", tmp_path / "job.db").stderr


def test_lines_stand_in_for_a_missing_dump(tmp_path, log):
    hung_dumps(tmp_path, [0, 1, 3])
    log(signal_line(2, 37, 37))
    assert verdict(tmp_path) == [("missing_rank", 38, [2])]
    log(timed_out(2, 38, sizes=(77, 77)))
    assert verdict(tmp_path) == RAGGED


def test_lines_bring_an_older_dump_up_to_date(tmp_path, log):
    write_dumps(hung_dumps(tmp_path), [dump([entry(35), queued(36)])])
    log(waiting(range(4)))
    assert verdict(tmp_path) == STUCK


def test_an_aborted_call_did_not_finish(tmp_path, log):
    write_dumps(tmp_path, [dump([entry(37), *[entry(38)] * (rank != 1)]) for rank in range(4)])
    log(waiting([0, 2, 3]))
    assert verdict(tmp_path) == [("missing_rank", 38, [1])]


def test_dumps_of_another_run_are_noticed(tmp_path, log):
    write_dumps(tmp_path, [dump([entry(38), entry(39)])] * 4)
    log(waiting(range(4), op="BROADCAST"))
    assert "another run" in gaps(tmp_path)
    assert [kind for kind, _, _ in verdict(tmp_path)] == ["stuck_call"]


def test_a_timeout_counts_beside_logs_that_show_no_fault(log):
    nccl = [line for rank in range(4) for line in (nccl_init(rank), nccl_line(rank, 0))]
    for calls in (nccl, [detail_line(rank, 0) for rank in range(4)]):
        assert verdict(log(calls)) == []
        assert verdict(log(calls, waiting([1]))) == [("stuck_call", None, [])]
