"""Sends and receives: a pipeline forwards and backwards between the collectives, in C on a communicator in reverse."""

import pytest
from nccl.gpus import causes, notes, release, slow, succeeds
from nccl.test_correct_jobs import check_silent
from nccl.test_hangs import Hang, diagnosed, ended_by
from support.jobs import alarms, line_of, lockstep, query

PERIODS = (8, 2)
STEPS = 8
DEADLOCK = Hang("deadlock", [0, 1], "deadlock", "")
EACH_KIND = "SELECT rank, direction, peer, count, dtype, state, count(*) FROM messages GROUP BY 1, 2, 3, 4, 5, 6"


def report(path):
    return " ".join(lockstep("check", path).stdout.split())


@pytest.mark.parametrize(
    ("driver", "interface"),
    [
        *(("linked", each) for each in ["none", "v4", "v5"]),
        ("static", "v4"),
        ("dlsym", "v5"),
        ("torch", "v5"),
        *(slow(driver, each) for driver in ["linked", "static"] for each in ["v3", "v6"]),
        *(slow("torch", each) for each in ["none", "v4"]),
    ],
)
def test_every_message_is_recorded_once_and_followed_to_its_end(gpu, trace, driver, interface):
    job = gpu.job(driver, "pipe", PERIODS, **release(interface))
    check_silent(gpu, trace, job)
    state = "queued" if interface == "none" else "done"
    assert query(trace, EACH_KIND) == [
        (rank, direction, 1 - rank, count, "float32", state, STEPS)
        for rank, direction, count in [(0, "receive", 3), (0, "send", 50), (1, "receive", 50), (1, "send", 3)]
    ]
    assert query(trace, "SELECT DISTINCT site FROM messages WHERE count = 50 ORDER BY rank") == [
        (line_of(job.source, "stage sends"),),
        (line_of(job.source, "stage receives"),),
    ]
    if driver == "linked":
        assert query(trace, "SELECT DISTINCT op, comm_peer, tag, device FROM messages WHERE rank = 0 ORDER BY op") == [
            ("ncclrecv", 0, 0, "cuda:0"),
            ("ncclsend", 0, 0, "cuda:0"),
        ]


def test_the_parts_of_a_collective_are_no_messages(gpu, trace):
    check_silent(gpu, trace, gpu.job("linked", "messages", PERIODS))
    assert query(trace, "SELECT state, count(*) FROM messages GROUP BY 1") == [("done", 2 * 2 * STEPS)]


@pytest.mark.parametrize(
    "scenario", ["pipe_empty", "pipe_to_oneself", "pipe_graph", "pipe_unused_graph", "pipe_aborted"]
)
@pytest.mark.parametrize(
    ("driver", "interface"),
    [("linked", "v5"), ("linked", "none"), ("static", "v5"), slow("linked", "v4"), slow("static", "v4")],
)
def test_a_legal_oddity(gpu, trace, driver, interface, scenario):
    misses_replays = driver == "linked" and interface != "v5" and "graph" in scenario
    assert check_silent(gpu, trace, gpu.job(driver, scenario, PERIODS, **release(interface)), misses_replays) == 2


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["pipe_empty", "pipe_graph"])
def test_a_legal_oddity_in_pytorch(gpu, trace, scenario):
    check_silent(gpu, trace, gpu.job("torch", scenario, PERIODS))
    odd = {"pipe_empty": ("count = 0", 1), "pipe_graph": ("state = 'released'", 4)}[scenario]
    assert query(trace, f"SELECT count(*) FROM messages WHERE {odd[0]}") == [(odd[1],)]


def test_a_hook_sees_a_capture_and_the_plugin_alone_each_replay(gpu, tmp_path):
    states = "SELECT state, count(*) FROM messages WHERE rank = 0 AND direction = 'send' GROUP BY 1"
    succeeds(gpu.run(hooked := tmp_path / "hooked.db", gpu.job("linked", "pipe_graph", PERIODS)))
    assert query(hooked, states) == [("done", 4), ("released", 1)]
    assert "are then not compared" in notes(hooked)
    succeeds(gpu.run(unhooked := tmp_path / "unhooked.db", gpu.job("static", "pipe_graph", PERIODS)))
    assert query(unhooked, states) == [("done", STEPS)]


@pytest.mark.parametrize(
    ("driver", "interface", "scenario"),
    [
        ("linked", "v5", "pipe_type"),
        ("linked", "none", "pipe_count"),
        ("static", "v5", "pipe_count"),
        slow("dlsym", "v4", "pipe_type"),
        slow("torch", "v5", "pipe_type"),
    ],
)
def test_ends_that_differ_are_shown_with_both_lines(gpu, trace, driver, interface, scenario):
    job = gpu.job(driver, scenario, PERIODS, **release(interface))
    gpu.run(trace, job)
    assert causes(trace) == [("message_mismatch", [1])]
    theirs = "receives it as int32[50]" if scenario == "pipe_type" else "has room only for float32[49]"
    said = report(trace)
    assert f"Rank 0 sends float32[50], but rank 1 {theirs}" in said
    assert line_of(job.source, "stage sends") in said and line_of(job.source, "stage receives") in said


def test_a_bad_peer_is_named_and_its_group_takes_no_place(gpu, trace):
    job = gpu.job("linked", "pipe_bad_peer", PERIODS)
    succeeds(gpu.run(trace, job))
    (found,) = alarms(trace)
    assert (found["kind"], found["suspects"]) == ("invalid_argument", [1])
    assert found["site"] == line_of(job.source, "bad peer line")
    assert "the peer 2, but the ranks are 0 to 1" in found["message"]
    assert query(trace, "SELECT count, state FROM messages WHERE state != 'done' ORDER BY id") == [
        (7, "cancelled"),
        (50, "failed"),
    ]


@pytest.mark.parametrize("interface", ["v5", slow("none")])
def test_a_send_that_nobody_receives_is_a_warning(gpu, trace, interface):
    succeeds(gpu.run(trace, gpu.job("linked", "pipe_leftover", PERIODS, **release(interface))))
    assert [(each["kind"], each["severity"]) for each in alarms(trace)] == [("message_mismatch", "warning")]
    assert "never received" in report(trace)


def check_told(path):
    assert causes(path) == DEADLOCK.verdict
    said = report(path)
    assert "Rank 0 waits for float32[3] from rank 1" in said
    assert "Rank 1 waits for float32[9] from rank 0" in said
    assert "last sent float32[50] to rank 1" in said
    assert "Rank 1 has queued what rank 0 waits for" in said


@pytest.mark.parametrize(
    ("driver", "interface", "ending"),
    [
        ("linked", "v5", "expire"),
        slow("linked", "v5", "abort"),
        slow("linked", "v4", "expire"),
        slow("static", "v5", "expire"),
    ],
)
def test_a_deadlock_tells_what_each_rank_sent_and_waits_for(gpu, background, trace, driver, interface, ending):
    # A host that had queued a later step would have the extra receive meet a send of that.
    run = diagnosed(background, trace, gpu.job(driver, "pipe_deadlock", (1, 1), **release(interface)), DEADLOCK)
    check_told(trace)
    ended_by(run, trace, ending)
    check_told(trace)


@pytest.mark.slow
def test_a_deadlock_in_pytorch_live_after_the_watchdog_and_from_the_logs(gpu, background, trace):
    run = diagnosed(background, trace, gpu.job("torch", "pipe_deadlock", (1, 1)), DEADLOCK)
    check_told(trace)
    result = ended_by(run, trace, "expire")
    check_told(trace)
    logs = trace.parent / "logs"
    logs.mkdir()
    for dump in trace.parent.glob("nccl_trace_rank_*"):
        dump.rename(logs / dump.name)
    (logs / "job.log").write_text(result.stderr)
    check_told(logs)


@pytest.mark.slow
def test_a_send_behind_a_slow_kernel_is_no_deadlock(gpu, background, trace):
    job = gpu.job("linked", "pipe_slow_kernel", (1, 1))
    flags = ["--hang-after", 1, "--on-hang", "kill"]
    run = background("-o", trace, *flags, "--", *job.command, env=job.environment, cwd=trace.parent)
    run.wait_to_say("in Allreduce #12")
    assert "deadlock" not in report(trace)
    (trace.parent / "go").touch()
    succeeds(run.finish())
    assert alarms(trace) == []
