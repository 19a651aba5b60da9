"""Real jobs on a network file system, where a copier takes each rank's spool from the host's memory to its file."""

import os
import shutil
import signal
import struct
from pathlib import Path

import pytest
from guest.habits import preload, warnings_in
from hosts.trials import COPY_STATE, LAGGING, LEVEL, PREPARED, live_words
from support import jobs, rounds
from support.file_systems import stand_in
from support.waiting import wait_until

BUSY_LOOP = Path(__file__).with_name("busy_loop.c")
WRITE = {"LOCKSTEP_SPOOL_MODE": "write"}


def ledger_of(prefix, rank):
    """As in rounds.c: the rank's pid, and how many calls it has begun and ended."""
    path = Path(f"{prefix}.{rank}")
    return struct.unpack("3q", (path.read_bytes() if path.exists() else b"").ljust(24, b"\0"))


def copiers_of(trace):
    found = []
    for link in Path("/proc").glob("[0-9]*/fd/4"):
        try:
            if os.readlink(link).startswith(f"{trace}.spool/") and (link.parent.parent / "exe").resolve().match(
                "*-copier"
            ):
                found.append(int(link.parts[2]))
        except OSError:
            continue
    return found


@pytest.mark.parametrize("way", ["nfs", "variable"])
@pytest.mark.parametrize(("calls", "most"), [(10_000, 0), (300_000, 1000)])
def test_calls_and_messages_make_no_system_call(mpi, trace, way, calls, most):
    """A rank that fills its ring rings a bell now and then, and copies for itself if the copier does not come."""
    log = trace.with_name("system-calls")
    environment = WRITE if way == "variable" else stand_in("nfs")
    result = mpi.record(trace, 1, "strace", "-o", log, mpi.compile(BUSY_LOOP), calls, env=environment)
    assert result.returncode == 0, result.stderr
    before, _, rest = log.read_text().partition("the rounds begin")
    during, end, _ = rest.partition("the rounds end")
    assert 'memfd_create("lockstep-spool"' in before and end
    assert len(during.splitlines()[1:-1]) <= most, during[:2000]
    assert rounds.recorded(trace) == {0: 1000 + calls}
    assert jobs.query(trace, "SELECT count(*) FROM messages")[0][0] >= 256


def test_sigkill_of_a_remote_rank_loses_no_call(mpi, cluster, trace):
    ledger = cluster.folder / "ledger"
    job = cluster.mpirun(mpi, rounds.program(mpi), "rounds=100000000", f"ledger={ledger}", ranks_per_node=1)
    started = cluster.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *job], env=WRITE)
    try:
        wait_until(lambda: ledger_of(ledger, 1)[2] > 100)
        os.kill(ledger_of(ledger, 1)[0], signal.SIGKILL)
        jobs.finish(started)
    finally:
        jobs.kill(started)
    for rank, calls in rounds.recorded(trace).items():
        assert ledger_of(ledger, rank)[2] <= calls <= ledger_of(ledger, rank)[1]
    assert "coverage_gap" not in {finding["kind"] for finding in jobs.alarms(trace)}


def test_ranks_go_on_without_their_copiers(mpi, trace):
    gate = trace.with_name("gate")
    command = mpi.command(2, rounds.program(mpi), f"gate={gate}", "filler=100000")
    job = jobs.start(command, env=preload(trace, **WRITE))
    try:
        wait_until(gate.with_suffix(".reached").exists)
        for copier in wait_until(lambda: len(found := copiers_of(trace)) == 2 and found):
            os.kill(copier, signal.SIGKILL)
    finally:
        gate.touch()
        result = jobs.finish(job)
    assert (result.returncode, result.stdout, warnings_in(result.stderr)) == (0, rounds.output(2), [])
    assert jobs.alarms(trace) == []
    assert jobs.check(trace)["calls"] == 2 * (100_000 + 20 + 1)


def copy_states(trace):
    return {live_words(Path(f"{trace}.spool"), rank)[COPY_STATE] for rank in (0, 1)}


def kill_as_a_scheduler_does(mpi, trace, option, is_time):
    """Kills two ranks and their copiers, which get no chance to see that."""
    ledger = trace.with_name("ledger")
    command = mpi.command(2, rounds.program(mpi), option, f"ledger={ledger}")
    job = jobs.start(command, env=preload(trace, LOCKSTEP_SUPERVISED=1, **WRITE))
    try:
        wait_until(lambda: all(ledger_of(ledger, rank)[2] >= rounds.SPECIAL_ROUND for rank in (0, 1)))
        processes = wait_until(lambda: len(found := copiers_of(trace)) == 2 and found)
        processes += [ledger_of(ledger, rank)[0] for rank in (0, 1)]
        wait_until(is_time)
        # The launcher would end the second rank in its own way.
        job.send_signal(signal.SIGSTOP)
        for process in [*jobs.descendants(job.pid), *processes]:
            os.kill(process, signal.SIGSTOP)
        for process in processes:
            os.kill(process, signal.SIGKILL)
    finally:
        jobs.kill(job)
        jobs.finish(job)
    wait_until(lambda: not any(map(rounds.is_alive, processes)))


def test_a_hung_job_that_is_killed_with_its_copiers_keeps_its_verdict(mpi, trace):
    def is_level():
        return "deadlock" in jobs.lockstep("check", trace).stdout and copy_states(trace) == {LEVEL}

    kill_as_a_scheduler_does(mpi, trace, "absent=1", is_level)
    assert rounds.verdicts(trace) == [("deadlock", [0, 1], 7)]


def test_a_busy_job_that_is_killed_with_its_copiers_is_not_accused(mpi, trace):
    def is_busy():
        # Until the copiers have seen the rounds begin, the files tell of the quiet time in MPI_Init.
        copied = [live_words(Path(f"{trace}.spool"), rank)[PREPARED] for rank in (0, 1)]
        return min(copied) > 1000 and copy_states(trace) == {LAGGING}

    kill_as_a_scheduler_does(mpi, trace, "rounds=100000000", is_busy)
    findings = jobs.alarms(trace)
    assert [finding for finding in findings if finding["severity"] == "error"] == []
    assert any("lost together with the copier" in finding["message"] for finding in findings)


def test_a_missing_copier_costs_one_warning(mpi, trace, tmp_path):
    libraries = tmp_path / "prefix/lib"
    (libraries / "lockstep").mkdir(parents=True)
    shutil.copy(jobs.PRELOAD, libraries)
    for back_end in (jobs.BUILD / "lib/lockstep").glob("*.so"):
        (libraries / "lockstep" / back_end.name).symlink_to(back_end)
    environment = preload(trace, LD_PRELOAD=libraries / jobs.PRELOAD.name, LOCKSTEP_SUPERVISED=1, **WRITE)
    result = jobs.run(mpi.command(2, rounds.program(mpi)), env=environment)
    (warning,) = warnings_in(result.stderr)
    assert f"cannot start {libraries}/lockstep/lockstep-copier: No such file" in warning
    assert jobs.alarms(trace) == []
    assert rounds.recorded(trace) == {0: 20, 1: 20}


def test_a_full_disk_costs_one_warning_and_keeps_the_calls_that_fit(mpi, cluster, trace):
    cluster.head.configure(["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=512k", "none", cluster.local])
    environment = preload(cluster.local / "job.db", LOCKSTEP_SUPERVISED=1, **WRITE)
    result = cluster.run(mpi.command(1, rounds.program(mpi), "filler=200000"), env=environment)
    assert (result.returncode, result.stdout) == (0, rounds.output(1)), result.stderr
    (warning,) = warnings_in(result.stderr)
    assert "No space left" in warning
    assert cluster.run([jobs.LOCKSTEP, "merge", cluster.local / "job.db", "-o", trace]).returncode == 0
    (gap,) = jobs.alarms(trace)
    assert gap["kind"] == "coverage_gap" and "No space left" in gap["message"]
    assert jobs.check(trace)["calls"] > 10_000
