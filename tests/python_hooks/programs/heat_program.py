"""Splits, resplits, reduces and multiplies, and prints the results."""

import heat as ht
import lockstep
import torch
from mpi4py import MPI

matrix = ht.arange(7 * 5, dtype=ht.float32, split=0).reshape((7, 5))
by_columns = ht.resplit(matrix, 1)
cube = ht.arange(4 * 5 * 7, split=0).reshape((4, 5, 7))
cube.resplit_(2)
column_sums = ht.sum(matrix, axis=0)  # sum line
results = [
    column_sums,
    ht.sum(by_columns, axis=1),
    ht.max(cube, axis=2),
    ht.argmin(matrix),
    ht.mean(matrix),
    ht.std(by_columns, axis=0),
    ht.cumsum(matrix, 0),
    matrix @ matrix.T,
    matrix.T @ by_columns,
    by_columns @ matrix.T,
    ht.resplit(cube.transpose((2, 0, 1)), None),
    ht.sort(-matrix, axis=0)[0],
    ht.unique(cube % 5, sorted=True),
    ht.concatenate([matrix, matrix]),
    ht.sum(ht.ones((2, 3), split=0), axis=0),
]
gathered = [result.numpy().tolist() for result in results]

comm = ht.MPI_WORLD
lockstep.label("bfloat16")
comm.Bcast(torch.ones(2, 4, dtype=torch.bfloat16))
lockstep.label("transposed")
transposed = torch.arange(6.0).reshape(3, 2).T if comm.rank == 0 else torch.zeros(2, 3)
comm.Bcast(transposed)
lockstep.label("torch through mpi4py")
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, torch.ones(3, 1, 2, dtype=torch.int32))

if comm.rank == 1:
    print("results", gathered, transposed.tolist())
