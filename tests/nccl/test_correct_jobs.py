"""Legal look-alikes of the hangs stay silent, and get the results that they get untraced."""

import re

import pytest
from nccl.gpus import IN_STEP, LIBRARIES, ODD_RANK_AHEAD, OTHERS_AHEAD, causes, release, slow, succeeds
from python_hooks.pythons import calls
from support.jobs import alarms, query

ODDITIES = ["two_streams", "count_zero", "graph", "unused_graph", "grouped", "messages", "nonblocking", "no_destroy"]
CALLS_PER_RANK = 8 * 4


def check_silent(gpu, trace, job, may_have_gap=False):
    """Gives the sum that the ranks printed."""
    result = succeeds(gpu.run(trace, job, "--on-hang", "kill"))
    assert [each for each in alarms(trace) if not (may_have_gap and each["kind"] == "coverage_gap")] == [], (
        result.stderr
    )
    (printed,) = set(re.findall(r"sum (\d+)", result.stdout))
    return int(printed)


def unfinished(trace):
    return query(
        trace, "SELECT rank, op, seq FROM calls WHERE op != 'comm_split' AND count > 0 AND finished_ns IS NULL"
    )


@pytest.mark.parametrize("scenario", ODDITIES)
@pytest.mark.parametrize(
    ("driver", "interface"),
    [
        ("linked", "v5"),
        ("static", "v4"),
        *(slow("linked", each) for each in ["none", "v3", "v4", "v6"]),
        *(slow("static", each) for each in ["v3", "v5"]),
    ],
)
def test_a_legal_oddity_in_c(gpu, trace, driver, interface, scenario):
    job = gpu.job(driver, scenario, ODD_RANK_AHEAD, **release(interface))
    may_miss_replays = driver == "linked" and (
        "graph" in scenario if interface == "none" else scenario == "graph" and interface in ("v3", "v4")
    )
    assert check_silent(gpu, trace, job, may_miss_replays) == 3


def test_replays_that_go_unseen_are_a_gap(gpu, trace):
    succeeds(gpu.run(trace, gpu.job("linked", "graph", (1, 1), **release("none"))))
    assert [kind for kind, _ in causes(trace)] == ["coverage_gap"]


@pytest.mark.parametrize("interface", ["v3", "v4", "v5", "v6"])
@pytest.mark.parametrize("driver", ["linked", "dlsym", slow("static")])
def test_each_call_and_each_replay_is_followed_to_its_end(gpu, trace, driver, interface):
    # Before v5, a plain call that is queued behind a replay of the same buffers cannot be told from it.
    periods = IN_STEP if driver == "linked" and interface in ("v3", "v4") else OTHERS_AHEAD
    check_silent(gpu, trace, gpu.job(driver, "graph", periods, **release(interface)))
    finished = "SELECT rank, count(*) FROM calls WHERE started_ns <= finished_ns GROUP BY rank"
    assert query(trace, finished) == [(rank, CALLS_PER_RANK) for rank in range(3)]


def test_an_exit_ahead_of_the_proxy_thread_is_no_fault(gpu, trace):
    check_silent(gpu, trace, gpu.job("linked", "no_destroy", STAND_IN_PROXY_LAG_MS=600_000))


@pytest.mark.parametrize("scenario", ["two_streams", slow("count_zero"), slow("graph"), slow("unused_graph")])
def test_a_legal_oddity_in_pytorch(gpu, trace, scenario):
    assert check_silent(gpu, trace, gpu.job("torch", scenario, ODD_RANK_AHEAD)) == 3**8
    # Each call is recorded once, though PyTorch's hooks, NCCL's hooks and the plugin all see it.
    made = [call for call in calls(trace, "rank = 0") if call["finished_ns"]]
    assert len(made) == CALLS_PER_RANK + 1
    assert [call["shape"] for call in made[:4]] == [[50], [1000], [1], [2]]
    assert query(trace, "SELECT count(*) FROM comms WHERE description IS NOT 'CUDA graphs'") == [(2,)]
    assert unfinished(trace) == []


def test_a_slow_rank_is_named_but_never_killed(gpu, background, trace):
    job = gpu.job("linked", "slow", OTHERS_AHEAD)
    flags = ["--hang-after", 1, "--on-hang", "kill"]
    run = background("-o", trace, *flags, "--", *job.command, env=job.environment, cwd=trace.parent)
    run.wait_to_say("await_file")
    run.wait_to_say("may just be slow")
    assert causes(trace) == [("stalled_rank", [1])]
    (trace.parent / "go").touch()
    succeeds(run.finish())
    assert alarms(trace) == []


def test_a_user_s_own_profiler_is_left_alone(gpu, trace):
    job = gpu.job("linked", "two_streams", NCCL_PROFILER_PLUGIN=LIBRARIES / "libusers_profiler.so")
    result = succeeds(gpu.run(trace, job))
    assert result.stdout.count("profiler,0,start,2,") == CALLS_PER_RANK
    assert alarms(trace) == []
    assert query(trace, "SELECT count(*), count(finished_ns) FROM calls WHERE rank = 0 AND count > 0") == [
        (CALLS_PER_RANK, 0)
    ]
