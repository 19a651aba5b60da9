"""One rank of a real application runs alone."""

import re

import pytest
from applications.applications import APPLICATIONS
from debug.rerunning import FOLLOWED, FULL_DATA, rerun
from python_hooks.pythons import OPEN_MPI

pytestmark = pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")


@pytest.mark.slow
def test_a_petsc_solve_prints_the_same(trace):
    command = [*APPLICATIONS["petsc"].command(OPEN_MPI, trace.parent)]
    options = {"env": {"PETSC_OPTIONS": "-ksp_monitor -pc_type gamg"}}
    job = OPEN_MPI.record(trace, 4, *command, flags=FULL_DATA, **options)
    first, other = (rerun(trace, rank, *command, **options) for rank in (0, 2))
    assert FOLLOWED in first.stderr and FOLLOWED in other.stderr, first.stderr + other.stderr
    assert first.stdout == job.stdout and job.stdout.count("result") == 5


@pytest.mark.parametrize(("ranks", "rank"), [(4, 0), pytest.param(64, 37, marks=pytest.mark.slow)])
def test_a_rank_of_lammps_reaches_its_last_step(trace, ranks, rank):
    command = [*APPLICATIONS["lammps"].command(OPEN_MPI, trace.parent), "-var", "cells", 6 if ranks == 4 else 12]
    flags = ["--messages", "--payload-only", f"rank={rank}"]
    job = OPEN_MPI.record(trace, ranks, *command, flags=flags, timeout=400)
    assert job.returncode == 0, job.stderr
    result = rerun(trace, rank, *command, flags=["--keep-going"])
    # Only its timers differ, which it takes from a clock of its own, and sums up after the last step.
    assert re.search(r"other data to Allreduce .*(Finish::end|finish\.cpp)", result.stderr), result.stderr
    assert "made all its" in result.stderr and "exited with status 0, as in the job" in result.stderr
    if rank == 0:
        assert APPLICATIONS["lammps"].result(result.stdout, None) == APPLICATIONS["lammps"].result(job.stdout, None)
