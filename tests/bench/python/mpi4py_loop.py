import numpy as np
import torch
from mpi4py import MPI
from timing import print_times

comm = MPI.COMM_WORLD
values, total = np.ones((2, 2)), np.empty((2, 2))
tensor, tensor_total = torch.ones(2, 2), torch.empty(2, 2)
cases = {
    "Barrier": lambda: comm.Barrier(),
    "Allreduce, NumPy": lambda: comm.Allreduce(values, total),
    "Allreduce, NumPy with datatypes": lambda: comm.Allreduce([values, MPI.DOUBLE], [total, MPI.DOUBLE]),
    "Allreduce, PyTorch": lambda: comm.Allreduce(tensor, tensor_total),
    "bcast of an object": lambda: comm.bcast(7, root=0),
}
print_times(cases, calls=1000, batches=30, prints=comm.rank == 0)
