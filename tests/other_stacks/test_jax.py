"""Real JAX jobs: XLA's collectives over gloo, and mpi4jax."""

import pytest
from other_stacks.environments import (
    KILL_ON_HANG,
    PROGRAMS,
    free_port,
    jax_job,
    needs_jax,
    record,
    record_until_standstill,
)
from python_hooks.pythons import calls, summary
from support.jobs import alarms, line_of, query

pytestmark = [pytest.mark.slow, needs_jax]

JOB = PROGRAMS / "jax_job.py"
MPI4JAX = PROGRAMS / "mpi4jax_job.py"


def test_every_launch_of_every_kind_is_recorded_and_finishes(trace):
    result = record(trace, jax_job(2, JOB, "correct", free_port()))
    assert "sum 1920.0" in result.stdout, result.stderr
    assert alarms(trace) == []
    recorded = calls(trace, "rank = 1")
    assert [(call["op"], call["reduce_op"], call["shape"]) for call in recorded] == [
        ("allgather", None, [4, 6]),
        ("reduce_scatter_block", "sum", [8, 6]),
        ("alltoall", None, [2, 2, 6]),
        ("alltoallv", None, [4, 6]),
        *[("allreduce", "max", [4, 6])] * 4,
        *[("allreduce", "sum", [4, 6])] * 3,
        ("allreduce", "sum", []),
        ("allreduce", "min", [5]),
        ("allgather", None, [1]),
        ("comm_disconnect", None, None),
    ]
    assert recorded[0]["site"] == line_of(JOB, "all_gather(")
    assert query(trace, "SELECT count(*) FROM calls WHERE finished_ns IS NULL AND op != 'comm_disconnect'") == [(0,)]


def test_a_mismatch_in_a_later_launch_has_both_lines(trace):
    result = record(trace, jax_job(2, JOB, "dtype", free_port()))
    assert summary(alarms(trace)) == [("dtype_mismatch", "error", [0, 1])], result.stderr
    assert f"{line_of(JOB, '# the sum')} in total, from {line_of(JOB, '# the launch')}" in result.stderr


def test_a_launch_on_one_process_is_an_extra_call(trace):
    result = record(trace, jax_job(2, JOB, "extra", free_port()), KILL_ON_HANG)
    assert summary(alarms(trace))[0] == ("extra_call", "error", [0, 1]), result.stderr
    assert line_of(JOB, "# only one rank logs") in result.stderr


def test_a_process_stands_at_its_first_unfinished_launch(trace):
    stalled_at = line_of(JOB, "# stuck in the loader")
    result = record_until_standstill(trace, jax_job(2, JOB, "stall", free_port()), stalled_at)
    (stall,) = alarms(trace)
    assert (stall["kind"], stall["suspects"], stall["seq"]) == ("stalled_rank", [1], 1), result.stderr


def test_mpi4jax_has_shapes_and_the_lines_inside_compiled_functions(trace):
    result = record(trace, jax_job(2, MPI4JAX))
    assert summary(alarms(trace)) == [("dtype_mismatch", "error", [0, 1])], result.stderr
    recorded = calls(trace, "rank = 0 AND dtype IS NOT NULL")
    alike = recorded[4:6]
    assert [(call["shape"], call["site"]) for call in recorded if call not in alike] == [
        ([300, 300], line_of(MPI4JAX, "# gathered")),
        ([2, 300, 300], line_of(MPI4JAX, "# shuffled")),
        ([2, 300, 300], line_of(MPI4JAX, "# scattered")),
        ([300, 300], line_of(MPI4JAX, "# broadcast")),
        *[([4, 3], line_of(MPI4JAX, "# the sum"))] * 2,
    ]
    lines_of_either = {line_of(MPI4JAX, f"{start} mpi4jax.allreduce(x, op=MPI.MAX)") for start in ("=", "return")}
    assert [(call["shape"], call["site"] in lines_of_either) for call in alike] == [([5, 1], False)] * 2
