"""Correct programs replay clean, match what was recorded, and record the same calls again."""

import os

import pytest
from applications.applications import APPLICATIONS
from python_hooks import pythons
from random_programs import generator
from replay.replaying import HERE, emit, first_call, other_than, record, replay, run_reproducer, says, total
from support.jobs import FULL, MPIS, alarms, lockstep, query

FINGERPRINTS = """
    select rank, op, shape, dtype, count, bytes, recv_shape, recv_dtype, recv_count, root, reduce_op, size, ranks
    from calls join comms using (comm_id)
    order by rank, enter_ns"""


@pytest.fixture(scope="module")
def every_call(mpi, tmp_path_factory):
    trace = record(mpi, tmp_path_factory.mktemp("every") / "job.db", HERE / "every_call.c", flags=("--payload", "full"))
    assert alarms(trace) == []
    return trace


def test_every_kind_of_call_gives_the_recorded_result_under_the_other_mpi(mpi, every_call, trace):
    result = replay(every_call, "--all", "--mpi", other_than(mpi).name, "-o", trace)
    assert result["outcome"] == "clean"
    assert other_than(mpi).name in result["library"].lower().replace(" ", "")
    assert says(result["notes"], "inputs are the recorded data")
    assert total(result, "calls_unlike_recorded") == 0
    assert total(result, "calls_like_recorded") > 200
    assert query(trace, FINGERPRINTS) == query(every_call, FINGERPRINTS)
    assert alarms(trace) == []


@pytest.mark.every_mpi
def test_the_launchers_own_library_gives_the_recorded_result(mpi, every_call, trace):
    result = replay(every_call, "--all", "--launcher", mpi.mpirun, "-o", trace, cwd=trace.parent)
    assert (result["outcome"], total(result, "calls_unlike_recorded")) == ("clean", 0)
    assert query(trace, FINGERPRINTS) == query(every_call, FINGERPRINTS)
    libraries = "select distinct library from processes"
    assert query(trace, libraries) == query(every_call, libraries)


@pytest.mark.every_mpi(abi="mpiabi")
def test_a_trace_replays_by_default_under_the_abi_that_recorded_it(mpi, every_call, trace):
    assert replay(every_call, "--seq", "2-6", "--comm", "MPI_COMM_WORLD", "-o", trace)["outcome"] == "clean"
    ((library,),) = query(trace, "select distinct library from processes")
    assert library.startswith("Open MPI") == (mpi.abi == "openmpi")
    assert library.endswith("(standard ABI)") == (mpi.abi == "mpiabi")


def test_seeded_data_replays_clean(mpi, every_call, trace):
    assert lockstep("strip", every_call, "-o", trace).returncode == 0
    result = replay(trace, "--all")
    assert result["outcome"] == "clean"
    assert mpi.name in result["library"].lower().replace(" ", "")
    assert says(result["notes"], "seeded")
    assert total(result, "calls_like_recorded") == 0


def test_one_call_shows_recorded_replayed_and_expected_values(every_call):
    ((seq,),) = query(every_call, "select distinct seq from calls where op = 'allreduce' and count = 100 and seq > 12")
    result = replay(every_call, "--seq", seq)
    call = first_call(result, 2)
    assert (call["call"], call["elements"], call["wrong"]) == (f"Allreduce #{seq} on MPI_COMM_WORLD", 100, 0)
    for row in call["values"]:
        right = sum(1 / (1 + rank + 3 * row["index"]) + 12 for rank in range(4))
        assert [float(row[key]) for key in ("recorded", "replayed", "expected")] == pytest.approx(
            [right] * 3, rel=1e-15
        )
    assert says(result["notes"], "Tolerance")


def test_a_communicator_is_rebuilt_without_its_constructor(every_call):
    operations = "('neighbor_alltoall', 'neighbor_alltoallv')"
    special = query(every_call, f"select distinct comm_id from calls where op in {operations} or root < 0")
    assert len(special) >= 2
    for (comm,) in special:
        result = replay(every_call, "--comm", comm)
        assert (result["outcome"], total(result, "calls_unlike_recorded")) == ("clean", 0)
        assert total(result, "calls_like_recorded") >= 4


def test_a_range_replays_only_its_calls(every_call):
    result = replay(every_call, "--comm", "MPI_COMM_WORLD", "--seq", "2-6")
    assert [rank["calls_done"] for rank in result["ranks"]] == [5] * 4


@pytest.mark.parametrize("name", [pytest.param("all.c", marks=pytest.mark.every_mpi), "all.py"])
def test_the_reproducer_of_a_whole_run_makes_the_same_calls(mpi, every_call, name):
    job, trace = run_reproducer(mpi, emit(every_call, name, "--all"), 4)
    if name == "all.py" and "Open MPI 4." in query(trace, "SELECT library FROM processes")[0][0]:
        assert job.returncode != 0 and "Persistent collectives need MPI 4" in job.stderr
        return
    assert job.returncode == 0, job.stderr
    # Not shapes, since Python's arrays have their own.
    moves_data = """
        select rank, op, count, bytes, recv_count, root, reduce_op, ranks from calls join comms using (comm_id)
        where bytes + coalesce(recv_count, 0) > 0 order by rank, enter_ns"""
    assert query(trace, moves_data) == query(every_call, moves_data)


def test_substitutions_are_stated(mpi, trace):
    result = replay(record(mpi, trace, HERE / "faults.c", "substitutes"), "--all")
    assert result["outcome"] == "clean"
    for text in ("user-defined operation", "Win_fence (1)", "absolute addresses"):
        assert says(result["notes"], text)


@pytest.mark.slow
def test_pytorch_results_match_in_every_dtype(trace):
    job = pythons.record(trace, *pythons.torchrun(3), HERE / "torch_calls.py", flags=("--payload", "full"))
    assert job.returncode == 0, job.stderr
    result = replay(trace, "--all")
    assert (result["outcome"], total(result, "calls_unlike_recorded")) == ("clean", 0)
    assert total(result, "calls_like_recorded") >= 3 * 20
    assert says(result["notes"], "torch.distributed")
    assert [rank["messages_done"] for rank in result["ranks"]] == [3, 2, 3]


def test_a_whole_lammps_run_matches_its_recorded_results(trace):
    lammps = APPLICATIONS["lammps"]
    mpi = next((mpi for mpi in MPIS if mpi.name in lammps.mpis), None) or pytest.skip("needs Open MPI")
    job = mpi.record(trace, 4, *lammps.command(mpi, trace.parent), flags=("--payload", "full"), cwd=trace.parent)
    assert job.returncode == 0, job.stderr
    result = replay(trace, "--all", "--mpi", other_than(mpi).name)
    assert (result["outcome"], total(result, "calls_unlike_recorded")) == ("clean", 0)
    assert total(result, "calls_done") == query(trace, "select count(*) from calls where op != 'finalize'")[0][0]
    reductions = query(trace, "select count(*) from calls where op = 'allreduce' and count > 0")[0][0]
    assert total(result, "calls_like_recorded") >= reductions > 100


# Open MPI's vectorised sums of small integers saturate, which a replay rightly reports.
NO_SATURATION = {"OMPI_MCA_op": "^avx"}
RANDOM_PROGRAMS = int(os.environ.get("LOCKSTEP_RANDOM_PROGRAMS", 160 if FULL else 40))
PER_JOB = 20
CONSTRUCTORS = {
    *("comm_dup", "comm_dup_with_info", "comm_split", "comm_split_type", "comm_create", "comm_create_group"),
    *("cart_create", "cart_sub", "graph_create", "dist_graph_create", "dist_graph_create_adjacent"),
    *("intercomm_create", "intercomm_merge"),
}


def calls_after_substitution(trace):
    substitutes = {"comm_split_type": "comm_split", "dist_graph_create": "dist_graph_create_adjacent"}
    return [(rank, substitutes.get(op, op), *rest) for rank, op, *rest in query(trace, FINGERPRINTS)]


@pytest.mark.parametrize("batch", range(RANDOM_PROGRAMS // PER_JOB))
def test_random_programs_replay_clean_and_record_the_same_calls(mpi, trace, batch):
    size = 2 + (2 * batch + batch // 2 + MPIS.index(mpi)) % 4
    first = PER_JOB * (batch + 1000 * MPIS.index(mpi))
    program, _ = generator.build(mpi, trace.parent, range(first, first + PER_JOB), size)
    flags = ("--payload", "full") if batch % 2 else ()
    assert mpi.record(trace, size, program, flags=flags, env=NO_SATURATION).returncode == 0
    assert alarms(trace) == []
    assert {op for (op,) in query(trace, "select distinct op from calls")} >= CONSTRUCTORS
    own = trace.with_name("own.db")
    result = replay(trace, "--all", "-o", own, env=NO_SATURATION)
    failures = [(call["call"], call["detail"]) for rank in result["ranks"] for call in rank["calls"]]
    assert (result["outcome"], failures) == ("clean", [])
    assert calls_after_substitution(own) == calls_after_substitution(trace)
