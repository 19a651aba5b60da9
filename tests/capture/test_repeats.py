"""A call that is like an earlier one takes a short path, and must still be recorded as it is."""

import pytest
from capture.scenarios import column, record
from support.jobs import BUILD, alarms


def expected_numbers(result):
    return [int(line) for line in result.stdout.split()]


def recorded(trace, what):
    return column(trace, f"SELECT {what} FROM calls WHERE rank = 0 AND op != 'finalize' ORDER BY id")


@pytest.mark.parametrize(
    ("scenario", "what"), [("counts", "count"), ("count_vectors", "recv_count"), ("type_vectors", "bytes")]
)
def test_each_call_has_its_own_arguments(mpi, trace, scenario, what):
    result = record(mpi, trace, 2, "repeats", scenario)
    assert recorded(trace, what) == expected_numbers(result)
    assert alarms(trace) == []


def test_a_displacement_that_changes_late_is_seen(mpi, trace):
    record(mpi, trace, 2, "repeats", "late_overlap", succeeds=False)
    assert [(each["kind"], each["suspects"], each["seq"]) for each in alarms(trace)] == [("buffer_overlap", [1], 90)]


def test_an_address_may_become_other_memory_in_a_long_loop(mpi, trace):
    result = record(mpi, trace, 1, "repeats", "devices", BUILD / "tests/lib/libpointer_query_stand_in.so")
    assert recorded(trace, "device") == ["cpu" if each < 0 else f"cuda:{each}" for each in expected_numbers(result)]


def test_paths_that_share_their_inner_frames_stay_apart(mpi, trace):
    result = record(mpi, trace, 1, "repeats", "paths", flags=["--stacks"])
    pairs = set(zip(expected_numbers(result), recorded(trace, "path"), strict=True))
    assert len(pairs) == len({number for number, _ in pairs}) == len({path for _, path in pairs}) == 8


def test_requests_outlive_the_thread_that_started_them(mpi, trace):
    record(mpi, trace, 1, "repeats", "threads")
    assert column(trace, "SELECT count(exit_ns) FROM calls WHERE op LIKE '%allreduce'") == [3000]
    assert alarms(trace) == []
