"""The stand-in itself, with no tracer: the other tests mean nothing unless it behaves as NCCL does."""

import re

import pytest
from nccl.gpus import LIBRARIES, NCCL_LOG, STAND_IN, release, succeeds
from support.jobs import finish, kill, run, start
from support.waiting import wait_until

PROFILER = {"NCCL_PROFILER_PLUGIN": LIBRARIES / "libusers_profiler.so"}
GROUP, COLL, CHANNEL, GROUP_API, COLL_API, LAUNCH = "1", "2", "64", "256", "512", "2048"


def events_of(output, rank):
    """(what, event, its parent, thread)"""
    return [tuple(line.split(",")[2:]) for line in output.splitlines() if line.startswith(f"profiler,{rank},")]


def output_of(gpu, folder, scenario, periods=(1, 1), **env):
    job = gpu.job("linked", scenario, periods, **env)
    return succeeds(run(job.command, env=job.environment, cwd=folder)).stdout


def test_a_call_s_events_come_in_nccl_s_order_and_on_its_threads(gpu, tmp_path):
    events = events_of(output_of(gpu, tmp_path, "clean", **PROFILER), 0)
    assert [event[:3] for event in events if event[3] == "main" and event[0] != "init"][:12] == [
        ("start", GROUP_API, "0"),
        ("state", GROUP_API, "0"),
        ("start", COLL_API, GROUP_API),
        ("stop", COLL_API, "0"),
        ("state", GROUP_API, "0"),
        ("start", LAUNCH, GROUP_API),
        ("stop", LAUNCH, "0"),
        ("start", GROUP, "0"),
        ("start", COLL, COLL_API),
        ("stop", COLL, "0"),
        ("stop", GROUP, "0"),
        ("stop", GROUP_API, "0"),
    ]
    channels = [event for event in events if event[1] == CHANNEL]
    assert "main" not in {thread for *_, thread in channels}
    assert {parent for what, _, parent, _ in channels if what == "start"} == {COLL}
    whats = [what for what, *_ in channels]
    assert whats.count("start") == whats.count("state") == whats.count("stop") >= 8 * 4
    assert [what for what, *_ in events if what in ("init", "finalize")] == 2 * ["init"] + 2 * ["finalize"]


def test_a_replay_has_tasks_on_another_thread_and_no_events_at_the_api(gpu, tmp_path):
    starts = [event for event in events_of(output_of(gpu, tmp_path, "graph", **PROFILER), 0) if event[0] == "start"]
    # Three plain steps, one capture, four replays and a plain step again, of four calls each.
    assert sum(event == COLL_API for _, event, _, _ in starts) == 5 * 4
    assert sum(event == COLL and thread != "main" for _, event, _, thread in starts) == 4 * 4


def test_count_zero_and_one_rank_have_no_events(gpu, tmp_path):
    output = output_of(gpu, tmp_path, "count_zero", **PROFILER)
    assert len(events_of(output, 1)) == len(events_of(output, 0))
    assert {what for what, *_ in events_of(output_of(gpu, tmp_path, "clean", [1], **PROFILER), 0)} == {
        "init",
        "finalize",
    }


@pytest.mark.parametrize("interface", ["none", "v4"])
def test_an_older_release_does_not_know_a_newer_plugin(tmp_path, interface):
    assert events_of(output_of(STAND_IN, tmp_path, "clean", **PROFILER, **release(interface)), 0) == []


def test_a_host_runs_ahead_of_a_kernel_that_waits_for_its_last_member(tmp_path):
    job, log = STAND_IN.job("linked", "slow", (8, 8), **PROFILER, **NCCL_LOG), tmp_path / "log"

    def count(what, event):
        return sum(each[:2] == (what, event) for each in events_of(log.read_text(), 0))

    with log.open("w") as output:
        process = start(job.command, env=job.environment, cwd=tmp_path, stdout=output)
    try:
        # A step has five channels, and rank 1 has queued three steps.
        wait_until(lambda: count("stop", COLL) == 8 * 4 and count("start", CHANNEL) >= 3 * 5 + 1)
        assert (count("start", CHANNEL), count("stop", CHANNEL)) == (3 * 5 + 1, 3 * 5)
        (tmp_path / "go").touch()
        succeeds(finish(process))
    finally:
        kill(process)
    assert re.findall(r"sum (\d+)", log.read_text()) == ["2", "2"]
