"""A test that reaches its limit says where the ranks of its job stand."""

import shlex
import shutil
import signal
import sys

import pytest

from support import jobs, rounds
from support.waiting import wait_until


def under_lockstep_run(command):
    return [jobs.LOCKSTEP, "run", "-o", "job.db", "--", *command]


def preloaded_in_a_script(command):
    settings = f'LD_PRELOAD="{jobs.PRELOAD} $LD_PRELOAD" LOCKSTEP_TRACE=job.db'
    return ["sh", "-c", f"{settings} {shlex.join(map(str, command))}; echo carried on"]


@pytest.fixture(params=[under_lockstep_run, preloaded_in_a_script])
def hung_job(request, mpi, trace):
    job = jobs.start(request.param(mpi.command(3, rounds.program(mpi), "absent=2")), cwd=trace.parent)

    def has_hung():
        watched = jobs.lockstep("watch", "--once", trace).stdout
        return "error: deadlock" in watched and "23 calls" in watched

    try:
        wait_until(has_hung)
        yield job
    finally:
        jobs.kill(job)


def test_a_wait_and_a_job_that_run_out_show_the_ranks_before_they_are_killed(hung_job, trace):
    processes = jobs.descendants(hung_job.pid)
    with pytest.raises(jobs.Hung, match=r"still waiting after 0\.1 s") as waited:
        wait_until(lambda: False, timeout=0.1)
    with pytest.raises(jobs.Hung, match=r"still ran after 0\.1 s") as finished:
        jobs.finish(hung_job, timeout=0.1)

    for failure in (waited, finished):
        _, watched = str(failure.value).split(f"$ lockstep watch --once {trace}\n")
        # Only a job that is still running has a rate.
        assert "3 ranks, 23 calls, 0 calls/s" in watched
        assert rounds.RECV in watched and rounds.ALLREDUCE in watched
    wait_until(lambda: not any(map(rounds.is_alive, processes)))


def test_a_hang_is_printed_even_if_its_suite_is_killed_later(tmp_path):
    shutil.copy(jobs.ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_killed.py").write_text(
        "import signal\nfrom support import jobs\n"
        "def test_hangs(): jobs.run(['sleep', '600'], timeout=0.1)\n"
        "def test_is_killed(): signal.raise_signal(signal.SIGKILL)\n"
    )
    result = jobs.run([sys.executable, "-m", "pytest"], cwd=tmp_path, env={"PYTHONPATH": jobs.ROOT / "tests"})
    assert result.returncode == -signal.SIGKILL
    assert "test_killed.py::test_hangs hung: ['sleep', '600'] still ran after 0.1 s" in result.stdout
