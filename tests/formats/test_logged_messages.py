"""Sends and receives in Flight Recorder's dumps, NCCL's log and the watchdog's lines."""

import random

import pytest
from formats.written_logs import (
    alarms,
    as_json,
    as_pickle,
    dump,
    entry,
    gaps,
    nccl_init,
    nccl_line,
    queued,
    report,
    timed_out,
    verdict,
    write_dumps,
    write_lines,
)
from support.jobs import check, lockstep, query

PAIR = {"0": [0, 1]}
MISMATCH = [("message_mismatch", None, [0, 1])]


def at(line):
    return [{"name": "step", "filename": "/home/a/pipeline.py", "line": line}]


def send(rank, peer, number=1, shape=(4, 8), make=entry, **fields):
    return make(1, f"send {rank}->{peer}", shape, is_p2p=True, p2p_seq_id=number, frames=at(10), **fields)


def receive(rank, peer, number=1, shape=(4, 8), make=entry, **fields):
    return make(1, f"recv {rank}<-{peer}", shape, is_p2p=True, p2p_seq_id=number, frames=at(20), **fields)


def batch(number, *members, closing=entry):
    """Its members never complete."""
    unfinished = {"state": "scheduled", "retired": False, "p2p_seq_id": number}
    return [*(each | unfinished for each in members), closing(1, "coalesced", is_p2p=True, p2p_seq_id=number)]


@pytest.fixture
def job(tmp_path):
    def write(*entries, groups=PAIR, keep=None, encode=as_pickle):
        dumps = [dump([entry(1), *own], groups, keep) for own in entries]
        return write_dumps(tmp_path / "dumps", dumps, encode=encode)

    return write


def imported(path, trace, sql):
    result = lockstep("import", path, "-o", trace)
    assert result.returncode == 0, result.stderr
    return query(trace, sql)


@pytest.mark.parametrize("encode", [as_pickle, as_json])
def test_the_view_has_them_and_the_calls_do_not(job, trace, encode):
    path = job(
        [send(0, 1), entry(2), *batch(2, send(0, 1, dtype="Half"), receive(0, 1, shape=(3,)), closing=queued)],
        [receive(1, 0), entry(2), *batch(2, send(1, 0, shape=(3,)), receive(1, 0, dtype="Half"))],
        encode=encode,
    )
    columns = "rank, op, peer, shape, dtype, bytes, state, site, next_call % 256"
    assert imported(path, trace, f"SELECT {columns} FROM messages ORDER BY id") == [
        (0, "send", 1, "[4, 8]", "float32", 128, "done", "pipeline.py:10", 1),
        (0, "send", 1, "[4, 8]", "float16", 64, "queued", "pipeline.py:10", 2),
        (0, "recv", 1, "[3]", "float32", 12, "queued", "pipeline.py:20", 2),
        (1, "recv", 0, "[4, 8]", "float32", 128, "done", "pipeline.py:20", 1),
        (1, "send", 0, "[3]", "float32", 12, "done", "pipeline.py:10", 2),
        (1, "recv", 0, "[4, 8]", "float16", 64, "done", "pipeline.py:20", 2),
    ]
    assert query(trace, "SELECT enter_ns, exit_ns FROM messages ORDER BY id LIMIT 1") == [(1_000_000, 1_005_000)]
    assert check(trace)["calls"] == 4


@pytest.mark.parametrize(
    ("theirs", "told"),
    [
        ({"shape": (4, 7)}, "has room only for float32[4, 7]"),
        ({"shape": (4, 9), "make": queued, "retired": True}, "expects float32[4, 9]"),
        ({"shape": (8, 4)}, "receives it as float32[8, 4]"),
        ({"dtype": "Int"}, "receives it as int32[4, 8]"),
    ],
)
def test_ends_that_differ(job, trace, theirs, told):
    path = job([send(0, 1)], [receive(1, 0, **theirs)])
    assert verdict(path) == MISMATCH
    assert all(text in report(path) for text in (told, "pipeline.py:10", "pipeline.py:20"))
    imported(path, trace, "SELECT 1")
    assert verdict(trace) == MISMATCH


def test_peers_in_a_batch_on_a_subgroup(job):
    on = {"group": ("1", "pp"), "pg_id": 1}
    sends = batch(1, send(0, 1, **on), closing=lambda *given, **fields: entry(*given, **fields, **on))
    path = job([], sends, [], [receive(1, 0, dtype="Long", **on)], groups={"0": [0, 1, 2, 3], "1": [1, 3]})
    assert verdict(path) == [("message_mismatch", None, [1, 3])]


def test_a_dump_of_nothing_but_messages(tmp_path):
    dumps = [dump([send(0, 1)], PAIR), dump([receive(1, 0, dtype="Long")], PAIR)]
    assert verdict(write_dumps(tmp_path, dumps)) == MISMATCH


def test_no_dump_shows_that_a_message_was_never_received(job):
    assert check(job([send(0, 1), send(0, 1, 2)], [receive(1, 0)]))["findings"] == []


def test_an_empty_message_needs_no_partner(job):
    assert check(job([send(0, 1, shape=(0,)), send(0, 1, 2)], [receive(1, 0)]))["findings"] == []


def test_a_receive_whose_send_has_finished_misses_nobody(job):
    assert verdict(job([send(0, 1)], [receive(1, 0, make=queued, retired=True)])) == [("stuck_call", None, [])]


@pytest.mark.parametrize("keep", [None, 2])
def test_a_deadlock_tells_what_each_rank_sent_and_waits_for(job, keep):
    path = job([send(0, 1), receive(0, 1, 2, (3,), queued)], [receive(1, 0), receive(1, 0, 2, (9,), queued)], keep=keep)
    assert verdict(path) == [("deadlock", None, [0, 1])]
    said = report(path)
    assert "Rank 0 waits for float32[3] from rank 1" in said and "Rank 1 waits for float32[9] from rank 0" in said
    assert "sent float32[4, 8] to rank 1" in said


def test_a_part_of_a_batch_that_went_through_is_not_waited_for(job):
    first = batch(1, send(0, 1), receive(0, 2), closing=queued)
    path = job(first, [receive(1, 0), queued(2)], [], groups={"0": [0, 1, 2]})
    assert {(kind, *suspects) for kind, _, suspects in verdict(path)} == {("missing_rank", 2)}


def correct_traffic(generator):
    """Two ranks' entries, with a shape of its own for each message, and batches where the generator likes."""
    entries = [[], []]
    for number in range(1, 13):
        sender, shape = generator.randrange(2), (number,)
        for rank, make in ((sender, send), (1 - sender, receive)):
            message = make(rank, 1 - rank, number, shape)
            entries[rank] += batch(number, message) if generator.random() < 0.5 else [message]
    return entries


@pytest.mark.parametrize("seed", range(6))
def test_a_dump_that_lacks_entries_pairs_nothing(tmp_path, trace, seed):
    generator = random.Random(seed)
    dumps = [dump(own, PAIR) for own in correct_traffic(generator)]
    assert check(write_dumps(tmp_path / "whole", dumps))["findings"] == []
    entries = dumps[seed % 2]["entries"]
    first = 0 if seed < 4 else 3
    del entries[first : first + generator.randrange(2, 7)]
    path = write_dumps(tmp_path / "cut", dumps)
    assert alarms(path) == []
    assert f"receives of rank {seed % 2} were not compared" in gaps(path)
    assert imported(path, trace, "SELECT count(*) > 12 FROM messages") == [(1,)]
    assert alarms(trace) == []


@pytest.mark.parametrize("title", ["nccl:send", "nccl:send 0->7", "nccl:send 1->1", "gloo:send 0->1"])
def test_an_entry_without_a_sure_peer_shifts_no_other(job, title):
    assert alarms(job([send(0, 1, shape=(5,), profiling_name=title), send(0, 1, 2)], [receive(1, 0, shape=(5,))])) == []


def nccl_log(*lines, first_op_count=0):
    """Rank 1 receives 99 elements of 100."""
    ends = [nccl_line(0, first_op_count, "Send", root=1, size=2), nccl_line(1, 0, "Recv", count=99, size=2)]
    return [nccl_init(0, 2), nccl_init(1, 2), *lines, *ends]


def test_nccl_s_log(tmp_path, trace):
    path = write_lines(tmp_path / "job.log", nccl_log())
    assert verdict(path) == MISMATCH
    path = write_lines(tmp_path / "job.log", nccl_log(*(nccl_line(rank, 0, size=2) for rank in range(2))))
    assert imported(path, trace, "SELECT rank, op, peer, count, bytes, device, next_call % 256 FROM messages") == [
        (0, "ncclsend", 1, 100, 400, "cuda:0", 1),
        (1, "ncclrecv", 0, 99, 396, "cuda:1", 1),
    ]
    assert verdict(trace) == MISMATCH


@pytest.mark.parametrize(
    "lines", [nccl_log(first_op_count=9), nccl_log(nccl_line(0, 0, "Send", size=2).partition(" datatype")[0])]
)
def test_an_nccl_log_that_lacks_lines_pairs_nothing(tmp_path, lines):
    path = write_lines(tmp_path / "job.log", lines)
    assert alarms(path) == []
    assert "not compared with their partners" in gaps(path)


@pytest.mark.parametrize(("first", "second"), [("RECV", "RECV"), ("SEND", "SEND"), ("SEND", "RECV")])
def test_timeouts_in_one_direction_get_a_hint(tmp_path, first, second):
    path = write_lines(tmp_path / "job.log", [*timed_out(0, 4, first), *timed_out(1, 4, second)])
    assert verdict(path) == [("stuck_call", None, [])]
    assert ("may wait for each other" in report(path)) == (first == second)
