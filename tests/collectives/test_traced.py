"""The corrected collectives under the tracer, and the fixed samples."""

import json
import sys

import pytest
from python_hooks.pythons import TORCH_LIMIT_S
from support.jobs import BUILD, FULL, MPIS, ROOT, alarms, line_of, lockstep, query

STORIES = ["ragged_all_reduce", "stale_broadcast", "not_in_group", "halo_grid", "large_count"]
TORCH_STORIES = ["ragged_all_reduce", "not_in_group"]


def whole_calls(trace, rank):
    sql = "SELECT op, shape, dtype, site FROM calls WHERE rank = ? AND parent IS NULL ORDER BY enter_ns"
    return [(op, shape and json.loads(shape), dtype, site) for op, shape, dtype, site in query(trace, sql, rank)]


def assert_right_and_clean(job, trace, ranks):
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count(": right") >= ranks and "wrong" not in job.stdout
    assert alarms(trace) == []


@pytest.mark.parametrize("story", STORIES)
def test_fixed_cpp_sample(mpi, trace, story):
    job = mpi.record(trace, 4, BUILD / "samples" / mpi.abi / story / "fixed", flags=["--guard"])
    assert_right_and_clean(job, trace, 4)


@pytest.mark.parametrize("story", [story for story in STORIES if story not in TORCH_STORIES])
def test_fixed_numpy_sample(mpi, trace, story):
    job = mpi.record(trace, 3, sys.executable, ROOT / "samples" / story / "fixed.py", flags=["--guard"])
    assert_right_and_clean(job, trace, 3)


@pytest.mark.parametrize("story", [TORCH_STORIES[0], pytest.param(TORCH_STORIES[1], marks=pytest.mark.slow)])
def test_fixed_torch_sample(programs, trace, story):
    script = ROOT / "samples" / story / "fixed.py"
    ranks = 4 if FULL else 3
    assert_right_and_clean(
        lockstep(
            "run",
            "-o",
            trace,
            "--guard",
            "--",
            *programs.torchrun(ranks, script),
            env=programs.environment(),
            timeout=TORCH_LIMIT_S,
        ),
        trace,
        ranks,
    )
    if story == "ragged_all_reduce":
        indexed = ("all_reduce_indexed", [3900, 1], "float32", line_of(script, "lc.all_reduce_indexed"))
        assert whole_calls(trace, 2) == [("agree", None, None, line_of(script, "lc.agree")), *[indexed] * 39]


def test_a_cpp_call_shows_once_with_its_shape_and_line(mpi, trace):
    mpi.record(trace, 2, BUILD / "samples" / mpi.abi / "large_count/fixed")
    site = line_of(ROOT / "samples/large_count/fixed.cpp", "permuted({1, 0})")
    assert whole_calls(trace, 1)[:-1] == [("allreduce", [4, 3], "int64", site)]
    assert query(trace, "SELECT count(*) FROM calls WHERE rank = 1 AND parent IS NOT NULL") == [(2,)]


def test_a_c_call_shows_once_with_its_shape_and_line(programs, mpi, trace):
    job = mpi.record(trace, 3, programs.native("c_api", mpi), flags=["--guard"])
    assert job.returncode == 0 and alarms(trace) == []
    assert whole_calls(trace, 0)[0] == (
        "allreduce",
        [3, 2],
        "int32",
        line_of(programs.folder / "c_api.c", "// transposed"),
    )


def test_a_python_call_shows_once_with_its_shape_and_line(mpi, trace):
    script = ROOT / "samples/large_count/fixed.py"
    mpi.record(trace, 2, sys.executable, script)
    assert whole_calls(trace, 0)[:-1] == [("allreduce", [4, 3], "int64", line_of(script, "lc.all_reduce(tensor)"))]


def test_random_calls_raise_no_alarm_under_the_guard(programs, mpi, trace):
    job = mpi.record(
        trace,
        3,
        *programs.python("properties"),
        260,
        flags=["--guard", "--payload", "hash"],
        env=programs.environment(),
    )
    assert "260 cases passed" in job.stdout, job.stdout + job.stderr
    assert alarms(trace) == []


def test_a_refused_call_is_reported_as_the_mismatch_that_it_is(trace):
    script = """if True:
        import numpy
        from lockstep import collectives as lc
        try:
            lc.all_reduce(numpy.ones((77 if lc.world().rank == 2 else 100, 1), "float32"))
        except lc.MismatchError:
            pass
    """
    MPIS[0].record(trace, 3, sys.executable, "-c", script)
    assert [(finding["kind"], finding["suspects"]) for finding in alarms(trace)] == [("shape_mismatch", [2])]


# Several ranks on one host would share a window, unless they ask for pipelining.
@pytest.mark.parametrize(("ranks", "pipelining", "op"), [(1, "across_nodes", "allreduce"), (2, "always", "iallreduce")])
def test_a_permuted_tensor_travels_in_chunks(trace, ranks, pipelining, op):
    script = f"""if True:
        import numpy
        from lockstep import collectives as lc
        assert (lc.all_reduce(numpy.ones((4, 2**17)).T, pipelining="{pipelining}") == {ranks}).all()
    """
    assert MPIS[0].record(trace, ranks, sys.executable, "-c", script).returncode == 0
    chunks = query(trace, "SELECT op, bytes FROM calls WHERE rank = 0 AND parent IS NOT NULL AND dtype = 'float64'")
    assert chunks == [(op, 2**20)] * 4
