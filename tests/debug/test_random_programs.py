"""A random rank of random programs runs alone, with the job's checksums in all its calls and all its memory.

LOCKSTEP_RANDOM_PROGRAMS sets how many programs of each kind run under each MPI.
"""

import os
import random

import pytest
from debug.rerunning import FOLLOWED, lines_of_rank, rerun
from random_programs import generator, messages
from support import jobs

PROGRAMS = int(os.environ.get("LOCKSTEP_RANDOM_PROGRAMS", 130 if jobs.FULL else 10))
PER_JOB = 10


@pytest.mark.parametrize("batch", range(PROGRAMS // PER_JOB))
@pytest.mark.parametrize("kind", [generator, messages], ids=["collectives", "messages"])
def test_a_random_rank_has_equal_checksums(mpi, trace, kind, batch):
    first = 1_000_000 * jobs.EVERY_MPI.index(mpi) + 800_000 + batch * PER_JOB
    size = 2 + (batch + 2) % 4
    rank = random.Random(first).randrange(size)
    program, _ = kind.build(mpi, trace.parent, range(first, first + PER_JOB), size)
    options = {"env": {"PRINT_MEMORY_SUMS": 1}}
    job = mpi.record(trace, size, program, flags=["--messages", "--payload-only", f"rank={rank}"], **options)
    assert job.returncode == 0, job.stderr
    result = rerun(trace, rank, program, **options)
    assert result.returncode == 0 and FOLLOWED in result.stderr, result.stderr
    assert result.stdout.splitlines() == lines_of_rank(job.stdout, rank) != []
