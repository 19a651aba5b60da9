"""Wrong arguments of real jobs, under each MPI."""

from pathlib import Path

import pytest
from support.jobs import ROOT, alarms, check, line_of, query

SOURCE = Path(__file__).with_name("faults.c")
ALL = [0, 1, 2]


def record(mpi, trace, *arguments, flags=()):
    program = mpi.compile(SOURCE, f"-I{ROOT}/tracer/interface/include", "-ldl")
    return mpi.record(trace, 3, program, *arguments, flags=["--hang-after", "2", "--on-hang", "kill", *flags])


def assert_first_finding(trace, kind, suspects, marker, words):
    first = alarms(trace)[0]
    assert (first["kind"], first["severity"]) == (kind, "error")
    assert first["site"] == line_of(SOURCE, f"// {marker}")
    # The first rank to abort may end the job before the others get to the call.
    assert first["suspects"] and set(first["suspects"]) <= set(suspects)
    assert words in first["message"]
    assert "coverage_gap" not in [finding["kind"] for finding in alarms(trace)]


@pytest.mark.every_mpi
def test_calls_that_only_look_wrong(mpi, trace):
    result = record(mpi, trace, "legal")
    assert result.returncode == 0, result.stderr
    assert alarms(trace) == []


def test_a_count_mismatch_comes_before_the_overlap_that_it_causes(mpi, trace):
    record(mpi, trace, "total_as_count")
    assert_first_finding(trace, "count_mismatch", ALL, "total_as_count", "expected 3 int32 from each sender")
    assert "buffer_overlap" in [finding["kind"] for finding in check(trace, "--all")["findings"]]


@pytest.mark.parametrize(
    "scenario", ["elements_as_bytes", "shared_column", "one_halo_for_two", "neighbors_at_one_place"]
)
def test_receive_blocks_that_overlap(mpi, trace, scenario):
    record(mpi, trace, scenario)
    assert_first_finding(trace, "buffer_overlap", [1], scenario, "receive blocks 0 and 1 overlap")


def test_a_w_call_whose_buffers_overlap(mpi, trace):
    record(mpi, trace, "one_buffer_for_both")
    assert_first_finding(trace, "buffer_overlap", [1], "one_buffer_for_both", "send and receive buffers")


@pytest.mark.parametrize(
    ("scenario", "marker", "suspects", "words"),
    [
        ("negative_extents", "grid", ALL, "the negative extent -1 for dimension 0"),
        ("empty_extent", "grid", ALL, "the extent 0 for dimension 0"),
        ("extents_that_wrap", "grid", ALL, "the negative extent -1431655765"),
        ("grid_too_large", "grid", ALL, "more places than the communicator's size, 3"),
        ("negative_axes", "grid", ALL, "the negative number of dimensions -1"),
        ("edge_to_nowhere", "edge_to_nowhere", ALL, "the neighbour 7, but the ranks are 0 to 2"),
        ("source_out_of_range", "source_out_of_range", [1], "the source 3, but the ranks are 0 to 2"),
        ("negative_color", "negative_color", [1], "the negative color -5"),
        ("negative_window", "negative_window", [1], "the negative size -8"),
    ],
)
def test_invalid_arguments_of_constructors(mpi, trace, scenario, marker, suspects, words):
    result = record(mpi, trace, scenario)
    assert "damaged" not in result.stderr
    assert_first_finding(trace, "invalid_argument", suspects, marker, words)


@pytest.mark.parametrize(
    ("scenario", "garbage", "words"),
    [
        ("garbage_type", "5a", "a datatype that was never set"),
        ("garbage_type", "8d", "a datatype that was never set"),  # MPICH's bits for a datatype
        ("garbage_type", "address", "a datatype that was never set"),
        ("garbage_comm", "85", "a communicator that was never set"),
        ("garbage_comm", "00", "a communicator that was never set"),
        ("garbage_op", "5a", "no valid reduction operation"),
        ("freed_type", "", "has been freed"),
        ("freed_comm", "", "has been freed"),
    ],
)
@pytest.mark.every_mpi
def test_a_garbage_handle_is_found_at_its_line(mpi, trace, scenario, garbage, words):
    record(mpi, trace, scenario, garbage)
    assert_first_finding(trace, "invalid_argument", [1], scenario, words)


@pytest.mark.parametrize(
    ("scenario", "marker", "flags"),
    [
        ("places_changed", "start", []),
        ("places_changed", "start", ["--payload", "hash"]),
        ("places_unmapped", "start", []),
        ("types_changed", "types_changed", []),
        ("changed_between_starts", "changed_between_starts", []),
    ],
)
def test_arrays_that_change_while_a_call_is_pending(mpi, trace, scenario, marker, flags):
    record(mpi, trace, scenario, flags=flags)
    assert_first_finding(trace, "buffer_modified", [1], marker, "displacements")


def test_the_copy_of_the_types_that_a_fortran_binding_frees_is_no_fault(mpi, trace):
    mpi.record(trace, 3, mpi.compile(SOURCE.with_name("pending_types.f90")))
    assert query(trace, "SELECT count(*) FROM calls WHERE op = 'ialltoallw'") == [(3,)]
    assert "buffer_modified" not in [finding["kind"] for finding in alarms(trace)]


def test_an_error_that_all_ranks_caught_is_a_warning(mpi, trace):
    assert record(mpi, trace, "error_caught").returncode == 0
    assert query(trace, "SELECT kind, severity FROM findings WHERE severity != 'note'") == [
        ("invalid_argument", "warning")
    ]


def test_an_error_that_ends_the_job_stays_an_error(mpi, trace):
    record(mpi, trace, "error_ends_job")
    assert_first_finding(trace, "invalid_argument", ALL, "call_with_bad_root", "root 3")
