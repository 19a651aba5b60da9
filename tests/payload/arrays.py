"""Sends arrays of many dtypes and layouts, and saves what each should be exported as into the folder that it is given.

A file is named after the call's label, the rank, and `input` or `result`.
"""

import sys
from pathlib import Path

import lockstep
import numpy as np

library, folder = sys.argv[1], Path(sys.argv[2])


def expect(label, rank, **arrays):
    for role, array in arrays.items():
        np.save(folder / f"{label}-{rank}-{role}.npy", array)


def with_mpi4py():
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    grid = np.arange(24).reshape(2, 3, 4) + 30 * comm.rank
    arrays = {name: grid.astype(name) for name in ("bool", "int8", "uint16", "int64", "float32", "complex64")}
    arrays.update(long=grid.astype(np.longdouble), fortran=np.asfortranarray(grid), scalar=np.array(1.5 + comm.rank))
    for label, array in arrays.items():
        gathered = np.empty((comm.size, *array.shape), array.dtype)
        lockstep.label(label)
        comm.Allgather(array, gathered)
        expect(label, comm.rank, input=array, result=gathered)
    for label, array, datatype in [("half", grid.astype("float16"), MPI.BYTE), ("pairs", grid + 1j, MPI.DOUBLE)]:
        lockstep.label(label)
        comm.Bcast([array, datatype])
        expect(label, comm.rank, **{"result" if comm.rank else "input": array})
    backwards = np.zeros(3)
    lockstep.label("backwards")
    comm.Allgatherv(np.arange(1.0 + comm.rank) + comm.rank + 1, [backwards, [1, 2], [2, 0], MPI.DOUBLE])
    expect("backwards", comm.rank, result=backwards)


def with_torch():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    grid = torch.arange(24.0).reshape(2, 3, 4) + rank / 4
    for label, tensor in {"half": grid.half(), "brain": grid.bfloat16(), "turned": grid.permute(2, 0, 1)}.items():
        as_numpy = (lambda each: each.float().numpy()) if label == "brain" else torch.Tensor.numpy
        expect(label, rank, input=as_numpy(tensor))
        lockstep.label(label)
        dist.all_reduce(tensor)
        expect(label, rank, result=as_numpy(tensor))
    gathered = [torch.empty(3, 2) for _ in range(2)]
    lockstep.label("listed")
    dist.all_gather(gathered, grid[:, :, 1].T)
    expect("listed", rank, input=grid[:, :, 1].T.numpy(), result=torch.stack(gathered).numpy())
    dist.destroy_process_group()


{"mpi4py": with_mpi4py, "torch": with_torch}[library]()
