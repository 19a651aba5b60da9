"""Closed descriptors, a truncated spool, no memory and odd locks do not harm the job."""

import contextlib
import re
import select
import sqlite3

import pytest
from capture.scenarios import endings
from guest.habits import build, habit, preload, warnings_in
from support import rounds
from support.file_systems import stand_in
from support.jobs import BUILD, FULL, PATIENCE_S, PRELOAD, alarms, check, finish, kill, lockstep, query, run, start
from support.waiting import wait_until

MODES = pytest.mark.parametrize("mode", ["map", "write"])


@MODES
def test_a_job_that_closes_its_descriptors_keeps_its_files(mpi, trace, mode):
    folder = trace.parent
    job = start(habit(mpi, "closed_descriptors"), cwd=folder, env=preload(trace, LOCKSTEP_SPOOL_MODE=mode))
    try:
        wait_until((folder / "reached").exists)
        assert alarms(trace) == []
        assert endings(trace) == [("running", 0)]
    finally:
        (folder / "go").touch()
        result = finish(job)
    assert (result.returncode, warnings_in(result.stderr)) == (0, [])
    assert (folder / "results").read_bytes() == b""
    assert alarms(trace) == []
    assert endings(trace) == [("exited", 0)]
    assert query(trace, "SELECT count(*) FROM events WHERE call >= 0") == [(1,)]


@MODES
@pytest.mark.parametrize(
    ("size", "state", "bus_errors"),
    [(0, "busy", "default"), (0, "idle", "handles"), (0, "busy", "handles"), (40_000, "busy", "default")],
)
def test_a_truncated_spool_costs_one_warning(mpi, trace, mode, size, state, bus_errors):
    command = habit(mpi, "truncated_spool", size, state, bus_errors)
    job = start(command, cwd=trace.parent, env=preload(trace, LOCKSTEP_SPOOL_MODE=mode, LOCKSTEP_SUPERVISED=1))
    try:
        # An idle rank makes no call, so its warning comes from the heartbeat.
        assert select.select([job.stderr], [], [], PATIENCE_S)[0]
    finally:
        (trace.parent / "go").touch()
        result = finish(job)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    (warning,) = warnings_in(result.stderr)
    assert re.search(rf"{re.escape(str(trace))}\.spool/0-\w+\.calls: it has been truncated", warning)


def test_the_other_ranks_are_reported_after_a_truncation(mpi, trace):
    command = habit(mpi, "truncated_spool", 0, "busy", "default", ranks=2)
    result = run(command, env=preload(trace, LOCKSTEP_SUPERVISED=1))
    assert (result.returncode, result.stdout) == (0, "done\n" * 2), result.stderr
    (gap,) = alarms(trace)
    assert gap["kind"] == "coverage_gap"
    assert re.search(r"0-\w+\.calls", gap["message"])
    assert query(trace, "SELECT rank, ending FROM processes") == [(1, "exited")]


def test_a_job_that_blocks_bus_errors_survives_truncation_too(mpi, trace):
    command = mpi.command(1, "env", "--block-signal=BUS", build(mpi, "habits"), "truncated_spool", 0, "busy", "default")
    result = run(command, env=preload(trace))
    assert (result.returncode, result.stdout, len(warnings_in(result.stderr))) == (0, "done\n", 1), result.stderr


def test_the_job_outlives_the_tracers_memory(mpi, tmp_path):
    def launch(name, **variables):
        libraries = f"{PRELOAD} {BUILD}/tests/lib/libfailing_allocator.so"
        env = preload(
            tmp_path / name, LD_PRELOAD=libraries, LOCKSTEP_PAYLOAD="full", LOCKSTEP_SUPERVISED=1, **variables
        )
        result = run(mpi.command(1, build(mpi, "many_calls")), env=env)
        assert (result.returncode, result.stdout) == (0, "1 2 1 2 8 1 0\n"), f"{variables}\n{result.stderr}"
        return result.stderr

    total = int(re.search(r"allocations (\d+)", launch("whole.db"))[1])
    assert total > 100
    # The first few are those that load the back end.
    for first in [*range(0, 12, 2), *range(12, total * 9 // 10, 3 if FULL else total // 10)]:
        assert warnings_in(launch(f"{first}.db", FAIL_FROM=first)) == [
            "Out of memory. The job goes on without being recorded."
        ]
    assert "coverage_gap" in {finding["kind"] for finding in check(tmp_path / f"{first}.db")["findings"]}
    assert endings(tmp_path / f"{first}.db") == [("exited", 0)]


def run_with_interruption(mpi, trace, interruption, gate, *options, **variables):
    """Enters the context `interruption` in the middle of a job, and leaves it when the job has ended."""
    job = start(mpi.command(2, rounds.program(mpi), f"gate={gate}", *options), env=preload(trace, **variables))
    try:
        wait_until(gate.with_suffix(".reached").exists)
        with interruption:
            gate.touch()
            return finish(job)
    finally:
        kill(job)


@contextlib.contextmanager
def locked(trace, begin):
    check(trace)
    with contextlib.closing(sqlite3.connect(trace)) as database:
        database.execute(begin)
        database.execute("SELECT count(*) FROM calls").fetchall()
        yield


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN EXCLUSIVE"])
def test_another_programs_lock_does_not_hold_a_finished_job(mpi, trace, begin):
    result = run_with_interruption(mpi, trace, locked(trace, begin), trace.parent / "gate")
    assert (result.returncode, result.stdout) == (0, rounds.output(2))
    (warning,) = warnings_in(result.stderr)
    assert "locked by another program" in warning
    assert alarms(trace) == []
    assert rounds.recorded(trace) == {0: 20, 1: 20}


def test_an_open_query_does_not_cost_a_guard_stop_its_report(mpi, trace):
    gate = trace.parent / "gate"
    result = run_with_interruption(mpi, trace, locked(trace, "BEGIN"), gate, "wrong=1", LOCKSTEP_GUARD=1)
    assert "error: dtype mismatch" in result.stderr


def test_a_moved_spool_is_left_for_the_next_command(mpi, tmp_path):
    @contextlib.contextmanager
    def moved():
        (tmp_path / "old").rename(tmp_path / "new")
        (tmp_path / "old").mkdir()
        yield

    (tmp_path / "old").mkdir()
    result = run_with_interruption(mpi, tmp_path / "old/job.db", moved(), tmp_path / "gate")
    (warning,) = warnings_in(result.stderr)
    assert "has been moved" in warning
    assert check(tmp_path / "new/job.db")["calls"] == 42


@pytest.mark.parametrize("kind", ["nfs", "noflock"])
def test_a_guard_stop_is_said_once_whatever_the_locks(mpi, trace, kind):
    command = ["run", "--guard", "-o", trace, "--", *habit(mpi, "wrong_count", ranks=3)]
    result = lockstep(*command, env=stand_in(kind))
    assert result.returncode == 1
    assert result.stderr.count("the guard stops the job") == 1
    assert [finding["kind"] for finding in alarms(trace)] == ["count_mismatch"]
    assert list(trace.parent.glob("*.spool")) == []
