"""The profiler plugin on its own: when it is switched on, and what it makes of each order of events."""

import shutil
import sys

import pytest
from nccl.gpus import LIBRARIES, PROGRAMS, release, succeeds
from python_hooks.pythons import ENVIRONMENT, calls
from support.jobs import LOCKSTEP, line_of, lockstep, query, run
from support.waiting import wait_until

SCRIPT = PROGRAMS / "scripted_events.py"
VARIABLE = "NCCL_PROFILER_PLUGIN"
STAGES = "SELECT count, exit_ns NOT NULL, started_ns NOT NULL, finished_ns NOT NULL FROM calls ORDER BY id"


def play(trace, scenario):
    """One member makes no calls, so the verdict is of no interest."""
    result = lockstep("run", "-o", trace, "--", sys.executable, SCRIPT, scenario, env=ENVIRONMENT, cwd=trace.parent)
    assert result.stdout == "played\n", result.stderr


def test_a_call_finishes_with_its_last_channel(trace):
    play(trace, "channels")
    assert query(trace, STAGES) == [(1, 1, 1, 1), (2, 1, 1, 0), (3, 1, 1, 1)]


def test_calls_that_nothing_reports_on_end_while_the_job_runs(background, trace):
    job = background("-o", trace, "--", sys.executable, SCRIPT, "no_reports", env=ENVIRONMENT, cwd=trace.parent)
    wait_until((trace.parent / "ready").exists, job.said)

    def all_have_ended():
        lockstep("fold", trace)
        return query(trace, STAGES) == [(count, 1, 0, 0) for count in (1, 2, 3)]

    wait_until(all_have_ended, job.said)
    assert query(trace, "SELECT count(*) FROM open_calls") == [(0,)]
    first, second, _ = calls(trace)
    assert first["exit_ns"] <= second["enter_ns"]
    (trace.parent / "go").touch()
    assert job.finish().stdout == "played\n"


def test_times_are_the_gpu_s_however_late_they_are_told(trace):
    play(trace, "late_reports")
    _, late, set_back = calls(trace)
    assert late["finished_ns"] - late["started_ns"] == pytest.approx(5_000_000, rel=0.01)
    assert late["finished_ns"] < set_back["enter_ns"] <= set_back["started_ns"] <= set_back["finished_ns"]


def test_a_call_keeps_its_line_when_another_thread_launches_it(trace):
    play(trace, "launch_elsewhere")
    assert query(trace, STAGES) == [(1, 1, 1, 1)]
    assert query(trace, "SELECT op, dtype, comm, thread, rank FROM calls") == [
        ("allreduce", "uint8", "tensor parallel", 0, 0)
    ]
    assert line_of(SCRIPT, "call line") in calls(trace)[0]["path"]


def test_what_is_unfinished_at_finalize_has_failed_whatever_comes_later(trace):
    play(trace, "finalized")
    assert query(trace, STAGES) == [(1, 1, 1, 0), (2, 1, 0, 0)]
    assert query(trace, "SELECT count(error_code) FROM calls") == [(2,)]
    assert query(trace, "SELECT count(*) FROM open_calls") == [(0,)]


def test_a_forked_child_leaves_its_parent_s_calls_alone(trace):
    play(trace, "forked")
    assert query(trace, STAGES) == [(1, 1, 0, 0)]


def test_events_that_were_not_asked_for_are_passed_over(trace):
    play(trace, "other_events")
    assert query(trace, STAGES) == [(1, 1, 1, 1)]


@pytest.mark.parametrize("interface", ["v4", "v5"])
@pytest.mark.parametrize("driver", ["static", "dlsym"])
def test_a_call_that_only_the_plugin_sees_has_the_user_s_line(gpu, trace, driver, interface):
    job = gpu.job(driver, "clean", (1, 1), **release(interface))
    succeeds(gpu.run(trace, job))
    assert query(trace, "SELECT DISTINCT site FROM calls WHERE count = 1000") == [
        (line_of(job.source, "gradients line"),)
    ]


@pytest.fixture(params=["run", "env"])
def setting_in_job(request, tmp_path):
    def setting(**env):
        show = f'echo "${VARIABLE}"'
        command = [LOCKSTEP, "run", "--", "sh", "-c", show]
        if request.param == "env":
            command = ["sh", "-c", f'eval "$("$0" env)"; {show}', LOCKSTEP]
        return succeeds(run(command, env={"HOME": tmp_path, VARIABLE: "", **env}, cwd=tmp_path)).stdout.strip()

    return setting


def test_the_plugin_is_on_unless_the_variable_names_another(setting_in_job):
    assert setting_in_job() == "STATIC_PLUGIN"
    assert setting_in_job(**{VARIABLE: "none"}) == "none"


def test_a_profiler_in_nccl_s_configuration_keeps_its_place(setting_in_job, tmp_path):
    (tmp_path / ".nccl.conf").write_text(f"#{VARIABLE}=inspector\n")
    assert setting_in_job() == "STATIC_PLUGIN"
    (tmp_path / ".nccl.conf").write_text(f"NCCL_DEBUG=WARN\n{VARIABLE}=inspector\n")
    assert setting_in_job() == ""


@pytest.mark.parametrize(
    ("library", "name", "network", "expected"),
    [
        ("libusers_profiler.so", "libnccl-profiler.so", "", ""),
        ("libusers_profiler.so", "libnccl-net.so", "", ""),
        ("libusers_profiler.so", "libnccl-net-fabric.so", "fabric", ""),
        ("libusers_profiler.so", "libnccl-net-fabric.so", "", "STATIC_PLUGIN"),
        ("libcut_network.so", "libnccl-net.so", "", "STATIC_PLUGIN"),
    ],
)
def test_a_profiler_that_nccl_would_find_keeps_its_place(setting_in_job, tmp_path, library, name, network, expected):
    shutil.copy(LIBRARIES / library, tmp_path / name)
    assert setting_in_job(LD_LIBRARY_PATH=tmp_path, NCCL_NET_PLUGIN=network) == expected


def test_the_setting_goes_to_ranks_on_other_hosts(tmp_path):
    command = ["run", "--", "printenv", "SLURM_EXPORT_ENV"]
    exported = lockstep(*command, env={"HOME": tmp_path, "SLURM_EXPORT_ENV": "NONE"}, cwd=tmp_path).stdout
    assert VARIABLE in exported.strip().split(",")


def test_a_profiler_that_is_loaded_with_the_program_comes_first(gpu, trace):
    job = gpu.job("linked", "clean", (1, 1), LD_PRELOAD=LIBRARIES / "libusers_profiler.so")
    assert "profiler,0,start,2," in succeeds(gpu.run(trace, job)).stdout
    assert query(trace, "SELECT count(finished_ns) FROM calls") == [(0,)]


@pytest.mark.parametrize(("setting", "said"), [("", "traced by the profiler plugin"), ("none", "go untraced")])
def test_doctor_knows_whether_the_plugin_sees_a_static_nccl(gpu, tmp_path, setting, said):
    job = gpu.job("static", "clean", HOME=tmp_path, **{VARIABLE: setting})
    assert said in lockstep("doctor", job.command[0], env=job.environment).stdout
