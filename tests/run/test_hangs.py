"""What `lockstep run` does while the job runs: folding, diagnosis, signals and cleaning up."""

import contextlib
import fcntl
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import termios

import pytest
from support import jobs, rounds
from support.waiting import wait_until

MPI = jobs.MPIS[-1]


def folded(trace):
    """Read with SQLite alone, since any lockstep command would do the folding itself."""
    with contextlib.suppress(sqlite3.Error):
        return rounds.recorded(trace)


def start_deadlock(background, mpi, trace, *flags, in_script=False, **options):
    command = mpi.command(3, rounds.program(mpi), "absent=2")
    if in_script:
        command = ["bash", "-c", shlex.join(map(str, command)) + "; echo carried on"]
    run = background("-o", trace, *flags, "--", *command, **options)
    wait_until(lambda: folded(trace) == {0: 8, 1: 8, 2: 7})
    return run, jobs.descendants(run.process.pid)


def test_on_hang_kill_ends_a_deadlock(mpi, trace, background):
    run, processes = start_deadlock(background, mpi, trace, "--hang-after", 0.5, "--on-hang", "kill")
    result = run.finish()
    assert result.returncode == 1
    diagnosis, report = result.stderr.split("ending the job")
    assert "standstill" in diagnosis and rounds.RECV in diagnosis and rounds.ALLREDUCE in diagnosis
    assert "error: " in report
    assert rounds.verdicts(trace) == [("deadlock", [0, 2], 7)]
    assert not any(map(rounds.is_alive, processes))


def test_a_deadlock_is_otherwise_diagnosed_and_left_running(trace, background):
    run, processes = start_deadlock(background, MPI, trace, "--hang-after", 0.5)
    run.wait_to_say("left running")
    assert all(map(rounds.is_alive, processes))

    rival = jobs.lockstep("run", "-o", trace, "--force", "--", "true")
    assert rival.returncode == 125, "the trace of a running job was replaced"

    run.process.terminate()
    assert "error: " in run.finish().stderr
    assert not any(map(rounds.is_alive, processes))


def test_on_hang_kill_ends_a_command_that_outlasts_its_failed_ranks(trace):
    script = shlex.join(map(str, MPI.command(2, rounds.program(MPI), "wrong=1"))) + "; sleep 600"
    result = jobs.lockstep("run", "-o", trace, "--guard", "--hang-after", 2, "--on-hang", "kill", "sh", "-c", script)
    assert result.returncode == 1
    assert "ending the job" in result.stderr and "dtype mismatch" in result.stderr


def test_view_opens_a_window_that_outlasts_the_run(trace):
    if not (jobs.BUILD / "bin/lockstep-viewer").exists():
        pytest.skip("the viewer was not built")
    run = [jobs.LOCKSTEP, "run", "-o", trace, "--view", "--", *MPI.command(2, rounds.program(MPI))]
    # The viewer ends with its display.
    script = '"$@" && xdotool search --sync --name job.db getwindowname'
    result = jobs.run(["xvfb-run", "--auto-servernum", "sh", "-c", script, "sh", *run])
    assert result.returncode == 0, result.stderr
    assert "job.db" in result.stdout


def test_a_slow_rank_is_named_but_never_killed(trace, tmp_path, background):
    gate = tmp_path / "gate"
    job = MPI.command(3, rounds.program(MPI), f"gate={gate}")
    run = background("-o", trace, "--hang-after", 0.3, "--on-hang", "kill", "--", *job)
    wait_until((tmp_path / "gate.reached").exists)
    run.wait_to_say("may just be slow")
    # Long enough for waits to count as a deadlock, if they formed a cycle.
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(2)
    gate.touch()
    result = run.finish()
    assert (result.returncode, result.stdout) == (0, rounds.output(3)), result.stderr
    assert jobs.alarms(trace) == []


def test_ctrl_c_on_a_terminal_shows_where_each_rank_stood(mpi, trace, background):
    keyboard, terminal = os.openpty()
    take_terminal = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    run, processes = start_deadlock(background, mpi, trace, **take_terminal)
    os.write(keyboard, b"\x03")
    result = run.finish()
    os.close(keyboard)
    os.close(terminal)
    assert rounds.RECV in result.stderr.split("Where each rank stood")[1]
    assert not any(map(rounds.is_alive, processes))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_ends_a_launcher_inside_a_script(trace, background, number):
    run, processes = start_deadlock(background, MPI, trace, in_script=True)
    run.process.send_signal(number)
    result = run.finish()
    assert result.returncode >= 0, "lockstep run died of the signal itself"
    assert ("Where each rank stood" in result.stderr) == (number == signal.SIGINT)
    assert f"the trace is {trace}" in result.stderr
    assert not any(map(rounds.is_alive, processes))


def test_a_job_may_answer_a_signal_and_go_on(tmp_path, background):
    script = "trap 'echo checkpoint >&2' USR1; trap 'exit 3' TERM; echo ready >&2; while :; do sleep 0.05; done"
    run = background("--", "sh", "-c", script, cwd=tmp_path)
    run.wait_to_say("ready")
    run.process.send_signal(signal.SIGUSR1)
    run.wait_to_say("checkpoint")
    run.process.terminate()
    assert run.finish().returncode == 3


def test_every_signal_that_would_end_the_run_is_passed_on(tmp_path, background):
    harmless = "KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH"
    numbers = sorted(map(int, signal.valid_signals() - {signal.Signals[f"SIG{name}"] for name in harmless.split()}))
    script = f"""
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {numbers})
print("ready", file=sys.stderr, flush=True)
for _ in {numbers}:
    print(f"got {{int(signal.sigwait({numbers}))}};", file=sys.stderr, flush=True)
sys.exit(3)
"""

    def ignore_none():
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    run = background("--", sys.executable, "-c", script, cwd=tmp_path, preexec_fn=ignore_none)
    run.wait_to_say("ready")
    for number in numbers:
        run.process.send_signal(number)
        run.wait_to_say(f"got {number};")
    assert run.finish().returncode == 3


def test_a_process_that_left_its_session_does_not_outlive_the_run(tmp_path):
    result = jobs.lockstep("run", "--", "sh", "-c", "setsid sleep 300 & echo $!", cwd=tmp_path)
    assert result.returncode == 0
    assert "ending a process that it left running" in result.stderr
    assert not rounds.is_alive(int(result.stdout))


@pytest.mark.slow
def test_64_oversubscribed_ranks_are_recorded_and_diagnosed(mpi, trace):
    flags = ["--hang-after", 3, "--on-hang", "kill"]
    result = mpi.record(trace, 64, rounds.program(mpi), "absent=41", flags=flags, timeout=120)
    assert result.returncode == 1, result.stderr
    assert rounds.recorded(trace) == {rank: 7 if rank == 41 else 8 for rank in range(64)}
    assert rounds.verdicts(trace) == [("deadlock", [0, 41], 7)]
    assert rounds.RECV in result.stderr
