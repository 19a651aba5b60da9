import os

from support import jobs

SEEDS = range(int(os.environ.get("LOCKSTEP_FAULT_TRIALS", 6 if jobs.FULL else 2)))


def mpi_of(seed):
    return jobs.MPIS[seed % len(jobs.MPIS)]
