"""What mpi4py refuses, with the tests' own Python (mpi4py 4) and Debian's (mpi4py 3)."""

import sys
from pathlib import Path

import pytest
from python_hooks.pythons import OPEN_MPI, SYSTEM_PYTHON, record_mpi, summary
from support.jobs import alarms, line_of

PROGRAM = Path(__file__).with_name("objects.py")
pytestmark = pytest.mark.skipif(OPEN_MPI is None, reason="needs an MPI without large counts")
slow = pytest.mark.slow


@pytest.fixture(params=[sys.executable, SYSTEM_PYTHON], ids=["own", "system"])
def findings_of(request, trace):
    def record(scenario):
        flags = ["--hang-after", "2", "--on-hang", "kill"]
        record_mpi(OPEN_MPI, trace, 3, PROGRAM, scenario, python=request.param, flags=flags)
        return alarms(trace)

    return record


@pytest.mark.parametrize(
    ("scenario", "marker"),
    [
        ("gather", "# sum"),
        ("bcast", "# single"),
        ("twice_round", "# twice_round"),
        pytest.param("allgather", "# sum", marks=slow),
        pytest.param("scatter", "# sum", marks=slow),
        pytest.param("alltoall", "# sum", marks=slow),
    ],
)
def test_pickles_that_overflow(findings_of, scenario, marker):
    first = findings_of(scenario)[0]
    assert (first["kind"], first["severity"], first["site"]) == ("count_overflow", "error", line_of(PROGRAM, marker))
    # Where all ranks learn the lengths, they all fail.
    assert first["suspects"] in ([[0]] if scenario in ("gather", "scatter") else [[0], [0, 1, 2]])
    assert "pkl5" in first["help"]


def test_the_programs_own_overflow_error_is_no_count_overflow(findings_of):
    assert summary(findings_of("unpicklable"))[0][:2] == ("invalid_argument", "error")


def test_a_refusal_is_a_warning_if_all_ranks_caught_it(findings_of):
    assert summary(findings_of("survived")) == [("invalid_argument", "warning", [0, 1, 2])]


def test_a_refusal_that_nobody_caught_is_an_error(findings_of):
    assert summary(findings_of("uncaught"))[0][:2] == ("invalid_argument", "error")


def test_lists_of_counts_may_change_while_a_call_is_pending(findings_of):
    assert findings_of("pending_vectors") == []
