import pickle
import sys

import pytest
from python_hooks.pythons import (
    ENVIRONMENT,
    PROGRAMS,
    TORCH_LIMIT_S,
    calls,
    columns,
    labelled,
    record,
    record_mpi,
    summary,
    torchrun,
)
from support.jobs import MPIS, alarms, check, line_of, lockstep, query, run

CALLS = PROGRAMS / "torch_calls.py"
DDP = PROGRAMS / "torch_ddp.py"
FAULTS = PROGRAMS / "torch_faults.py"
LAUNCHED = PROGRAMS / "torch_launched.py"
ALL_OPTIONS = ["--guard", "--payload", "full", "--stacks"]


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module", params=[[], ALL_OPTIONS], ids=["plain", "all-options"])
def correct(request, tmp_path_factory):
    trace = tmp_path_factory.mktemp("torch") / "job.db"
    succeeds(record(trace, CALLS, flags=request.param))
    return trace


def test_a_correct_program_raises_no_alarm_and_completes_every_call(correct):
    assert [finding for finding in check(correct)["findings"] if finding["kind"] != "straggler"] == []
    assert calls(correct, "exit_ns IS NULL") == []


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("all_reduce", {"op": "allreduce", "seq": 0, "shape": [2, 3], "reduce_op": "max", "device": "cpu"}),
        ("broadcast", {"op": "bcast", "shape": [4, 1], "dtype": "bfloat16", "root": 2, "bytes": 8}),
        ("reduce", {"op": "reduce", "dtype": "int64", "root": 1, "reduce_op": "prod"}),
        ("barrier", {"op": "barrier", "shape": None}),
        ("monitored_barrier", {"op": "barrier"}),
        ("all_gather", {"op": "allgather", "shape": [2, 3], "recv_shape": [3, 2, 3], "recv_count": 6}),
        ("all_gather_into_tensor", {"op": "allgather", "recv_shape": [6, 3], "recv_count": 6}),
        ("gather", {"op": "gather", "root": 1, "recv_shape": [3, 2, 3]}),
        ("scatter", {"op": "scatter", "shape": [3, 2, 3], "recv_shape": [2, 3]}),
        ("reduce_scatter", {"op": "reduce_scatter", "shape": [3, 2, 3], "reduce_op": "sum"}),
        ("reduce_scatter_tensor", {"op": "reduce_scatter", "shape": [6], "recv_shape": [2]}),
        ("all_to_all_single", {"op": "alltoall", "shape": [3, 2], "count": 2}),
        ("split sizes", {"op": "alltoallv", "shape": [6, 2], "count": 12, "recv_count": 12}),
        ("all_reduce_coalesced", {"op": "allreduce", "shape": [7]}),
        ("all_gather_coalesced", {"op": "allgather", "shape": [5], "recv_shape": [15]}),
        ("sparse", {"op": "allreduce", "shape": [3, 4]}),
        ("empty", {"shape": [0, 3], "count": 0}),
        ("inference", {"op": "allreduce"}),
        ("async", {"op": "iallreduce", "shape": [7]}),
        ("future", {"op": "iallreduce", "shape": [3]}),
        ("method", {"op": "iallreduce", "shape": [1, 8]}),
        ("functional all_reduce", {"op": "allreduce", "shape": [3, 3], "site": line_of(CALLS, "functional line")}),
        ("functional all_gather", {"op": "allgather", "shape": [1, 2], "dtype": "int64"}),
        ("functional reduce_scatter", {"op": "reduce_scatter", "shape": [3, 4]}),
        ("broadcast_object_list", {"op": "bcast", "root": 1, "bytes": len(pickle.dumps("x" * 100))}),
        ("all_gather_object", {"op": "allgather", "bytes": len(pickle.dumps("y"))}),
        ("gather_object", {"op": "gather", "root": 2}),
        ("scatter_object_list", {"op": "scatter", "root": 0}),
        ("subgroup", {"op": "bcast", "seq": 0, "root": 1}),
    ],
)
def test_a_call_is_recorded_as_it_was_made(correct, label, expected):
    assert columns(labelled(correct, label, rank=1), expected) == expected


def test_the_site_is_the_users_line(correct):
    assert labelled(correct, "all_reduce")["site"] == line_of(CALLS, "all_reduce line")
    assert labelled(correct, "broadcast_object_list")["site"] == line_of(CALLS, "object line")


def test_an_object_call_has_its_tensor_calls_as_parts(correct):
    whole = labelled(correct, "broadcast_object_list")
    assert query(correct, "SELECT dtype FROM calls WHERE parent = ? ORDER BY seq", whole["id"]) == [
        ("int64",),
        ("uint8",),
    ]


def test_an_asynchronous_call_ends_when_it_completes(correct):
    early, *late = calls(correct, "label = 'late peers'")
    assert early["enter_ns"] < min(call["enter_ns"] for call in late)
    assert early["exit_ns"] > max(call["enter_ns"] for call in late)


def test_a_group_has_its_members_and_where_it_was_made(correct):
    comm_id = labelled(correct, "subgroup", rank=1)["comm_id"]
    ((size, ranks, site),) = query(correct, "SELECT size, ranks, site FROM comms WHERE comm_id = ?", comm_id)
    assert (size, site) == (2, line_of(CALLS, "new_group line"))
    assert "1" in ranks and "2" in ranks and "0" not in ranks


def test_a_call_runs_none_of_our_python_and_keeps_its_shape_however_many_there_are(trace):
    assert "our functions: []" in succeeds(record(trace, PROGRAMS / "torch_shapes.py")).stdout
    assert [call["shape"] for call in calls(trace, "op = 'allreduce'")] == 2 * [[rows, 1] for rows in range(1, 3001)]


@pytest.fixture(scope="module")
def untraced_weights():
    return succeeds(run([sys.executable, DDP], env=ENVIRONMENT, timeout=TORCH_LIMIT_S)).stdout


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        pytest.param([], [], id="plain"),
        pytest.param(ALL_OPTIONS, [], id="all-options", marks=pytest.mark.slow),
        pytest.param([], ["compile"], id="compiled", marks=pytest.mark.slow),
    ],
)
def test_ddp_trains_to_the_same_weights_without_alarm(trace, untraced_weights, flags, arguments):
    result = succeeds(record(trace, DDP, *arguments, flags=flags))
    assert untraced_weights.startswith("weights [") and "nan" not in untraced_weights
    assert untraced_weights in result.stdout
    assert "lockstep/hooks" not in result.stderr
    assert alarms(trace) == []
    # The forked data loaders are no ranks.
    assert check(trace)["ranks"] == 2
    assert query(trace, "SELECT DISTINCT world FROM calls") == [(0,)]
    gradients = calls(trace, "op = 'allreduce' AND count > 100000 AND site = ?", line_of(DDP, "backward line"))
    assert len(gradients) == 2 * 6
    assert calls(trace, "exit_ns IS NULL") == []


@pytest.mark.slow
def test_fsdp_and_compiled_collectives_keep_their_results(trace):
    program = PROGRAMS / "torch_sharded.py"
    plain = succeeds(run([sys.executable, program], env=ENVIRONMENT, timeout=TORCH_LIMIT_S)).stdout
    assert (
        plain.startswith("results [[") and plain in succeeds(record(trace, program, flags=["--payload", "hash"])).stdout
    )
    assert [finding for finding in check(trace)["findings"] if finding["kind"] != "straggler"] == []
    assert calls(trace, "exit_ns IS NULL") == []
    assert {"allgather", "reduce_scatter"} <= {call["op"] for call in calls(trace)}
    compiled = calls(trace, "function = 'doubled_sum'")
    assert [(call["op"], call["shape"]) for call in compiled] == 2 * [("allreduce", [5, 3])]


def test_faults_that_gloo_survives_are_found(trace):
    assert record(trace, FAULTS, "survivable").returncode == 1
    assert sorted(summary(alarms(trace))) == [
        ("layout_mismatch", "error", [2]),
        ("reduce_op_mismatch", "error", [0]),
        ("shape_mismatch", "warning", [1]),
    ]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("same_width", ("dtype_mismatch", "error", [1])),
        pytest.param("same_width_async", ("dtype_mismatch", "error", [1]), marks=pytest.mark.slow),
        pytest.param("split_sizes", ("count_mismatch", "error", [0, 2]), marks=pytest.mark.slow),
    ],
)
def test_the_guard_stops_every_rank_before_a_mismatched_call(trace, fault, expected):
    result = record(trace, FAULTS, fault, flags=["--guard"])
    assert result.returncode == 1
    assert "got past the fault" not in result.stdout
    assert summary(alarms(trace)) == [expected]


def test_arguments_that_pytorch_refuses_on_one_rank_are_its_fault(trace):
    record(trace, FAULTS, "short_list")
    assert summary(alarms(trace))[0] == ("invalid_argument", "error", [2])


def test_payload_finds_the_rank_that_sent_a_nan(trace):
    record(trace, FAULTS, "not_finite", flags=["--payload", "hash"])
    assert summary(alarms(trace)) == [("non_finite", "warning", [2])]


@pytest.mark.slow
def test_a_rank_that_exits_early_is_missing(trace):
    record(trace, FAULTS, "early_exit")
    assert summary(alarms(trace))[0] == ("missing_rank", "error", [1])


def test_the_hang_report_shows_a_receive_against_a_collective(trace):
    result = record(trace, FAULTS, "receive_against_collective", flags=["--hang-after", "2", "--on-hang", "kill"])
    assert result.returncode != 0
    assert alarms(trace)[0]["kind"] == "deadlock"
    assert line_of(FAULTS, "recv line") in lockstep("check", trace).stdout


def worlds_and_ranks(trace):
    return query(trace, "SELECT world, rank FROM calls WHERE op = 'allreduce' AND shape = '[2, 5]' ORDER BY 1, 2")


@pytest.mark.slow
def test_each_spawn_is_a_world(trace):
    succeeds(record(trace, LAUNCHED, "spawn"))
    assert worlds_and_ranks(trace) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert alarms(trace) == []


@pytest.mark.slow
def test_each_restart_is_a_world(trace, tmp_path):
    record(trace, *torchrun(2, "--max-restarts=1"), LAUNCHED, "restart", tmp_path)
    assert worlds_and_ranks(trace) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert [finding for finding in alarms(trace) if finding["severity"] == "error"] == []


@pytest.mark.slow
def test_mpirun_can_start_ranks_that_never_call_mpi(mpi, trace, tmp_path):
    succeeds(record_mpi(mpi, trace, 2, LAUNCHED, "without_mpi", tmp_path))
    assert worlds_and_ranks(trace) == [(0, 0), (0, 1)]
    assert alarms(trace) == []


@pytest.mark.skipif(not MPIS, reason="needs an MPI")
def test_mpi_and_torch_together_give_one_trace(trace, tmp_path):
    succeeds(record_mpi(MPIS[0], trace, 2, LAUNCHED, "with_mpi", tmp_path))
    assert alarms(trace) == []
    for rank in (0, 1):
        made = [(call["world"], call["op"]) for call in calls(trace, "rank = ?", rank)]
        assert made == [(0, op) for op in ("barrier", "allreduce", "barrier", "allreduce", "finalize")]
    assert query(trace, "SELECT count(DISTINCT comm_id) FROM calls WHERE op = 'allreduce' AND seq = 0") == [(2,)]
