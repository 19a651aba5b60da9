"""What ends a rank is kept with its line."""

import signal
import subprocess

import pytest
from python_hooks.pythons import OPEN_MPI
from stacks.rows import PROGRAMS, build, failure, only, site, stacks
from support import jobs


def fail(mpi, trace, *arguments, env=None):
    return mpi.record(trace, 1, build(mpi, "failures.c"), *arguments, env=env)


@pytest.mark.parametrize(
    ("scenario", "line", "what", "text"),
    [
        ("crashes", "crashes", "SIGSEGV", ""),
        ("calls_nothing", "calls_nothing", "SIGSEGV", ""),
        ("overflows", "overflows", "SIGSEGV", ""),
        ("asserts", "asserts", "SIGABRT", "Assertion `size == 1000' failed."),
        ("frees_twice", "frees_twice", "SIGABRT", "double free"),
        ("has_no_descriptors", "crashes", "SIGSEGV", ""),
        ("handler_aborts_job", "crashes", "SIGSEGV", ""),
        ("handler_exits", "crashes", "SIGSEGV", ""),
        ("handler_aborts", "crashes", "SIGSEGV", ""),
    ],
)
def test_a_crash(mpi, trace, scenario, line, what, text):
    # Open MPI's own handler needs the heap, and waits for ever for its lock.
    fail(mpi, trace, scenario, env={"OMPI_MCA_opal_signal": ""} if scenario == "frees_twice" else {})
    assert failure(trace, "failure", "what", "thread", "site") == ("crash", what, 0, site("failures.c", line))
    assert text in (failure(trace, "text")[0] or "")


@pytest.mark.parametrize("mode", ["map", "write"])
def test_a_crash_of_another_thread_shows_the_main_thread_too(mpi, trace, mode):
    fail(mpi, trace, "crashes_aside", env={"LOCKSTEP_SPOOL_MODE": mode})
    assert failure(trace, "thread", "site") == (1, site("failures.c", "crashes"))
    assert jobs.query(trace, "SELECT ending, code FROM processes") == [("crashed", signal.SIGSEGV)]
    assert len(stacks(trace, "thread = 0")) == 1


def test_faults_that_a_handler_takes_are_no_failure(mpi, trace):
    env = {"EARLY_HANDLER": 1, "UCX_HANDLE_ERRORS": "none", "UCX_ERROR_SIGNALS": ""}
    assert fail(mpi, trace, "recovers_often", env=env).returncode == 0
    assert stacks(trace, "failure NOT NULL") == []


@pytest.mark.parametrize(
    ("scenario", "line"), [("recovers_and_exits", "recovers_and_exits"), ("aborts", "aborts the job")]
)
def test_an_exit_or_an_abort_leaves_its_line_and_no_failure(mpi, trace, scenario, line):
    fail(mpi, trace, scenario)
    assert only(stacks(trace, "thread = 0"), "failure", "site") == (None, site("failures.c", line))


@pytest.mark.parametrize(
    ("scenario", "with_argument", "function", "text"),
    [
        ("sends_to_nobody", False, "MPI_Send", "invalid rank"),
        ("shifts_without_a_grid", False, "MPI_Cart_shift", "topology"),
        ("locks_nobodys_window", False, "MPI_Win_lock", "invalid rank"),
        ("locks_nobodys_window", True, "MPI_Win_lock", "invalid rank"),
        ("seeks_wrongly", True, "MPI_File_seek", ""),
    ],
)
@pytest.mark.every_mpi
def test_a_fatal_error_of_mpi(mpi, trace, scenario, with_argument, function, text):
    result = fail(mpi, trace, scenario, *[trace.with_name("file")] * with_argument, env={"OMPI_MCA_osc": "sm"})
    assert result.returncode != 0
    assert failure(trace, "failure", "what", "site") == ("mpi_error", function, site("failures.c", scenario))
    assert text in failure(trace, "text")[0].lower()


@pytest.mark.parametrize(
    ("way", "expected", "line"),
    [
        ("plain", ("exception", "mesh::BadCell", "cell 17 is inside out", 0), "throws a cell"),
        ("handler", ("exception", "mesh::BadCell", "cell 17 is inside out", 0), "throws a cell"),
        ("thread", ("exception", "mesh::BadCell", "cell 17 is inside out", 1), "throws a cell"),
        ("number", ("exception", "int", None, 0), "throws a number"),
        ("caught", ("crash", "SIGABRT", None, 0), "aborts in a handler"),
    ],
)
def test_an_exception_of_cxx(mpi, trace, way, expected, line):
    mpi.record(trace, 1, build(mpi, "throws.cpp"), way)
    assert failure(trace, "failure", "what", "text", "thread", "site") == (*expected, site("throws.cpp", line))


@pytest.mark.slow
def test_a_crash_beneath_the_handler_of_petsc(trace):
    flags = subprocess.run(["pkg-config", "--cflags", "--libs", "PETSc"], capture_output=True, text=True)
    if flags.returncode != 0 or OPEN_MPI is None:
        pytest.skip("PETSc is not installed")
    result = OPEN_MPI.record(trace, 1, OPEN_MPI.compile(PROGRAMS / "petsc_crash.c", *flags.stdout.split()))
    assert "PETSC ERROR" in result.stderr
    assert failure(trace, "what", "site") == ("SIGSEGV", site("petsc_crash.c", "crashes"))
