"""What the view `messages` holds of each way to pass one."""

from pathlib import Path

import pytest
from support.jobs import alarms, check, line_of, lockstep, query

PROGRAMS = Path(__file__).parent / "programs"
FORMS, RING = PROGRAMS / "forms.c", PROGRAMS / "ring.c"
ROW = "op, peer, tag, any_source, any_tag, count, bytes, state"


def rows(trace, rank, columns=ROW):
    return query(trace, f"SELECT {columns} FROM messages WHERE rank = ? ORDER BY id", rank)


@pytest.mark.parametrize("flags", [[], ["--messages", "--payload", "full"]], ids=["default", "all"])
@pytest.mark.every_mpi
def test_each_form_is_one_message_with_what_it_matched(mpi, trace, flags):
    assert mpi.record(trace, 2, mpi.compile(FORMS), "one_way", flags=flags).returncode == 0
    sends = ["send", "ssend", "bsend", "isend", "issend", "send_init"]
    sent = [(op, 1, tag, 0, 0, tag, 4 * tag, "done") for tag, op in enumerate(sends, 1)]
    assert rows(trace, 0) == [*sent, sent[-1]]
    assert rows(trace, 1) == [
        ("recv", 0, 1, 1, 1, 8, 4, "done"),
        ("mrecv", 0, 2, 0, 0, 2, 8, "done"),
        ("imrecv", 0, 3, 0, 0, 3, 12, "done"),
        ("irecv", 0, 4, 1, 0, 4, 16, "done"),
        ("recv", 0, 5, 0, 0, 5, 20, "done"),
        *[("recv_init", 0, 6, 0, 1, 6, 24, "done")] * 2,
        ("irecv", 0, 7, 0, 0, 7, 28, "cancelled"),
    ]
    first = ("send", "MPI_COMM_WORLD", "[1]", "int32", "cpu", line_of(FORMS, "the first send"), "sends")
    assert rows(trace, 0, "direction, comm, shape, dtype, device, site, function")[0] == first
    assert rows(trace, 1, "direction, shape, site")[1] == ("receive", "[2]", line_of(FORMS, "the matched receive"))
    assert query(
        trace, "SELECT count(*) FROM messages WHERE wait_ns < enter_ns OR exit_ns < coalesce(wait_ns, enter_ns)"
    ) == [(0,)]
    assert query(trace, "SELECT op FROM calls") == [("finalize",)] * 2
    assert (check(trace)["calls"], alarms(trace)) == (2, [])


@pytest.mark.every_mpi
def test_an_exchange_is_a_send_and_a_receive(mpi, trace):
    assert mpi.record(trace, 2, mpi.compile(FORMS), "exchanges").returncode == 0
    ops = ["sendrecv", "sendrecv_replace", *["isendrecv", "sendrecv"] * (mpi.abi != "openmpi")]
    sizes = dict(enumerate([4, 12, 16, 20], 1))
    for rank in (0, 1):
        assert rows(trace, rank, "op, direction, peer, tag, bytes, state") == [
            (op, direction, 1 - rank, tag, sizes[tag], "done")
            for tag, op in enumerate(ops, 1)
            for direction in ("send", "receive")
        ]
    assert alarms(trace) == []


def test_a_peer_on_an_intercommunicator_is_of_the_other_group(mpi, trace):
    mpi.record(trace, 2, mpi.compile(FORMS), "across_groups")
    assert query(trace, "SELECT DISTINCT rank, peer, comm_peer FROM messages ORDER BY rank") == [(0, 1, 0), (1, 0, 0)]
    assert [each["message"] for each in alarms(trace)] == [
        "Rank 1 sends float32[1], but rank 0 receives it as int32[1]."
    ]


@pytest.mark.parametrize("binding", ["-DMODULE", "-DF08"])
def test_fortran_has_its_lines_and_wildcards(mpi, trace, binding):
    source = PROGRAMS / "forms.F90"
    mpi.record(trace, 2, mpi.compile(source, binding, "-w"), flags=["--messages"])
    assert rows(trace, 0, "op, tag, state") == [("isend", 1, "done"), ("isend", 2, "done"), ("send", 3, "done")]
    assert rows(trace, 1, "peer, tag, bytes") == [(0, 1, 4), (0, 2, 8), (0, 3, 16)]
    (finding,) = alarms(trace)
    assert [group["site"] for group in finding["groups"]] == [line_of(source, "! integers"), line_of(source, "! reals")]


@pytest.mark.parametrize("mode", ["map", "write"])
@pytest.mark.parametrize(("flags", "kept"), [([], 256), (["--messages"], 4000)], ids=["default", "all"])
def test_the_latest_messages_are_kept(mpi, trace, flags, kept, mode):
    mpi.record(trace, 3, mpi.compile(RING), "none", 1000, flags=flags, env={"LOCKSTEP_SPOOL_MODE": mode})
    numbers = "count(*), min(id % (1 << 40)), max(id % (1 << 40)), sum(state = 'done')"
    assert query(trace, f"SELECT {numbers} FROM messages GROUP BY rank") == [(kept, 4000 - kept, 3999, kept)] * 3
    # The last 40 steps come after the last reduction.
    before = "SELECT count(*) FROM messages JOIN calls ON calls.id = next_call WHERE calls.op = 'finalize'"
    assert query(trace, before) == [(3 * 4 * 40,)]
    assert alarms(trace) == []


def test_sigkill_loses_no_message(mpi, trace):
    mpi.record(trace, 2, mpi.compile(RING), "kill", 300, flags=["--messages"])
    assert rows(trace, 1, "state = 'open', count(*) OVER ()")[-5:] == [(0, 1200), *[(1, 1200)] * 4]


def test_a_stripped_and_merged_trace_keeps_its_messages_but_not_their_data(mpi, trace, tmp_path):
    mpi.record(trace, 2, mpi.compile(RING), "reuse", 3, flags=["--messages", "--payload", "full"])
    assert query(trace, "SELECT count(*) FROM data") != [(0,)]
    everything = "SELECT * FROM messages ORDER BY rank, id"
    merged, stripped = tmp_path / "merged.db", tmp_path / "stripped.db"
    assert lockstep("merge", trace, "-o", merged).returncode == 0
    assert lockstep("strip", merged, "-o", stripped, "--checksums").returncode == 0
    assert query(stripped, everything) == query(merged, everything) != []
    assert query(stripped, "SELECT count(*) FROM data") == [(0,)]
    assert [[each["kind"] for each in alarms(file)] for file in (merged, stripped)] == [["buffer_modified"], []]
