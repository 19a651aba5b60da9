"""Each hang has one verdict: while the job stands, after the watchdog's abort, and from the logs that it leaves."""

from dataclasses import dataclass

import pytest
from nccl.gpus import IN_STEP, LIMIT_S, NCCL_LOG, ODD_RANK_AHEAD, OTHERS_AHEAD, causes, release, slow
from support.jobs import alarms, line_of, lockstep
from support.waiting import wait_until


@dataclass(frozen=True)
class Hang:
    kind: str
    suspects: list
    title: str
    line: str  # the comment on a line of the program that the report must show

    @property
    def verdict(self):
        return [(self.kind, self.suspects)]


HANGS = {
    "count": Hang("count_mismatch", [1], "count mismatch", "gradients line"),
    "shape": Hang("shape_mismatch", [1], "shape mismatch", "gradients line"),
    "graph_count": Hang("count_mismatch", [1], "count mismatch", ""),
    "skip": Hang("missing_rank", [1], "missing rank", "weights line"),
    "extra": Hang("extra_call", [1], "extra call", "extra line"),
    "crossed": Hang("deadlock", [1], "deadlock", "statistics line"),
    "absent": Hang("stalled_rank", [1], "in no collective", "stalled line"),
    "gone": Hang("missing_rank", [1], "missing rank", "weights line"),
    "lone_receive": Hang("deadlock", [0, 1], "deadlock", "receive line"),
    "graph_stuck": Hang("stuck_call", [], "stuck call", "weights line"),
    "gone_early": Hang("stuck_call", [1], "exited before", "weights line"),
    "stuck": Hang("stuck_call", [], "stuck call", "weights line"),
}
# A log cannot show that an absent rank was alive, and a rank that has exited leaves none.
FROM_LOGS = {"absent": [("missing_rank", [1])], "gone": [("coverage_gap", []), ("stuck_call", [])]}
# Without dumps there are no shapes, no calls before the stuck one, and no order between groups.
FROM_LINES_ALONE = {
    "count": [("count_mismatch", [1])],
    "skip": [("op_mismatch", [1])],
    "extra": [("op_mismatch", [1])],
    "crossed": [("stuck_call", [])],
}
FAULTS = ["count", "skip", "extra", "crossed", "absent", "gone", "stuck"]
PACES = [IN_STEP, ODD_RANK_AHEAD, OTHERS_AHEAD]


def hang_of(driver, scenario):
    """In PyTorch a count comes from a shape, and the finding names that."""
    return HANGS["shape" if (driver, scenario) == ("torch", "count") else scenario]


def diagnosed(background, trace, job, hang):
    """Starts the job, and returns once `lockstep run` has named the hang. A slow start may give other reports first."""
    run = background("-o", trace, "--hang-after", 1, "--", *job.command, env=job.environment, cwd=trace.parent)
    wanted = [hang.title, line_of(job.source, hang.line) if hang.line else ""]
    wait_until(lambda: all(text in run.said() for text in wanted) or run.process.poll() is not None, run.said, LIMIT_S)
    assert run.process.poll() is None, run.said()
    assert causes(trace) == hang.verdict, run.said()
    return run


def ended_by(run, trace, file):
    (trace.parent / file).touch()
    result = run.finish()
    assert result.returncode != 0
    assert "No errors" not in result.stderr
    return result


def check_native_hang(gpu, background, trace, driver, scenario, periods, ending="expire", **env):
    hang = hang_of(driver, scenario)
    run = diagnosed(background, trace, gpu.job(driver, scenario, periods, **env), hang)
    result = ended_by(run, trace, ending)
    assert causes(trace) == hang.verdict, result.stderr


def check_torch_hang(gpu, background, trace, scenario, periods):
    hang = hang_of("torch", scenario)
    run = diagnosed(background, trace, gpu.job("torch", scenario, periods), hang)
    result = ended_by(run, trace, "expire")
    assert "c10::DistBackendError" in result.stderr
    assert causes(trace) == hang.verdict, result.stderr

    logs = trace.parent / "logs"
    logs.mkdir()
    for dump in trace.parent.glob("nccl_trace_rank_*"):
        dump.rename(logs / dump.name)
    expected = FROM_LOGS.get(scenario, hang.verdict)
    assert sorted(causes(logs)) == expected
    (logs / "job.log").write_text(result.stderr)
    assert sorted(causes(logs)) == expected
    assert sorted(causes(logs / "job.log")) == FROM_LINES_ALONE.get(scenario, expected)


def paced(quick):
    """Every fault at every pace. `quick` gives the pace of those that the quick tests run."""
    return [(fault, pace) if quick.get(fault) == pace else slow(fault, pace) for fault in FAULTS for pace in PACES]


def name_of(value):
    return "-".join(map(str, value)) if isinstance(value, tuple) else None


@pytest.mark.parametrize(
    ("scenario", "periods"),
    paced(
        {
            "count": OTHERS_AHEAD,
            "skip": ODD_RANK_AHEAD,
            "crossed": IN_STEP,
            "absent": OTHERS_AHEAD,
            "stuck": ODD_RANK_AHEAD,
        }
    ),
    ids=name_of,
)
def test_a_hang_in_c_live_and_after_an_abort(gpu, background, trace, scenario, periods):
    check_native_hang(gpu, background, trace, "linked", scenario, periods)


@pytest.mark.parametrize(("scenario", "periods"), paced({"crossed": OTHERS_AHEAD}), ids=name_of)
def test_a_hang_in_pytorch_live_after_the_watchdog_and_from_the_logs(gpu, background, trace, scenario, periods):
    check_torch_hang(gpu, background, trace, scenario, periods)


@pytest.mark.parametrize("interface", ["v5", slow("v4")])
@pytest.mark.parametrize("driver", ["linked", slow("static")])
def test_a_rank_stands_at_a_receive_that_holds_up_its_collectives(gpu, background, trace, driver, interface):
    check_native_hang(gpu, background, trace, driver, "lone_receive", ODD_RANK_AHEAD, **release(interface))


@pytest.mark.slow
def test_a_rank_stands_at_a_stuck_replay_and_not_at_the_calls_behind_it(gpu, background, trace):
    check_native_hang(gpu, background, trace, "linked", "graph_stuck", (8, 8, 8))
    assert "CUDA graphs" in lockstep("check", trace).stdout.splitlines()[0]


# Aborting one of two crossed communicators lets the other's call finish.
@pytest.mark.slow
@pytest.mark.parametrize("scenario", [each for each in FAULTS if each != "crossed"])
def test_aborting_the_communicators_finishes_no_call(gpu, background, trace, scenario):
    check_native_hang(gpu, background, trace, "linked", scenario, ODD_RANK_AHEAD, ending="abort")


@pytest.mark.slow
@pytest.mark.parametrize("interface", ["v3", "v4", "v6"])
@pytest.mark.parametrize("scenario", ["count", "crossed", "stuck"])
def test_every_interface_gives_the_same_verdict(gpu, background, trace, scenario, interface):
    check_native_hang(gpu, background, trace, "linked", scenario, OTHERS_AHEAD, **release(interface))


@pytest.mark.parametrize(
    ("driver", "scenario", "interface"),
    [
        ("static", "crossed", "v5"),
        ("ctypes", "count", "v5"),
        ("linked", "graph_count", "v5"),
        *(slow("linked", each, "v5") for each in ["count", "skip", "extra", "crossed", "gone", "stuck"]),
        *(slow(driver, "count", each) for driver in ["static", "dlsym"] for each in ["v3", "v4", "v6"]),
        *(slow("torch", each, "v5") for each in ["count", "crossed"]),
    ],
)
def test_on_hang_kill_ends_a_proven_hang(gpu, trace, driver, scenario, interface):
    hang = hang_of(driver, scenario)
    job = gpu.job(driver, scenario, OTHERS_AHEAD, **release(interface))
    result = gpu.run(trace, job, "--hang-after", 1, "--on-hang", "kill")
    assert result.returncode == 1, result.stderr
    assert hang.title in result.stderr.split("ending the job")[1]
    assert causes(trace) == hang.verdict, result.stderr


def test_a_rank_that_exits_with_calls_queued_is_named(gpu, trace):
    result = gpu.run(trace, gpu.job("linked", "gone_early"), "--hang-after", 1, "--on-hang", "kill")
    assert result.returncode == 1 and HANGS["gone_early"].title in result.stderr
    assert causes(trace) == HANGS["gone_early"].verdict


@pytest.mark.parametrize(
    ("driver", "scenario", "periods"),
    [
        ("linked", "count", OTHERS_AHEAD),
        *(slow("linked", each, pace) for each in ["skip", "extra", "absent", "gone"] for pace in PACES),
        *(slow("torch", each, OTHERS_AHEAD) for each in ["count", "absent"]),
    ],
    ids=name_of,
)
def test_without_the_plugin_what_was_queued_still_shows_the_fault(gpu, background, trace, driver, scenario, periods):
    hang = hang_of(driver, scenario)
    run = diagnosed(background, trace, gpu.job(driver, scenario, periods, **release("none")), hang)
    result = ended_by(run, trace, "expire")
    assert scenario == "gone" or "unknown" in result.stderr
    assert causes(trace) == hang.verdict, result.stderr


@pytest.mark.parametrize(("scenario", "live_kind"), [("stuck", "stuck_call"), slow("crossed", "possible_deadlock")])
def test_without_the_plugin_other_hangs_are_only_suspected_until_the_abort(gpu, background, trace, scenario, live_kind):
    job = gpu.job("linked", scenario, OTHERS_AHEAD, **release("none"))
    flags = ["--hang-after", 1, "--on-hang", "kill"]
    run = background("-o", trace, *flags, "--", *job.command, env=job.environment, cwd=trace.parent)
    wait_until(lambda: "finished is unknown" in run.said() and alarms(trace), run.said)
    assert [(each["kind"], each["severity"]) for each in alarms(trace)] == [(live_kind, "warning")]
    assert "ending the job" not in ended_by(run, trace, "expire").stderr
    assert [(each["kind"], each["severity"]) for each in alarms(trace)] == [(HANGS[scenario].kind, "error")]


@pytest.mark.parametrize("scenario", ["count", slow("skip"), slow("extra")])
def test_nccl_s_own_log_of_a_hang_gives_the_verdict(gpu, trace, scenario):
    job = gpu.job("linked", scenario, (8, 8, 8), **NCCL_LOG)
    result = gpu.run(trace, job, "--hang-after", 1, "--on-hang", "kill")
    (trace.parent / "job.log").write_text(result.stdout)
    assert causes(trace.parent / "job.log") == causes(trace) == HANGS[scenario].verdict
