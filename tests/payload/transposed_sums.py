"""Corrected sums of a large and a small transposed array. Rank 1 has a NaN in each, in the second of three rounds."""

import lockstep.collectives as lc
import numpy as np
from mpi4py import MPI

for shape in ((600, 500), (6, 5)):
    for turn in range(3):
        array = np.ones(shape).T
        if turn == 1 and MPI.COMM_WORLD.rank == 1:
            array[3, 2] = np.nan
        lc.all_reduce(array)
