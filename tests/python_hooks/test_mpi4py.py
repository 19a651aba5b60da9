import json
import pickle
import sys

import pytest
from python_hooks.pythons import (
    ENVIRONMENT,
    MPI4PY_SETUPS,
    OPEN_MPI,
    PACKAGE_PATH,
    PROGRAMS,
    TORCH_LIMIT_S,
    columns,
    labelled,
    record_mpi,
    summary,
)
from support.jobs import alarms, check, line_of, lockstep, query, run

CALLS = PROGRAMS / "mpi4py_calls.py"
FAULTS = PROGRAMS / "mpi4py_faults.py"


def pickled_size(value):
    return len(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


@pytest.fixture(scope="module", params=MPI4PY_SETUPS)
def setup(request):
    return MPI4PY_SETUPS[request.param]


@pytest.fixture(scope="module")
def correct(setup, tmp_path_factory):
    trace = tmp_path_factory.mktemp("mpi4py") / "job.db"
    result = record_mpi(setup[0], trace, 3, CALLS, python=setup[1], flags=["--payload", "hash"])
    assert result.returncode == 0, result.stdout + result.stderr
    return trace


@pytest.fixture(scope="module")
def faults(setup, tmp_path_factory):
    trace = tmp_path_factory.mktemp("mpi4py") / "job.db"
    result = record_mpi(setup[0], trace, 4, FAULTS, python=setup[1])
    assert "Traceback" not in result.stderr
    return check(trace)["findings"]


def test_a_correct_program_raises_no_alarm(correct):
    assert alarms(correct) == []


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("numpy", {"op": "allreduce", "shape": [2, 3], "dtype": "float32", "device": "cpu", "recv_shape": [2, 3]}),
        ("keywords", {"shape": [4, 1], "dtype": "int64", "reduce_op": "max"}),
        ("in place", {"shape": [3, 2], "dtype": "float64"}),
        ("scalar", {"shape": [], "count": 1}),
        ("complex", {"shape": [2, 2], "dtype": "complex64", "root": 1}),
        ("buffer", {"shape": [5], "dtype": "int16"}),
        ("bytes", {"shape": [4], "dtype": "int32"}),
        ("dlpack", {"shape": [5, 2], "dtype": "uint16", "device": "cpu"}),
        ("cuda interface", {"shape": [2, 7], "dtype": "float32", "device": "cuda:0"}),
        ("gather", {"shape": [2, 3], "recv_shape": [3, 2, 3]}),
        ("split array", {"op": "allgatherv", "shape": [1, 2], "recv_shape": [6, 2]}),
        ("scan", {"op": "scan", "shape": [1, 2], "reduce_op": "prod"}),
        ("nonblocking", {"op": "iallreduce", "shape": [3, 3]}),
        ("after split", {"shape": [6, 1], "seq": 0}),
        ("neighbors", {"op": "neighbor_allgather", "shape": [1, 3], "recv_shape": [2, 1, 3]}),
        ("thread", {"shape": [1, 9]}),
        ("'; DROP TABLE calls; -- %s é", {"op": "barrier"}),
        ("object bcast", {"op": "bcast", "root": 1, "bytes": pickled_size("x" * 100)}),
        ("object allgather", {"bytes": pickled_size(""), "recv_count": sum(pickled_size("y" * n) for n in range(3))}),
        ("object allreduce", {"op": "allreduce", "reduce_op": "max", "bytes": pickled_size(0)}),
        ("object scatter", {"bytes": 3 * pickled_size("x" * 100), "recv_count": pickled_size("x" * 100)}),
        ("pkl5", {"op": "gather", "root": 1}),
        ("own pickler", {"bytes": pickled_size("x" * 100) + len("padding")}),
    ],
)
def test_a_call_is_recorded_as_it_was_made(correct, label, expected):
    assert columns(labelled(correct, label), expected) == expected


@pytest.mark.parametrize(
    ("label", "marker"),
    [
        ("numpy", "numpy line"),
        ("object bcast", "object line"),
        ("in a helper", "helper line"),
    ],
)
def test_the_site_is_the_users_line(correct, label, marker):
    assert labelled(correct, label)["site"] == line_of(CALLS, marker)


def test_each_turn_of_a_loop_has_its_own_arguments(correct):
    def turns(marker, fields):
        sql = f"SELECT {fields} FROM calls WHERE rank = 1 AND parent IS NULL AND site = ? ORDER BY id"
        return query(correct, sql, line_of(CALLS, marker))

    shapes = [json.loads(shape) for (shape,) in turns("loop of shapes", "shape")]
    assert shapes == [[2, 6], [3, 4], [3, 4], [2, 6], [12]]
    short, long = pickled_size("z"), pickled_size("z" * 9)
    objects = turns("loop of objects", "label, bytes")
    assert objects == [("a", short), ("a", short), ("a", long), ("b", long), ("b", short)]


def test_the_finalize_that_mpi4py_adds_has_no_line(correct):
    assert query(correct, "SELECT DISTINCT site FROM calls WHERE op = 'finalize'") == [("<interpreter exit>",)]


@pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")
@pytest.mark.parametrize(
    ("case", "expected"),
    [("short_scatter", ("invalid_argument", "error", [0])), ("other_reduction", ("reduce_op_mismatch", "error", [2]))],
)
def test_a_fault_in_an_object_call_is_named_and_replayed(trace, case, expected):
    flags = ["--hang-after", "2", "--on-hang", "kill"]
    record_mpi(OPEN_MPI, trace, 3, PROGRAMS / "mpi4py_objects.py", case, flags=flags)
    assert summary(alarms(trace)) == [expected]
    assert expected[0].replace("_", " ") in lockstep("replay", trace).stdout.partition("outcome:")[2]


@pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")
@pytest.mark.parametrize("case", ["between_groups", "retried"])
def test_correct_object_calls_replay_clean(trace, case):
    assert record_mpi(OPEN_MPI, trace, 3, PROGRAMS / "mpi4py_objects.py", case).returncode == 0
    assert "outcome: clean. Every result is right." in lockstep("replay", trace, "--all").stdout


def test_the_site_skips_library_frames(correct):
    assert labelled(correct, "through a library")["site"].startswith(f"{CALLS.name}:")


def test_a_communicator_knows_where_it_was_made(correct):
    comm_id = labelled(correct, "after split")["comm_id"]
    assert query(correct, "SELECT site FROM comms WHERE comm_id = ?", comm_id) == [(line_of(CALLS, "split line"),)]


def test_an_object_call_has_its_mpi_calls_as_parts(correct):
    whole = labelled(correct, "object bcast")
    assert query(correct, "SELECT op FROM calls WHERE parent = ?", whole["id"]) == [("bcast",), ("bcast",)]


@pytest.mark.parametrize(
    ("comm", "expected"),
    [
        ("reshaped", ("shape_mismatch", "warning", [1])),
        ("transposed", ("layout_mismatch", "error", [1])),
        ("on a device", ("device_mismatch", "warning", [1])),
        ("strided", ("invalid_argument", "warning", [0, 1, 2, 3])),
        ("unpicklable", ("invalid_argument", "warning", [0, 1, 2, 3])),
        ("read as floats", ("dtype_mismatch", "warning", [1])),
        ("overflow", ("count_overflow", "warning", [0, 1, 2, 3])),
    ],
)
def test_a_fault_is_found(faults, comm, expected):
    assert summary(finding for finding in faults if finding["comm"] == comm) == [expected]


def test_an_exception_that_is_not_about_the_arguments_is_no_fault(faults):
    assert [finding for finding in faults if finding["comm"] == "no fault"] == []


def test_a_call_on_the_null_communicator_names_the_group_and_both_lines(faults):
    (finding,) = [finding for finding in faults if finding["kind"] == "not_member"]
    assert finding["suspects"] == [1]
    assert line_of(FAULTS, "group line") in str(finding)
    assert line_of(FAULTS, "outsider line") in str(finding)


@pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")
def test_heat_keeps_its_results_and_gets_shapes_and_lines(trace):
    program = PROGRAMS / "heat_program.py"
    traced = record_mpi(OPEN_MPI, trace, 3, program)
    assert traced.returncode == 0, traced.stdout + traced.stderr
    assert alarms(trace) == []
    environment = {**ENVIRONMENT, "PYTHONPATH": PACKAGE_PATH}
    plain = run(OPEN_MPI.command(3, sys.executable, program), env=environment, timeout=TORCH_LIMIT_S)
    assert plain.stdout.startswith("results [[105.0, 112.0")
    assert plain.stdout in traced.stdout

    sums = query(trace, "SELECT DISTINCT op, shape, dtype FROM calls WHERE site = ?", line_of(program, "sum line"))
    assert sums == [("allreduce", "[5]", "float32")]
    assert (
        query(trace, "SELECT DISTINCT site FROM calls WHERE site LIKE '%.py:%' AND site NOT LIKE 'heat_program%'") == []
    )
    for label, expected in {
        "bfloat16": {"shape": [2, 4], "dtype": "bfloat16"},
        "transposed": {"shape": [2, 3], "dtype": "float32"},
        "torch through mpi4py": {"shape": [3, 1, 2], "dtype": "int32", "device": "cpu"},
    }.items():
        assert columns(labelled(trace, label), expected) == expected
