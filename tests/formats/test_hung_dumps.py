"""Flight Recorder dumps as the NCCL back end writes them, with calls that were queued and never finished."""

import pytest
from formats.written_logs import alarms, as_json, dump, entry, queued, report, verdict, with_status, write_dumps
from support.jobs import check, lockstep, query

TWO_GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1, 2, 3]}
PAIRS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}
STUCK = [("warning", "stuck_call", 2, [])]


@pytest.fixture
def job(tmp_path):
    def write(calls_of, groups=None):
        return write_dumps(tmp_path / "dumps", [dump([entry(1), *calls_of(rank)], groups) for rank in range(4)])

    return write


def on(name, purpose="undefined"):
    return {"group": (name, purpose), "pg_id": 1}


def ahead(rank):
    """How far a host has queued depends only on where it next synchronises."""
    return [queued(seq) for seq in range(2, 3 + rank)]


def transfer(title, number=1, **fields):
    return queued(1, title, is_p2p=True, p2p_seq_id=number, **fields)


def test_later_entries_prove_nothing(job):
    assert alarms(job(ahead)) == STUCK
    assert verdict(job(lambda rank: ahead(rank) * (rank != 2))) == [("missing_rank", 2, [2])]


def test_a_hang_in_the_very_first_call(tmp_path):
    assert verdict(write_dumps(tmp_path, [dump([queued(1)] * (rank != 2)) for rank in range(4)])) == [
        ("missing_rank", 1, [2])
    ]


def test_a_call_that_was_retired_unfinished_has_timed_out(job):
    assert verdict(job(lambda rank: [queued(2, retired=rank == 1)])) == [("stuck_call", 2, [])]


def test_crossed_order(job):
    def calls(rank):
        both = [queued(2), queued(1, **on("1"))]
        return both[::-1] if rank == 3 else both

    ((kind, _, suspects),) = verdict(job(calls, TWO_GROUPS))
    assert (kind, suspects) == ("deadlock", [3])


def test_a_rank_that_is_held_up_on_another_group_is_not_missing(job):
    def calls(rank):
        if rank == 2:
            return []
        if rank == 3:
            return [queued(1, **on("2", "mesh_tp"))]
        return [entry(1, **on("1", "mesh_tp")), queued(1, **on(str(3 + rank), "mesh_dp"))]

    path = job(calls, PAIRS)
    assert {(kind, *suspects) for kind, _, suspects in verdict(path)} == {("missing_rank", 2)}
    assert "mesh_" in report(path)


def test_the_call_that_lacks_nobody_is_the_stuck_one(job):
    def calls(rank):
        across = queued(1, **on(str(3 + rank % 2), "mesh_dp"))
        return [entry(7, **on("1")), across] if rank < 2 else [queued(7, **on("2", "mesh_tp")), across]

    path = job(calls, PAIRS)
    assert alarms(path) == [("warning", "stuck_call", 7, [])]
    assert "dmesg" in report(path)


def test_an_open_entry_before_a_finished_one_has_finished(job):
    assert alarms(job(lambda rank: [queued(2, "allreduce_coalesced"), entry(3)])) == []


@pytest.mark.parametrize("encode", [as_json, lambda each: as_json(each).replace(b": 2,", b': "2",')])
def test_the_status_tells_what_the_entries_do_not(tmp_path, encode):
    dumps = [with_status(dump([entry(1), queued(2)]), pg0=(2, 2))] * 4
    assert alarms(write_dumps(tmp_path, dumps, encode=encode)) == []


def test_graph_capture(tmp_path):
    calls = [entry(1), entry(9), queued(12, "allreduce_coalesced")]
    assert check(write_dumps(tmp_path, [with_status(dump(calls), pg0=(9, 9))] * 4))["findings"] == []
    dumps = [
        with_status(dump(calls[:2] + [queued(20)] * (rank != 1)), pg0=(9 + 11 * (rank != 1), 9)) for rank in range(4)
    ]
    assert verdict(write_dumps(tmp_path, dumps)) == [("missing_rank", 20, [1])]


def test_the_status_outlasts_the_ring_buffer(tmp_path):
    def one(rank):
        if rank != 1:
            return with_status(dump([entry(6, **on("1")), queued(7, **on("1"))], TWO_GROUPS), pg1=(7, 6))
        return with_status(dump([entry(6, **on("1")), entry(1), entry(2)], TWO_GROUPS, keep=2), pg0=(2, 2), pg1=(6, 6))

    assert verdict(write_dumps(tmp_path, map(one, range(4)))) == [("missing_rank", 7, [1])]


def test_the_stuck_call_may_have_left_the_ring_buffer(tmp_path):
    dumps = [with_status(dump(ahead(9 + rank), keep=3), pg0=(11 + rank, 1)) for rank in range(4)]
    assert alarms(write_dumps(tmp_path, dumps)) == STUCK


def test_a_scatter_has_its_sides_swapped(job):
    def calls(rank, odd=None):
        others = {"output_sizes": [[0]], "output_dtypes": ["Undefined"]}
        return [entry(2, "scatter", (7 if rank == odd else 8,), **{"output_sizes": [[8]] * 4} if rank == 0 else others)]

    assert check(job(calls))["findings"] == []
    assert verdict(job(lambda rank: calls(rank, odd=2))) == [("shape_mismatch", 2, [2])]


@pytest.mark.parametrize(
    ("part", "closing", "op"),
    [
        ("_broadcast_oop", "ALLGATHER_coalesced", "allgatherv"),
        ("_reduce_oop", "REDUCE_SCATTER_coalesced", "reduce_scatter"),
    ],
)
def test_uneven_calls(tmp_path, job, trace, part, closing, op):
    def batch(sizes):
        return [*(queued(2, part, (size,)) for size in sizes), entry(2, closing, input_sizes=[], output_sizes=[])]

    path = job(lambda _: batch([3, 5, 1, 8]))
    assert check(path)["findings"] == []
    assert lockstep("import", path, "-o", trace).returncode == 0
    assert query(trace, "SELECT DISTINCT op FROM calls WHERE seq = 2") == [(op,)]
    assert verdict(job(lambda rank: batch([3, 5, 1, 9 if rank == 1 else 8])))[0][:2] == ("count_mismatch", 2)
    cut = [dump(batch([3, 5, 1, 8]), keep=5 - rank) for rank in range(4)]
    assert alarms(write_dumps(tmp_path / "cut", cut)) == []


def test_receives_that_wait_for_each_other(job):
    path = job(
        lambda rank: [transfer(f"recv {rank}<-{rank ^ 1}"), transfer(f"send {rank}->{rank ^ 1}", 2)] * (rank < 2)
    )
    assert verdict(path) == [("deadlock", None, [0, 1])]
    assert "parallel.py:88" in report(path)


def test_peers_are_ranks_in_the_group(job):
    path = job(lambda rank: [transfer(f"recv {rank // 2}<-{1 - rank // 2}", **on("4"))] * (rank % 2), PAIRS)
    assert verdict(path) == [("deadlock", None, [1, 3])]


def test_a_receive_against_a_collective(job):
    path = job(lambda rank: [transfer("recv 3<-0"), queued(2)] if rank == 3 else [queued(2)])
    assert [(kind, suspects) for kind, _, suspects in verdict(path)] == [("deadlock", [0, 3])]


def test_a_send_that_has_met_its_receive_is_no_deadlock(job):
    path = job(lambda rank: [[transfer("send 0->1")], [transfer("recv 1<-0")], [], []][rank])
    assert alarms(path) == [("warning", "stuck_call", None, [])]


def test_a_receive_from_an_idle_rank(job):
    assert verdict(job(lambda rank: [transfer("recv 0<-3", retired=True)] * (rank == 0))) == [
        ("missing_rank", None, [3])
    ]


def test_only_the_closing_entry_of_a_batch_of_sends_completes(job):
    def calls(rank, closing=entry):
        parts = [transfer(f"recv {rank}<-{rank ^ 1}"), transfer(f"send {rank}->{rank ^ 1}")]
        return [*parts, closing(1, "coalesced", p2p_seq_id=1)]

    assert alarms(job(calls)) == []
    assert alarms(job(lambda rank: calls(rank, queued))) == [("warning", "stuck_call", None, [])]


def test_a_start_reaches_the_trace_where_it_was_timed(job, trace):
    started = {"state": "started", "time_discovered_started_ns": 1_700_000_000_001_000_700}
    assert lockstep("import", job(lambda _: [queued(2, **started), queued(3)]), "-o", trace).returncode == 0
    rows = query(trace, "SELECT seq, started_ns, finished_ns FROM calls WHERE rank = 0 AND seq > 1 ORDER BY seq")
    assert rows == [(2, 1_000_700, None), (3, None, None)]
