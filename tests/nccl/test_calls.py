"""What the hooks record of each of NCCL's functions."""

import re
import sys

import pytest
from nccl.gpus import NCCL_LOG, PROGRAMS, succeeds
from python_hooks.pythons import calls, columns, environment_for, labelled, summary
from support.jobs import BUILD, MPIS, alarms, line_of, query, run

SOURCE = PROGRAMS / "nccl_job.cpp"
JOB = BUILD / "tests/bin/nccl_job"


def test_every_collective_is_recorded_once(gpu, trace):
    last = gpu.devices - 1
    succeeds(gpu.record(trace, JOB, "every_collective", gpu.devices))
    assert alarms(trace) == []
    made = calls(trace, "rank = 0")
    assert [tuple(call[name] for name in ("seq", "op", "dtype", "count", "root", "reduce_op")) for call in made] == [
        (0, "allreduce", "float32", 100, None, "mean"),
        (1, "bcast", "bfloat16", 11, last, None),
        (2, "bcast", "uint8", 12, 0, None),
        (3, "reduce", "int64", 13, last, "max"),
        (4, "allgather", "float16", 14, None, None),
        (5, "reduce_scatter", "float64", 15 * gpu.devices, None, "sum"),
        (6, "alltoall", "int32", 16, None, None),
        (7, "gather", "int8", 17, 0, None),
        (8, "scatter", "uint32", 18, 0, None),
    ]
    assert made[0]["site"] == line_of(SOURCE, "allreduce line")
    # Both calls of the group end with its outer ncclGroupEnd.
    assert made[4]["exit_ns"] >= made[5]["enter_ns"]
    assert query(trace, "SELECT DISTINCT rank, device FROM calls ORDER BY rank") == [
        (rank, f"cuda:{rank}") for rank in range(gpu.devices)
    ]
    assert query(trace, "SELECT size, site FROM comms") == [(gpu.devices, line_of(SOURCE, "init line"))]


def test_the_hooks_pass_every_argument_on(gpu, trace):
    def logged(result):
        pattern = (
            r"\[(\d)\] NCCL INFO (\w+): opCount \w+ sendbuff (\S+) recvbuff (\S+) (count .* root \d+) .* stream (.*)"
        )
        return sorted(
            (device, name, None if "(nil)" in (send, recv) else int(recv, 16) - int(send, 16), *rest)
            for device, name, send, recv, *rest in re.findall(pattern, succeeds(result).stdout)
        )

    command = [JOB, "every_collective", gpu.need(2)]
    plain = logged(run(command, env={**gpu.environment, **NCCL_LOG}))
    assert len(plain) == 2 * 9
    assert logged(gpu.record(trace, *command, env=NCCL_LOG)) == plain


def test_device_pinned_and_managed_memory_are_told_apart(gpu, trace):
    succeeds(gpu.record(trace, JOB, "kinds_of_memory", 1))
    assert [call["device"] for call in calls(trace)] == ["cuda:0", "cpu", "cuda:0"]
    assert [call["memory"] for call in calls(trace)] == ["cuda", "pinned", "managed"]


def test_splits_and_shrinks_make_communicators_of_their_own(gpu, trace):
    succeeds(gpu.record(trace, JOB, "children", gpu.need(4)))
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


def test_a_child_that_arrives_after_its_call_returned_is_recorded(gpu, trace):
    succeeds(gpu.record(trace, JOB, "without_blocking", gpu.devices))
    assert alarms(trace) == []
    assert len(calls(trace, "count = 40")) == gpu.devices


def test_one_process_may_own_every_rank(gpu, trace):
    succeeds(gpu.record(trace, JOB, "one_process", gpu.devices))
    assert alarms(trace) == []
    assert [call["device"] for call in calls(trace)] == 2 * [f"cuda:{device}" for device in range(gpu.devices)]
    assert query(trace, "SELECT size FROM comms") == 2 * [(gpu.devices,)]


def test_a_short_count_is_found(gpu, trace):
    assert gpu.record(trace, JOB, "short_count", gpu.need(3)).returncode == 1
    (finding,) = alarms(trace)
    assert (summary([finding]), finding["seq"]) == ([("count_mismatch", "error", [1])], 4)


def test_an_error_reaches_the_program_and_the_report(gpu, trace):
    assert gpu.record(trace, JOB, "bad_root", 1).returncode == 0
    assert summary(alarms(trace)) == [("invalid_argument", "warning", [0])]


@pytest.mark.skipif(not MPIS, reason="needs an MPI")
def test_mpi4py_buffers_get_their_device_from_the_driver(gpu, trace):
    command = MPIS[0].command(1, sys.executable, PROGRAMS / "mpi4py_devices.py", gpu.devices - 1)
    succeeds(gpu.record(trace, *command, env=environment_for(MPIS[0])))
    last = f"cuda:{gpu.devices - 1}"
    for label, device, memory in [
        ("host", "cpu", "host"),
        ("pinned", "cpu", "pinned"),
        ("managed", last, "managed"),
        ("cuda interface", last, "cuda"),
        ("dlpack", last, "cuda"),
    ]:
        expected = {"shape": [2, 3], "dtype": "float32", "device": device, "memory": memory}
        assert columns(labelled(trace, label), expected) == expected
