"""Traces on file systems whose locks are missing, of one kind only, or binding on one host only."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import jobs, rounds
from support.file_systems import KINDS, stand_in
from support.waiting import wait_until

MPI = jobs.MPIS[0]
FILLER = 100_000

LOCKER = """
import fcntl, sys
with open(sys.argv[1], "r+") as file:
    try:
        (fcntl.flock if sys.argv[2] == "flock" else fcntl.lockf)(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        sys.exit(error.errno)
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("kind", "host", "way", "error"),
    [("nfs", "b", "flock", 11), ("localflock", "a", "lockf", 11), ("localflock", "b", "lockf", 0)],
)
def test_the_stand_in_makes_locks_meet_as_on_a_cluster(tmp_path, kind, host, way, error):
    (tmp_path / "file").touch()
    locker = [sys.executable, "-c", LOCKER, tmp_path / "file"]
    holder = jobs.start([*locker, "lockf"], env=stand_in(kind, "a"), stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "\n"
    second = jobs.run([*locker, way], env=stand_in(kind, host))
    jobs.finish(holder)
    assert second.returncode == error


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_is_traced_and_leaves_one_file(trace, kind):
    result = MPI.record(trace, 3, rounds.program(MPI), "wrong=2", env=stand_in(kind))
    assert "warning" not in result.stderr
    assert list(trace.parent.iterdir()) == [trace]
    assert rounds.recorded(trace) == dict.fromkeys(range(3), 20)
    assert rounds.verdicts(trace) == [("dtype_mismatch", [2], 7)]


@pytest.mark.parametrize(("kind", "host"), [("noflock", "head"), ("noflock", "other"), ("localflock", "other")])
def test_a_fold_between_two_launches_does_not_finish_the_trace(trace, kind, host):
    script = f'"$@" && STAND_IN_HOST={host} "$0" fold "$LOCKSTEP_TRACE" && test -d "$LOCKSTEP_TRACE.spool" && "$@"'
    job = ["sh", "-c", script, jobs.LOCKSTEP, *MPI.command(2, rounds.program(MPI))]
    result = jobs.lockstep("run", "-o", trace, "--", *job, env=stand_in(kind, "head"))
    assert result.returncode == 0, result.stderr
    assert rounds.recorded(trace) == {0: 40, 1: 40}
    assert list(trace.parent.iterdir()) == [trace]


@pytest.fixture(scope="module")
def saved_spool(tmp_path_factory):
    trace = tmp_path_factory.mktemp("saved") / "job.db"
    environment = {"LD_PRELOAD": jobs.PRELOAD, "LOCKSTEP_TRACE": trace, "LOCKSTEP_SUPERVISED": 1}
    jobs.output_of(*MPI.command(2, rounds.program(MPI), f"filler={FILLER}"), env=environment)
    return f"{trace}.spool"


@pytest.fixture
def unfolded(trace, saved_spool):
    shutil.copytree(saved_spool, f"{trace}.spool")
    return trace


def expect_whole(trace):
    assert list(trace.parent.iterdir()) == [trace]
    assert jobs.query(trace, "PRAGMA integrity_check") == [("ok",)]
    assert jobs.alarms(trace) == []
    assert jobs.query(trace, "SELECT count(*) FROM calls WHERE op = 'barrier'") == [(2 * FILLER,)]


@pytest.mark.parametrize("kind", ["noflock", "localflock", "nolock"])
def test_hosts_that_fold_and_read_at_once_lose_and_repeat_nothing(unfolded, kind):
    commands = enumerate([["fold", "--ended"], ["check"], ["fold", "--ended"], ["check"]])
    started = [jobs.start([jobs.LOCKSTEP, *words, unfolded], env=stand_in(kind, f"node{n}")) for n, words in commands]
    results = [jobs.finish(process) for process in started]
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * len(results)
    expect_whole(unfolded)


@contextlib.contextmanager
def fold_stopped_in_a_commit(trace, kind, host):
    """A fold that has written to the trace and stopped itself, with its journal still there."""
    environment = stand_in(kind, host) | {"STAND_IN_STOP_AT_SYNC_OF": trace}
    fold = jobs.start([jobs.LOCKSTEP, "fold", trace], env=environment)
    try:
        assert os.WIFSTOPPED(os.waitpid(fold.pid, os.WUNTRACED)[1])
        assert os.path.exists(f"{trace}-journal")
        yield fold
    finally:
        jobs.kill(fold)
        fold.wait()


@pytest.mark.parametrize("kind", KINDS)
def test_a_fold_killed_on_this_host_blocks_nobody(unfolded, kind):
    with fold_stopped_in_a_commit(unfolded, kind, "node1"):
        pass
    jobs.output_of(jobs.LOCKSTEP, "fold", "--ended", unfolded, env=stand_in(kind, "node1"))
    expect_whole(unfolded)


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGCONT], ids=["killed", "woken"])
def test_a_silent_fold_on_another_host_loses_its_turn_and_does_no_harm(unfolded, fate):
    with fold_stopped_in_a_commit(unfolded, "localflock", "node1") as first:
        if fate == signal.SIGKILL:
            first.kill()
        second = jobs.start([jobs.LOCKSTEP, "fold", unfolded], env=stand_in("localflock", "node2"))
        assert jobs.finish(second).returncode == 0
        first.send_signal(fate)
        wait_until(lambda: first.poll() is not None)
        assert fate == signal.SIGKILL or "was lost" in first.stderr.read()
    expect_whole(unfolded)
