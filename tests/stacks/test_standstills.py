"""A rank that stands still samples its threads, and notices nothing of it."""

import json
import os
import signal

import pytest
from guest.habits import preload
from python_hooks.pythons import OPEN_MPI
from stacks.rows import build, only, running, site, stacks, wait_for_a_call, wait_for_stack
from support import jobs
from support.rounds import is_alive
from support.waiting import wait_until

MPI = jobs.MPIS[0]


def stalling(scenario, *arguments, mpi=MPI, ranks=1, flags=()):
    return mpi.command(ranks, build(mpi, "stalls.c", *flags), scenario, *arguments)


def settled(line, rank=0):
    return f"rank = {rank} AND thread = 0 AND samples >= 3 AND site = '{site('stalls.c', line)}'"


@pytest.mark.parametrize(
    ("scenario", "line", "activity", "ran"),
    [
        ("computes", "computes", "computing", 1),
        ("blocks_all_signals", "computes", "computing", 1),
        ("naps", "naps", "sleeping", 1),
        ("sleeps", "sleeps", "sleeping", 0),
        ("locks", "locks", "lock", 0),
        ("reads_a_socket", "reads_a_socket", "socket", 0),
        ("reads_a_pipe", "reads_a_socket", "other_wait", 0),
        ("polls_a_socket", "polls_a_socket", "socket", 0),
        ("awaits_events", "awaits_events", "socket", 0),
        ("polls_mpi", "polls_mpi", "computing", 1),
    ],
)
def test_what_a_thread_does_and_where(trace, scenario, line, activity, ran):
    with running(trace, stalling(scenario)):
        thread = wait_for_stack(trace, f"{settled(line)} AND activity = '{activity}' AND ran = {ran}")
    assert " in main\n" in thread["stack"]


@pytest.mark.parametrize("level", ["-O0", "-O2 -fno-optimize-sibling-calls"])
@pytest.mark.parametrize(("scenario", "caller"), [("locks", "calls lock_twice"), ("reads_a_socket", "calls read_into")])
def test_a_blocked_thread_has_its_callers(trace, scenario, caller, level):
    with running(trace, stalling(scenario, flags=level.split())):
        thread = wait_for_stack(trace, settled(scenario))
    assert f"{site('stalls.c', caller)} in {scenario}\n" in thread["stack"]


@pytest.mark.parametrize(
    ("scenario", "sent", "mode"),
    [
        ("locks", signal.SIGKILL, "map"),
        ("locks", signal.SIGKILL, "write"),
        ("locks", signal.SIGTERM, "map"),
        ("handles_sigterm", signal.SIGTERM, "map"),
    ],
)
def test_the_last_samples_outlast_the_rank(mpi, trace, scenario, sent, mode):
    with running(trace, stalling(scenario, mpi=mpi, ranks=2), env={"LOCKSTEP_SPOOL_MODE": mode}) as job:
        os.kill(wait_for_stack(trace, f"{settled('locks', 1)} AND NOT ran")["pid"], sent)
        jobs.finish(job)
    assert only(stacks(trace, settled("locks", 1)), "activity", "ran") == ("lock", 0)


def test_sigterm_takes_the_stack_of_a_rank_that_moves(trace):
    with running(trace, stalling("keeps_calling")) as job:
        wait_for_a_call(trace)
        os.kill(jobs.query(trace, "SELECT pid FROM processes")[0][0], signal.SIGTERM)
        jobs.finish(job)
    assert only(stacks(trace, "thread = 0"), "site") == (site("stalls.c", "keeps_calling"),)


def test_a_thousand_deep_stacks_are_cut(trace):
    with running(trace, stalling("has_many_deep_stacks")):
        wait_for_stack(trace, settled("locks"))
        assert 8 <= len(stacks(trace, f"site = '{site('stalls.c', 'pauses')}'")) <= 64


def test_sampling_ends_no_call_early_and_shows_nowhere(trace, tmp_path):
    with running(trace, stalling("is_undisturbed", tmp_path / "done")) as job:
        # Samples that found a thread running are those that took a signal.
        times = set()
        computing = "activity = 'computing' AND stack NOT NULL"
        wait_until(lambda: times.update(row["time_ns"] for row in stacks(trace, computing)) or len(times) >= 4)
        (tmp_path / "done").touch()
        result = jobs.finish(job)
    assert result.returncode == 0, result.stderr


def test_the_command_asks_a_job_that_moves(trace):
    with running(trace, stalling("keeps_calling")):
        wait_for_a_call(trace)
        ((asked_ns,),) = jobs.query(trace, "SELECT coalesce(max(time_ns), 0) FROM stacks")
        result = jobs.lockstep("stacks", trace, "--wait", jobs.PATIENCE_S)
        assert (result.returncode, result.stderr) == (0, "")
        assert stacks(trace, f"thread = 0 AND time_ns > {asked_ns}") != []


def test_the_command_prints_a_tree_or_json(mpi, trace):
    with running(trace, stalling("locks", mpi=mpi, ranks=3)):
        thread = wait_for_stack(trace, f"{settled('locks', 2)} AND NOT ran")
        text = jobs.output_of(jobs.LOCKSTEP, "stacks", trace)
        groups = json.loads(jobs.output_of(jobs.LOCKSTEP, "stacks", trace, "--json"))["stacks"]
    assert text.startswith("ranks 0-2\n")
    assert f"{site('stalls.c', 'locks')} in lock_twice" in text
    assert f"samples; {thread['host']}, pid {thread['pid']})" in text
    (odd,) = (group for group in groups if group["ranks"] == [2] and group["leading"])
    assert (odd["activity"], odd["ran"], odd["pids"]) == ("lock", False, [thread["pid"]])


@pytest.mark.skipif(OPEN_MPI is None, reason="only Open MPI's ranks leave by themselves")
def test_a_rank_that_has_lost_its_launcher_was_killed(trace):
    job = jobs.start(stalling("sleeps", mpi=OPEN_MPI), env=preload(trace))
    try:
        pid = wait_for_stack(trace, settled("sleeps"))["pid"]
        job.kill()
        wait_until(lambda: not is_alive(pid))
    finally:
        jobs.kill(job)
    assert len(stacks(trace, settled("sleeps"))) == 1
    assert jobs.query(trace, "SELECT ending FROM processes") == [("killed",)]
