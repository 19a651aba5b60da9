"""Writes a row per rank and step with parallel h5py. With an argument, the last rank leaves one write out."""

import sys

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("snapshots.h5", "w", driver="mpio", comm=world) as file:
    for step in range(3):
        field = file.create_dataset(f"field{step}", (world.size, 6), "f8", chunks=(1, 6))
        if len(sys.argv) > 1 and (world.rank, step) == (world.size - 1, 1):
            continue
        with field.collective:
            field[world.rank] = np.linspace(0, step + world.rank, 6)  # the write
if world.rank == 0:
    with h5py.File("snapshots.h5") as file:
        for field in file.values():
            print("result", field[:].sum())
