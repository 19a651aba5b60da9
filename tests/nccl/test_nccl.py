"""Each test runs against the stand-ins, and against the real driver and NCCL where there are enough GPUs."""

import functools
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from python_hooks.pythons import ENVIRONMENT, TORCH_LIMIT_S, calls, columns, environment_for, labelled, summary
from support.jobs import BUILD, MPIS, alarms, line_of, lockstep, query, run

HERE = Path(__file__).parent
SOURCE = HERE / "nccl_job.cpp"
JOB = BUILD / "tests/bin/nccl_job"
STAND_INS = BUILD / "tests/lib/stand-ins"

pytestmark = pytest.mark.skipif(not JOB.exists(), reason="needs the CUDA and NCCL headers")


@functools.cache
def gpu_count():
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout.count("GPU ")


@dataclass(frozen=True)
class Libraries:
    devices: int
    environment: dict

    def need(self, devices):
        if self.devices < devices:
            pytest.skip(f"needs {devices} GPUs")
        return devices

    def record(self, trace, *command, env=None):
        environment = {**(env or {}), **self.environment}
        return lockstep("run", "-o", trace, "--", *command, env=environment, cwd=trace.parent, timeout=TORCH_LIMIT_S)


STAND_IN = Libraries(4, {"LD_LIBRARY_PATH": STAND_INS})


@pytest.fixture(params=["stand-in", "real"])
def libraries(request):
    if request.param == "stand-in":
        return STAND_IN
    if gpu_count() == 0:
        pytest.skip("needs a GPU")
    return Libraries(min(gpu_count(), 4), {})


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_every_collective_is_recorded_once(libraries, trace):
    last = libraries.devices - 1
    succeeds(libraries.record(trace, JOB, "every_collective", libraries.devices))
    assert alarms(trace) == []
    made = calls(trace, "rank = 0")
    assert [tuple(call[name] for name in ("seq", "op", "dtype", "count", "root", "reduce_op")) for call in made] == [
        (0, "allreduce", "float32", 100, None, "mean"),
        (1, "bcast", "bfloat16", 11, last, None),
        (2, "bcast", "uint8", 12, 0, None),
        (3, "reduce", "int64", 13, last, "max"),
        (4, "allgather", "float16", 14, None, None),
        (5, "reduce_scatter", "float64", 15 * libraries.devices, None, "sum"),
        (6, "alltoall", "int32", 16, None, None),
        (7, "gather", "int8", 17, 0, None),
        (8, "scatter", "uint32", 18, 0, None),
    ]
    assert made[0]["site"] == line_of(SOURCE, "allreduce line")
    # Both calls of the group end with its outer ncclGroupEnd.
    assert made[4]["exit_ns"] >= made[5]["enter_ns"]
    assert query(trace, "SELECT DISTINCT rank, device FROM calls ORDER BY rank") == [
        (rank, f"cuda:{rank}") for rank in range(libraries.devices)
    ]
    assert query(trace, "SELECT size, site FROM comms") == [(libraries.devices, line_of(SOURCE, "init line"))]


def test_the_hooks_pass_every_argument_on(trace):
    plain = succeeds(run([JOB, "every_collective", 2], env=STAND_IN.environment, cwd=trace.parent)).stdout.splitlines()
    traced = succeeds(STAND_IN.record(trace, JOB, "every_collective", 2)).stdout.splitlines()
    assert len(plain) == 2 * 9
    assert sorted(line for line in traced if line.startswith("stand-in")) == sorted(plain)


def test_device_pinned_and_managed_memory_are_told_apart(libraries, trace):
    succeeds(libraries.record(trace, JOB, "kinds_of_memory", 1))
    assert [call["device"] for call in calls(trace)] == ["cuda:0", "cpu", "cuda:0"]
    assert [call["memory"] for call in calls(trace)] == ["cuda", "pinned", "managed"]


def test_splits_and_shrinks_make_communicators_of_their_own(libraries, trace):
    succeeds(libraries.record(trace, JOB, "children", libraries.need(4)))
    assert alarms(trace) == []
    members = {}
    for count, comm_id, rank in query(trace, "SELECT count, comm_id, rank FROM calls WHERE op = 'allreduce'"):
        members.setdefault((count, comm_id), set()).add(rank)
    assert sorted((count, ranks) for (count, _), ranks in members.items()) == [
        (10, {0, 2}),
        (11, {1, 3}),
        (20, {1, 2, 3}),
        (30, {0, 2, 3}),
    ]
    assert len({comm_id for _, comm_id in members}) == 4
    assert query(trace, "SELECT count(*) FROM comms WHERE site = ?", line_of(SOURCE, "split line")) == [(2,)]
    assert [call["seq"] for call in calls(trace, "rank = 0 AND op = 'comm_split'")] == [0, 1]


def test_a_child_that_arrives_after_its_call_returned_is_recorded(libraries, trace):
    succeeds(libraries.record(trace, JOB, "without_blocking", libraries.devices))
    assert alarms(trace) == []
    assert len(calls(trace, "count = 40")) == libraries.devices


def test_one_process_may_own_every_rank(libraries, trace):
    succeeds(libraries.record(trace, JOB, "one_process", libraries.devices))
    assert alarms(trace) == []
    assert [call["device"] for call in calls(trace)] == 2 * [f"cuda:{device}" for device in range(libraries.devices)]
    assert query(trace, "SELECT size FROM comms") == 2 * [(libraries.devices,)]


def test_a_short_count_is_found(libraries, trace):
    assert libraries.record(trace, JOB, "short_count", libraries.need(3)).returncode == 1
    (finding,) = alarms(trace)
    assert (summary([finding]), finding["seq"]) == ([("count_mismatch", "error", [1])], 4)


def test_an_error_reaches_the_program_and_the_report(libraries, trace):
    assert libraries.record(trace, JOB, "bad_root", 1).returncode == 0
    assert summary(alarms(trace)) == [("invalid_argument", "warning", [0])]


@pytest.mark.skipif(not MPIS, reason="needs an MPI")
def test_mpi4py_buffers_get_their_device_from_the_driver(libraries, trace):
    command = MPIS[0].command(1, sys.executable, HERE / "mpi4py_devices.py", libraries.devices - 1)
    succeeds(libraries.record(trace, *command, env=environment_for(MPIS[0])))
    last = f"cuda:{libraries.devices - 1}"
    for label, device, memory in [
        ("host", "cpu", "host"),
        ("pinned", "cpu", "pinned"),
        ("managed", last, "managed"),
        ("cuda interface", last, "cuda"),
        ("dlpack", last, "cuda"),
    ]:
        expected = {"shape": [2, 3], "dtype": "float32", "device": device, "memory": memory}
        assert columns(labelled(trace, label), expected) == expected


def test_a_call_that_pytorch_passes_to_nccl_is_recorded_once(libraries, trace):
    backend, environment = "nccl", ENVIRONMENT
    if libraries is STAND_IN:
        backend, environment = "stand_in", {**ENVIRONMENT, "LD_PRELOAD": STAND_INS / "libnccl_stand_in.so"}
    result = succeeds(libraries.record(trace, sys.executable, HERE / "torch_over_nccl.py", backend, env=environment))
    assert libraries is not STAND_IN or result.stdout.count("ncclAllReduce") == 2
    assert alarms(trace) == []
    assert [(call["op"], call["shape"], call["comm"]) for call in calls(trace)] == [
        ("allreduce", [2, 3], "default_pg"),
        ("iallreduce", [4, 1], "default_pg"),
    ]
    assert query(trace, "SELECT count(*) FROM comms") == [(1,)]
