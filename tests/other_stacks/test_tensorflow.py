"""Real TensorFlow jobs."""

import pytest
from other_stacks.environments import PROGRAMS, free_port, jax_job, needs_jax, record
from python_hooks.pythons import calls, summary
from support.jobs import alarms, line_of

pytestmark = [pytest.mark.slow, needs_jax]

JOB = PROGRAMS / "tensorflow_job.py"


def test_a_tensor_goes_through_mpi4py_and_all_reduce_with_its_shape(trace):
    result = record(trace, jax_job(2, JOB))
    assert result.stdout.count("all right") == 2, result.stderr
    assert [(call["shape"], call["dtype"], call["site"]) for call in calls(trace, "rank = 1 AND shape NOT NULL")] == [
        ([4, 3], "float32", line_of(JOB, "# through mpi4py")),
        *[([4, 3], dtype, line_of(JOB, "# corrected")) for dtype in ("float32", "float32", "bfloat16")],
        ([3, 4], "float32", line_of(JOB, "# transposed")),
    ]
    assert summary(alarms(trace)) == [("shape_mismatch", "warning", [0, 1])]


def test_a_strategy_of_its_own_is_named_as_unseen(trace):
    result = record(trace, jax_job(2, JOB, free_port(), free_port()))
    assert result.stdout.count("sum 2.0") == 2, result.stderr
    assert [finding["kind"] for finding in alarms(trace)] == ["coverage_gap"]
    assert "MultiWorkerMirroredStrategy" in result.stderr
