"""Faults in programs that reach their collectives through a library are named at the user's line."""

from pathlib import Path

import pytest
from applications.applications import APPLICATIONS
from python_hooks import pythons
from support import jobs

HERE = Path(__file__).parent
ENDS_A_HANG = ["--hang-after", "2", "--on-hang", "kill"]
OPEN_MPI = pythons.OPEN_MPI

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")]


def first_alarm(name, trace, fault):
    command = APPLICATIONS[name].command(OPEN_MPI, trace.parent)
    result = OPEN_MPI.record(trace, 4, *command, fault, flags=ENDS_A_HANG, cwd=trace.parent)
    assert result.returncode != 0
    return jobs.alarms(trace)[0]


def paths_in(finding):
    return [group["path"] for group in finding["groups"]]


@pytest.mark.parametrize(
    ("fault", "kind", "function", "mark"),
    [("sum", "extra_call", "VecSum", "a sum too"), ("max", "call_mismatch", "VecMax", "a maximum too")],
)
def test_a_petsc_call_on_one_rank_is_the_cause(trace, fault, kind, function, mark):
    finding = first_alarm("petsc", trace, fault)
    line = jobs.line_of(HERE / "heat_equation.c", mark)
    assert (finding["suspects"], finding["site"]) == ([0], line), finding
    assert finding["kind"] in (kind, "extra_call")
    assert f"{function}, called from {line} in main" in paths_in(finding)


def test_a_crash_is_found_beneath_the_handler_of_petsc(trace):
    finding = first_alarm("petsc", trace, "crash")
    line = jobs.line_of(HERE / "heat_equation.c", "// a crash")
    assert (finding["kind"], finding["suspects"], finding["site"]) == ("rank_failed", [0], line)
    assert "SIGSEGV" in finding["message"]


def test_a_collective_write_that_one_rank_leaves_out_is_named_by_its_python_line(trace):
    finding = first_alarm("h5py", trace, "skip")
    assert finding["suspects"] == [3], finding
    assert jobs.line_of(HERE / "snapshots.py", "# the write") in [group["site"] for group in finding["groups"]]


def test_on_two_ranks_the_stray_broadcast_of_heat_is_blamed_and_dropped(trace):
    program = HERE / "stale_broadcast.py"
    pythons.record_mpi(OPEN_MPI, trace, 2, program, flags=ENDS_A_HANG)
    finding = jobs.alarms(trace)[0]
    line = jobs.line_of(program, "# the indexing")
    assert (finding["kind"], finding["suspects"], finding["site"]) == ("extra_call", [0], line), finding
    replayed = jobs.lockstep("replay", trace, "--finding", finding["id"], "--fixed")
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    assert "Dropped the stray Bcast" in replayed.stdout and "Added" not in replayed.stdout, replayed.stdout
