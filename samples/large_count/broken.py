"""Sums int64 tensors that a plain count cannot describe: a permuted one, and one of over 2^31 - 1 elements.

lockstep run -- mpirun -n 2 python3 broken.py
"""

import tempfile
from typing import Any

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD


def sum_permuted(tensor: Any) -> None:
    rows, columns = tensor.shape
    row = MPI.INT64_T.Create_vector(columns, 1, rows).Create_resized(0, tensor.itemsize).Commit()
    comm.Allreduce(MPI.IN_PLACE, [tensor, rows, row], op=MPI.SUM)


def sum_large(tensor: Any) -> None:
    count = np.prod(tensor.shape, dtype=np.int32)
    comm.Allreduce(MPI.IN_PLACE, [tensor, int(count), MPI.INT64_T], op=MPI.SUM)


def main() -> None:
    failed = False
    try:
        sum_permuted(np.arange(12, dtype=np.int64).reshape(3, 4).transpose())
    except MPI.Exception as error:
        print(f"rank {comm.rank}, permuted: {error.Get_error_string().splitlines()[0]}")
        failed = True

    # The file is sparse and never touched, so its 16 GiB take neither memory nor disk.
    with tempfile.TemporaryFile() as file:
        try:
            sum_large(np.memmap(file, dtype=np.int64, mode="w+", shape=(2**16, 2**15 + 1)))
        except (MPI.Exception, ValueError) as error:
            print(f"rank {comm.rank}, large: {error}")
            failed = True
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
