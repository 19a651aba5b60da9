"""Calls that fail, ranks that end or wait, and the guard."""

import re
import signal
from pathlib import Path

import pytest
from capture.scenarios import at, build, column, endings, labelled, preloaded, record, verdicts
from support.jobs import LOCKSTEP, MPIS, alarms, finish, kill, line_of, query, start

KILL_ON_HANG = ["--hang-after", "2", "--on-hang", "kill"]


@pytest.mark.parametrize(
    ("scenario", "kind"), [("null_communicator", "not_member"), ("sum_of_derived_type", "op_on_derived_type")]
)
@pytest.mark.every_mpi
def test_a_fatal_error_is_in_the_trace_before_mpi_aborts(mpi, trace, scenario, kind):
    result = record(mpi, trace, 1, "faults", scenario, succeeds=False)
    assert "MPI_Allreduce" in result.stderr or mpi.abi == "openmpi", "MPI's own message should still name the call"
    ((op, code, exit_ns),) = query(trace, "SELECT op, error_code, exit_ns FROM calls")
    assert (op, exit_ns) == ("allreduce", None) and code != 0
    assert endings(trace) == [("aborted", code)]
    assert verdicts(trace) == [(kind, [0])]


@pytest.mark.every_mpi
def test_errors_that_return_keep_their_code(mpi, trace):
    result = record(mpi, trace, 1, "faults", "returned_errors", flags=["--payload", "full"])
    assert labelled(trace, "root", "error_code, root") == (int(result.stdout.split()[0]), 99)
    assert labelled(trace, "type", "error_code") and labelled(trace, "count", "error_code")
    assert not labelled(trace, "fine", "error_code")
    assert endings(trace) == [("exited", 0)]


@pytest.mark.parametrize(
    ("how", "ending"),
    [
        ("MPI_Abort", ("aborted", 7)),
        ("fault", ("crashed", signal.SIGSEGV)),
        (int(signal.SIGKILL), ("killed", 0)),
        pytest.param("exit", ("exited", 3), marks=pytest.mark.slow),
        pytest.param("_exit", ("exited", 4), marks=pytest.mark.slow),
        pytest.param("overflow", ("crashed", signal.SIGSEGV), marks=pytest.mark.slow),
        pytest.param(int(signal.SIGABRT), ("crashed", signal.SIGABRT), marks=pytest.mark.slow),
        pytest.param(int(signal.SIGTERM), ("killed", signal.SIGTERM), marks=pytest.mark.slow),
    ],
)
def test_a_rank_that_ends_inside_a_call_loses_nothing(mpi, trace, how, ending):
    result = record(mpi, trace, 2, "faults", "ending", how, flags=["--payload", "full"], succeeds=False)
    assert endings(trace)[0] == ending
    calls = query(trace, "SELECT op, exit_ns NOT NULL FROM calls WHERE rank = 0 ORDER BY id")
    assert calls == [("barrier", 1), ("reduce", 0)] + [("abort", 0)] * (how == "MPI_Abort")
    assert column(trace, "SELECT call FROM events JOIN processes ON id = process WHERE rank = 0 AND call >= 0") == [1]
    assert column(trace, "SELECT DISTINCT total_bytes FROM data") == [4]
    if how == "fault":
        assert re.search("Segmentation fault.*(Address not mapped|address not mapped)", result.stderr, re.DOTALL)


def test_a_fault_that_the_program_handles_is_no_ending(mpi, trace):
    # The libraries' own handlers would take the place of the program's.
    quiet = {"RECOVER": 1, "OMPI_MCA_opal_signal": "", "UCX_HANDLE_ERRORS": "none"}
    record(mpi, trace, 1, "faults", "survived_fault", env=quiet)
    assert endings(trace) == [("exited", 0)]


def test_a_forked_child_leaves_no_mark(mpi, trace):
    record(mpi, trace, 1, "faults", "forked_child")
    assert endings(trace) == [("exited", 0)]
    assert column(trace, "SELECT op FROM calls ORDER BY id") == ["barrier", "finalize"]
    assert column(trace, "SELECT count(*) FROM events WHERE call >= 0") == [0]


@pytest.mark.every_mpi
def test_blocked_ranks_show_whom_they_wait_for(mpi, trace):
    result = record(mpi, trace, 5, "requests", "cycle", flags=KILL_ON_HANG, succeeds=False)
    assert verdicts(trace) == [("deadlock", [0, 1, 2, 3, 4])]
    for call in ["MPI_Recv(values, 1, MPI_INT, next", "MPI_Ssend(values", "MPI_Probe", "MPI_Sendrecv", "4) MPI_Wait"]:
        assert at("requests", call) in result.stdout + result.stderr


def test_a_message_that_has_come_is_not_waited_for(mpi, trace):
    command = mpi.command(3, build(mpi, "requests"), "half_done_waitall")
    job = start(["timeout", "-k", "5", "100", LOCKSTEP, "run", "-o", trace, "--hang-after", "2", "--", *command])
    try:
        line = next(line for line in job.stderr if "in Waitall" in line)
        assert f"at {at('requests', '// half done')}, from " in line
        assert ", for a message from rank 2 with tag 0; waits for rank 2" in line
        assert verdicts(trace) == [("stalled_rank", [2])]
    finally:
        kill(job)
        finish(job)


@pytest.mark.parametrize(
    ("scenario", "kind", "suspects"),
    [
        ("wrong_count", "count_mismatch", [1]),
        ("wrong_pair", "count_mismatch", [1, 2]),
        ("wrong_operation", "op_mismatch", [1]),
        ("early_finalize", "missing_rank", [1]),
    ],
)
def test_the_guard_stops_a_mismatched_call_before_it_runs(mpi, trace, scenario, kind, suspects):
    result = record(mpi, trace, 3, "faults", scenario, flags=["--guard"], succeeds=False)
    assert result.returncode == 1
    assert "the call ran" not in result.stdout
    assert result.stderr.count("the guard stops the job") == 1
    ((found, blamed),) = verdicts(trace)
    assert found == kind and 1 in blamed and set(blamed) <= set(suspects)
    assert "guard" in [ending for ending, _ in endings(trace)]


def test_the_guard_times_out_and_reports_under_a_plain_preload(mpi, trace):
    command = mpi.command(3, build(mpi, "faults"), "stays_away")
    result = preloaded(command, cwd=trace.parent, LOCKSTEP_TRACE=trace, LOCKSTEP_GUARD=1, LOCKSTEP_HANG_AFTER=2)
    assert result.returncode != 0
    assert result.stderr.count("for the others to reach Barrier #0") == 1
    assert "missing rank in Barrier #0" in result.stderr
    assert verdicts(trace) == [("missing_rank", [1])]


@pytest.mark.every_mpi
def test_the_guard_keeps_messages_moving_and_never_blocks_a_nonblocking_call(mpi, trace):
    record(mpi, trace, 2, "requests", "progress_in_guard", flags=["--guard"])
    assert alarms(trace) == []


@pytest.mark.slow
def test_the_guard_lets_a_rank_be_late_for_finalize(mpi, trace):
    record(mpi, trace, 2, "faults", "late_to_finalize", flags=["--guard", "--hang-after", "0.5"])
    assert endings(trace) == [("exited", 0)] * 2


def test_the_guard_needs_no_trace(mpi, tmp_path):
    command = mpi.command(3, build(mpi, "faults"), "wrong_count")
    (tmp_path / "file").touch()
    result = preloaded(command, cwd=tmp_path, LOCKSTEP_TRACE=tmp_path / "file/job.db", LOCKSTEP_GUARD=1)
    assert result.returncode != 0 and "the call ran" not in result.stdout
    assert "before Allreduce #1: count_mismatch" in result.stderr


@pytest.mark.parametrize(
    ("mode", "name", "mapping"), [*(("", ".calls", each) for each in range(3)), ("write", "spool", 0)]
)
def test_running_over_a_buffer_does_not_wipe_out_the_record(trace, mode, name, mapping):
    mpi, source = MPIS[0], Path(__file__).with_name("programs") / "overrun_spool.c"
    mpi.record(trace, 1, mpi.compile(source), mapping, name, env={"LOCKSTEP_SPOOL_MODE": mode})
    (finding,) = alarms(trace)
    assert (finding["kind"], finding["site"]) == ("rank_failed", line_of(source, "the overrun"))
    assert query(trace, "SELECT (SELECT count(*) FROM calls), (SELECT count(*) FROM messages)") == [(5, 2)]
