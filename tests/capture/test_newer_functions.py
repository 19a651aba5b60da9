"""Functions and rules that are younger than the headers which the back ends are built with."""

import pytest
from capture.scenarios import build, column, record
from support.jobs import alarms, run

pytestmark = pytest.mark.every_mpi


def record_correct(mpi, trace, scenario):
    result = record(mpi, trace, 2, "newer", scenario, flags=["--guard", "--payload", "hash", "--messages"])
    if "lacking" in result.stdout:
        pytest.skip("this MPI lacks the function")
    assert alarms(trace) == []


def test_partitioned_messages_do_not_disturb_the_others(mpi, trace):
    record_correct(mpi, trace, "partitioned")
    assert column(trace, "SELECT op FROM messages WHERE rank = 1") == ["irecv"] * 3


def test_asking_for_the_statuses_of_many_requests_completes_their_calls(mpi, trace):
    record_correct(mpi, trace, "statuses_of_many")
    moments = column(trace, "SELECT exit_ns FROM calls WHERE rank = 0 ORDER BY id")
    assert len(moments) == 7 and moments == sorted(moments)


@pytest.mark.parametrize("returning", ["world", "self"])
def test_an_error_without_an_object_goes_to_the_handler_that_gets_it_untraced(mpi, trace, returning):
    job = (1, build(mpi, "newer"), "error_without_an_object", returning)
    untraced, traced = run(mpi.command(*job)), mpi.record(trace, *job)
    assert ("returned" in traced.stdout) == ("returned" in untraced.stdout), traced.stderr
