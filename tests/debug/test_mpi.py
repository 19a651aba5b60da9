"""A rank that runs alone is told all that it was told in the job."""

from pathlib import Path

import pytest
from debug.rerunning import FOLLOWED, FULL_DATA, STOP_HANGS, in_gdb, lines_of_rank, rerun
from python_hooks import pythons
from support import jobs

HERE = Path(__file__).parent
STORIES = sorted(path.parent.name for path in (jobs.ROOT / "samples").glob("*/broken.cpp"))


def assert_same_output(trace, ranks, *program, **options):
    """The program writes to the file that its argument names, with the rank at the end."""
    for rank in ranks:
        result = rerun(trace, rank, *program, trace.with_name("alone"), **options)
        assert result.returncode == 0 and FOLLOWED in result.stderr, result.stderr
        assert trace.with_name(f"alone.{rank}").read_text() == trace.with_name(f"job.{rank}").read_text() != ""


@pytest.mark.every_mpi
def test_c(mpi, trace):
    program = mpi.compile(HERE / "every_answer.c", "-w")
    mpi.record(trace, 4, program, trace.with_name("job"), flags=FULL_DATA)
    assert_same_output(trace, range(4), program)


@pytest.mark.skipif(len(jobs.MPIS) < 2, reason="needs two MPIs")
def test_a_rerun_may_use_another_mpi_than_the_job(mpi, trace):
    other = next(each for each in jobs.MPIS if each is not mpi)
    mpi.record(trace, 4, mpi.compile(HERE / "every_answer.c", "-w"), trace.with_name("job"), flags=FULL_DATA)
    assert_same_output(trace, [0, 3], other.compile(HERE / "every_answer.c", "-w"))


@pytest.mark.parametrize("binding", ["-DMODULE", "-DF08"])
def test_fortran(mpi, trace, binding):
    program = mpi.compile(HERE / "every_answer.F90", "-w", "-fallow-argument-mismatch", binding)
    assert mpi.record(trace, 3, program, trace.with_name("job"), flags=FULL_DATA).returncode == 0
    assert_same_output(trace, [0, 2], program)


@pytest.mark.parametrize("setup", pythons.MPI4PY_SETUPS)
def test_mpi4py(trace, setup):
    mpi, python = pythons.MPI4PY_SETUPS[setup]
    program = HERE / "every_answer.py"
    result = pythons.record_mpi(mpi, trace, 3, program, trace.with_name("job"), python=python, flags=FULL_DATA)
    assert result.returncode == 0, result.stderr
    assert_same_output(trace, [1], python, program, env=pythons.environment_for(mpi))


def test_threads_that_call_at_once(mpi, trace):
    program = mpi.compile(HERE / "threads.c", "-pthread")
    job = mpi.record(trace, 2, program, flags=FULL_DATA)
    result = rerun(trace, 1, program)
    assert FOLLOWED in result.stderr, result.stderr
    assert result.stdout.splitlines() == lines_of_rank(job.stdout, 1) != []


@pytest.mark.parametrize("story", STORIES)
def test_a_broken_sample_prints_what_it_did_in_the_job(mpi, trace, story):
    program = jobs.BUILD / "samples" / mpi.name / story / "broken"
    # MPICH's ranks write to a pipe, and would lose their output when they are killed.
    job = mpi.record(trace, 4, "stdbuf", "-oL", program, flags=FULL_DATA + STOP_HANGS)
    rank = jobs.alarms(trace)[0]["suspects"][0]
    result = rerun(trace, rank, program)
    assert FOLLOWED in result.stderr or "the record ends" in result.stderr, result.stderr
    printed, in_job = lines_of_rank(result.stdout, rank), lines_of_rank(job.stdout, rank)
    # A launcher that ends a failed job may drop its last lines.
    assert printed == in_job if FOLLOWED in result.stderr else printed[: len(in_job)] == in_job


# large_count's takes gigabytes.
@pytest.mark.parametrize("story", sorted({*STORIES} - {"large_count"}))
def test_so_does_one_with_the_corrected_collectives(mpi, trace, story):
    program = jobs.BUILD / "samples" / mpi.name / story / "fixed"
    job = mpi.record(trace, 4, program, flags=["--messages", "--payload-only", "rank=2"])
    result = rerun(trace, 2, program)
    assert result.returncode == 0 and FOLLOWED in result.stderr, result.stderr
    assert result.stdout.splitlines() == lines_of_rank(job.stdout, 2)


def test_gdb_shows_the_guilty_variable(mpi, trace):
    source = jobs.ROOT / "samples/ragged_all_reduce/broken.cpp"
    program = mpi.compile(source, "-I", jobs.ROOT / "tracer/interface/include")
    mpi.record(trace, 4, program, flags=["--messages", "--payload-only", "rank=2", *STOP_HANGS])
    assert f"next: lockstep debug {trace} --rank 2 --finding 1 -- PROGRAM" in jobs.lockstep("check", trace).stdout
    output = in_gdb(trace, 2, program, commands=["print count", "up", "print samples.size()", "run", "print count"])
    assert "rank 2 is about to call Allreduce #38 on MPI_COMM_WORLD" in output
    assert f"at {source.parent}/{jobs.line_of(source, 'MPI_Allreduce(')}" in output
    assert "$1 = 77" in output and "$2 = 3877" in output and "$3 = 77" in output, output
