"""When Lockstep itself is in trouble it says so, and the job's verdict and status stay what they are."""

import contextlib
import os
import shlex
import sqlite3

import pytest
from support import jobs, rounds
from support.cluster import Host
from support.waiting import wait_until

MPI = jobs.MPIS[0]
KILL = ["--hang-after", 1, "--on-hang", "kill"]


def job(*options, ranks=2):
    return MPI.command(ranks, rounds.program(MPI), *options)


def expect_deadlock_ended(result):
    assert result.returncode == 1, result.stderr
    diagnosis, _ = result.stderr.split("ending the job")
    assert rounds.RECV in diagnosis and rounds.ALLREDUCE in diagnosis


@contextlib.contextmanager
def gate_closed(folder):
    try:
        wait_until((folder / "gate.reached").exists)
        yield
    finally:
        (folder / "gate").touch()


def test_a_deadlock_is_ended_and_reported_while_a_query_is_open(trace, tmp_path, background):
    script = 'touch "$0.reached"; until test -e "$0"; do sleep 0.05; done; exec "$@"'
    run = background("-o", trace, *KILL, "--", "sh", "-c", script, tmp_path / "gate", *job("absent=2", ranks=3))
    wait_until((tmp_path / "gate.reached").exists)
    with contextlib.closing(sqlite3.connect(trace, timeout=60)) as database:
        database.execute("BEGIN")
        database.execute("SELECT * FROM calls").fetchall()
        (tmp_path / "gate").touch()
        result = run.finish()
    expect_deadlock_ended(result)
    assert "error: deadlock" in result.stderr
    assert "locked by another program" in result.stderr
    assert rounds.verdicts(trace) == [("deadlock", [0, 2], 7)]


def test_the_report_comes_from_the_spool_while_another_program_writes(trace, tmp_path, background):
    run = background("-o", trace, "--", *job(f"gate={tmp_path}/gate", "wrong=1"))
    wait_until((tmp_path / "gate.reached").exists)
    with contextlib.closing(sqlite3.connect(trace, timeout=60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        (tmp_path / "gate").touch()
        result = run.finish()
    assert result.returncode == 1
    assert "error: dtype mismatch" in result.stderr
    assert result.stderr.count("locked by another program") == 1


def test_a_deadlock_is_ended_and_reported_when_the_trace_cannot_grow(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    with Host() as host:
        host.configure(
            ["ip", "link", "set", "lo", "up"],
            ["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=1M", "none", disk],
        )
        # The spool gets a disk of its own, and the trace's is filled up.
        prepare = 'mount --no-mtab -t tmpfs none "$0/job.db.spool"; cat /dev/zero >"$0/filler" 2>/dev/null; exec "$@"'
        command = ["sh", "-c", prepare, disk, *job("absent=1")]
        result = jobs.run(host.command(jobs.LOCKSTEP, "run", "-o", disk / "job.db", *KILL, "--", *command))
    expect_deadlock_ended(result)
    assert "error: deadlock" in result.stderr
    assert result.stderr.count("lockstep: warning") == 1
    assert "the disk is full" in result.stderr


def with_little_memory(megabytes, *arguments, command):
    """Limits `lockstep run`, and not its job."""
    if b"__asan_init" in jobs.LOCKSTEP.read_bytes():
        pytest.skip("AddressSanitizer needs more address space than any limit leaves")
    limited = ["prlimit", f"--as={megabytes << 20}:unlimited", jobs.LOCKSTEP, "run", *arguments]
    return jobs.run([*limited, "--", "prlimit", "--as=unlimited", *command], timeout=300)


@pytest.mark.slow
def test_a_deadlock_is_ended_when_the_trace_does_not_fit_in_memory(trace):
    command = job("late=2000000", "absent=1")
    expect_deadlock_ended(with_little_memory(125, "-o", trace, *KILL, command=command))


@pytest.mark.slow
@pytest.mark.parametrize("status", [0, 7])
def test_a_report_that_does_not_fit_in_memory_leaves_the_jobs_status(trace, status):
    script = shlex.join(map(str, job("filler=1500000", ranks=1))) + f"; exit {status}"
    result = with_little_memory(57, "-o", trace, command=["sh", "-c", script])
    assert result.returncode == status, result.stderr
    assert str(trace) in result.stderr


@pytest.mark.parametrize("status", [0, 7])
def test_a_report_that_fails_leaves_the_jobs_status(trace, status):
    newer_file = r'printf "LKSTSPL\n\177" >"$LOCKSTEP_TRACE.spool/9-0.calls"'
    script = f'"$@"; {newer_file}; exit {status}'
    result = jobs.lockstep("run", "-o", trace, "--", "sh", "-c", script, "sh", *job())
    assert result.returncode == status
    assert f"there is no report on {trace}" in result.stderr


def with_spool_file_cut(trace, rank, size, command):
    """The job records elsewhere, so that nothing is folded before the damage is done."""
    script = f"""set -e; LOCKSTEP_TRACE="$0.x" "$@"; truncate -s {size} "$0".x.spool/{rank}-*
        mv "$0".x.spool/*.calls "$0.spool" """
    return jobs.lockstep("run", "-o", trace, "--", "sh", "-c", script, trace, *command)


@pytest.mark.parametrize("size", [0, 40_000])
def test_a_cut_spool_file_does_not_hide_the_other_ranks_error(trace, size):
    result = with_spool_file_cut(trace, 2, size, job("wrong=1", "rounds=1000", ranks=4))
    assert result.returncode == 1, result.stderr
    assert "error: dtype mismatch" in result.stderr
    assert rounds.verdicts(trace) == [("dtype_mismatch", [1], 7), ("coverage_gap", [], None)]
    (file,) = trace.parent.glob("job.db.spool/2-*")
    assert file.name in jobs.alarms(trace)[1]["message"]


def test_a_cut_record_is_not_taken_for_an_early_exit(trace):
    result = with_spool_file_cut(trace, 2, 40_000, job("wrong=1", "late=1000", ranks=4))
    assert "not here; its record ends" in result.stderr
    assert "exited with status 0" not in result.stderr


def test_with_no_readable_record_it_says_that_there_is_no_report(trace):
    result = with_spool_file_cut(trace, 0, 0, job(ranks=1))
    assert result.returncode == 0
    assert f"there is no report on {trace}" in result.stderr


def test_a_watch_that_cannot_see_a_rank_says_so_while_the_job_runs(trace, tmp_path, background):
    run = background("-o", trace, *KILL, "--", *job(f"gate={tmp_path}/gate"))
    with gate_closed(tmp_path):
        (tmp_path / "job.db.spool/9-0.calls").write_text("junk")
        run.wait_to_say("a hang may go unseen by --on-hang kill")
    assert run.finish().returncode == 0


def test_a_renamed_folder_is_followed(tmp_path, background):
    (tmp_path / "old").mkdir()
    run = background("-o", tmp_path / "old/job.db", "--", *job(f"gate={tmp_path}/gate", "wrong=1"))
    with gate_closed(tmp_path):
        (tmp_path / "old").rename(tmp_path / "new")
    result = run.finish()
    assert result.returncode == 1
    assert "deleted" not in result.stderr
    assert f"the trace is {tmp_path}/new/job.db" in result.stderr
    assert rounds.verdicts(tmp_path / "new/job.db") == [("dtype_mismatch", [0, 1], 7)]
    assert os.listdir(tmp_path / "new") == ["job.db"]


def test_a_renamed_spool_is_not_called_deleted(trace, tmp_path, background):
    run = background("-o", trace, "--", *job(f"gate={tmp_path}/gate"))
    with gate_closed(tmp_path):
        (tmp_path / "job.db.spool").rename(tmp_path / "kept")
    result = run.finish()
    assert result.returncode == 0
    assert f"renamed to {tmp_path}/kept" in result.stderr and "deleted" not in result.stderr
