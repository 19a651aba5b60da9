"""Real Horovod jobs."""

import pytest
from other_stacks.environments import (
    KILL_ON_HANG,
    PROGRAMS,
    horovod_job,
    needs_horovod,
    record,
    record_until_standstill,
)
from python_hooks.pythons import calls, columns, summary
from support.jobs import alarms, line_of

pytestmark = [pytest.mark.slow, needs_horovod]

TORCH = PROGRAMS / "horovod_torch.py"
TENSORFLOW = PROGRAMS / "horovod_tensorflow.py"


def test_other_orders_ragged_gathers_and_joins_are_correct(trace):
    result = record(trace, horovod_job(3, TORCH, "correct"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[3.0, 3.0]" in result.stdout
    assert alarms(trace) == []

    (call,) = calls(trace, "comm = 'process_set_1/broadcast.among_evens' AND rank = 2")
    expected = {"op": "bcast", "shape": [7], "dtype": "float32", "root": 1, "site": line_of(TORCH, "among_evens")}
    assert columns(call, expected) == expected
    gradients = calls(trace, "comm = 'global_process_set/allreduce.weight' AND rank = 1")
    assert [call["seq"] for call in gradients] == [0, 1, 0, 1, 2]
    assert {(call["op"], call["site"]) for call in gradients} == {("iallreduce", line_of(TORCH, "# the gradients"))}
    assert calls(trace, "comm NOT LIKE '%process_set%'") == []


@pytest.mark.parametrize(
    ("scenario", "ranks", "kind", "suspects", "words", "line"),
    [
        ("shape", 3, "shape_mismatch", [1], "allreduce.grid", "# transposed"),
        ("outsider", 3, "not_member", [1], "process_set_1", "# on every rank"),
        ("extra", 2, "extra_call", [0, 1], "allreduce.accuracy", "# only one rank logs"),
        ("extra_after_shutdown", 2, "extra_call", [0, 1], "allreduce.accuracy", "# the others have left"),
    ],
)
def test_a_fault_is_told_with_its_tensor_and_line(trace, scenario, ranks, kind, suspects, words, line):
    result = record(trace, horovod_job(ranks, TORCH, scenario))
    first = alarms(trace)[0]
    assert (first["kind"], first["suspects"]) == (kind, suspects), result.stderr
    assert words in result.stderr
    assert line_of(TORCH, line) in result.stderr


@pytest.mark.parametrize(
    ("scenario", "ranks", "kind", "suspects", "words", "line"),
    [
        ("own_names", 2, "deadlock", [0, 1], "pairs tensors by name", "# a name for each rank"),
        ("unnamed_after_join", 2, "invalid_argument", [0, 1], "give the tensor a name", "# the counts of calls differ"),
    ],
)
def test_a_hang_is_ended_and_explained(trace, scenario, ranks, kind, suspects, words, line):
    result = record(trace, horovod_job(ranks, TORCH, scenario), KILL_ON_HANG)
    assert [(each["kind"], each["suspects"]) for each in alarms(trace)] == [(kind, suspects)], result.stderr
    assert words in result.stderr
    assert line_of(TORCH, line) in result.stderr


def test_a_stalled_rank_is_blamed_and_the_one_in_join_is_not(trace):
    result = record_until_standstill(trace, horovod_job(3, TORCH, "stall_beside_join"), "waits for rank 1")
    assert summary(alarms(trace)) == [("stalled_rank", "warning", [1])], result.stderr
    assert line_of(TORCH, "# stuck in the loader") in result.stderr


def test_eager_tensorflow_is_seen_and_a_graph_is_a_gap(trace):
    result = record(trace, horovod_job(2, TENSORFLOW))
    assert "sum 12.0" in result.stdout, result.stderr
    findings = alarms(trace)
    assert summary(findings) == [("shape_mismatch", "error", [0, 1]), ("coverage_gap", "warning", [])]
    assert line_of(TENSORFLOW, "# rows differ") in result.stderr
    assert "TensorFlow graph" in findings[1]["message"]
    expected = {"op": "allreduce", "shape": [2, 3], "dtype": "float32", "site": line_of(TENSORFLOW, "# eager")}
    assert columns(calls(trace)[0], expected) == expected
