"""One case of object calls on 3 ranks, named by the argument."""

import sys

from mpi4py import MPI

comm = MPI.COMM_WORLD
rank = comm.rank


def short_scatter():
    comm.scatter([1, 2] if rank == 0 else None)


def other_reduction():
    comm.allreduce(rank, op=MPI.MAX if rank == 2 else MPI.SUM)


def between_groups():
    both = comm.Split(rank == 0, rank).Create_intercomm(0, comm, 1 if rank == 0 else 0)
    for _ in range(2):
        both.reduce(rank, root=[0, MPI.ROOT, MPI.PROC_NULL][rank])


def retried():
    try:
        comm.gather((each for each in ()) if rank == 2 else rank)
    except TypeError:
        comm.gather(None)


globals()[sys.argv[1]]()
