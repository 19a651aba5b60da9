"""Rank 0 alone broadcasts an object. Nothing hangs, and the next broadcast delivers that object's length.

lockstep run -- mpirun -n 4 python3 broken.py
"""

from typing import Any

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
ROWS = 5


def draw_permutation(epoch: int) -> Any:
    permutation = np.zeros(ROWS, dtype=np.int32)
    if comm.rank == 0:
        permutation[:] = np.random.default_rng(epoch).permutation(ROWS)
    try:
        comm.Bcast(permutation, root=0)
    except MPI.Exception as error:  # MPICH notices the short message; Open MPI does not
        print(f"rank {comm.rank}: {error.Get_error_string().splitlines()[0]}")
    return permutation


def shuffle(rows: Any, permutation: Any) -> Any:
    """Deals this rank's rows out to all ranks, in the permutation's order."""
    shares = [len(share) for share in np.array_split(rows, comm.size)]
    dealt = [shares[(peer - comm.rank) % comm.size] for peer in range(comm.size)]
    received = [shares[(comm.rank - peer) % comm.size] for peer in range(comm.size)]
    shuffled = np.empty_like(rows)
    comm.Alltoallv([rows.take(permutation, mode="wrap"), dealt], [shuffled, received])
    return shuffled


def save_checkpoint(epoch: int) -> None:
    comm.bcast({"epoch": epoch, "notes": "." * 415}, root=0)


def main() -> None:
    rows = np.arange(ROWS, dtype=np.float64) + ROWS * comm.rank
    for epoch in range(2):
        permutation = draw_permutation(epoch)
        print(f"epoch {epoch}: rank {comm.rank} holds {permutation.tolist()}")
        rows = shuffle(rows, permutation)
        if comm.rank == 0 and epoch == 0:
            save_checkpoint(epoch)


if __name__ == "__main__":
    main()
