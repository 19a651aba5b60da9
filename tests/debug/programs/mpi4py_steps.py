"""Sums in a loop, after which rank 1 divides by zero. Like many training scripts, it silences `print`."""

import builtins
import sys

import numpy as np
from mpi4py import MPI


def add_up(step):
    total = np.zeros(1, dtype=int)
    MPI.COMM_WORLD.Allreduce(np.array([step + 1]), total)
    doubled = 2 * int(total[0])
    return doubled


def main():
    builtins.print = lambda *_, **__: None
    for step in (0, 5) if sys.argv[1] == "changed" else range(3):
        result = add_up(step)
        sys.stdout.write(f"[{result}]")
    divisor = MPI.COMM_WORLD.rank - 1
    if sys.argv[1] == "fails":
        result //= divisor


main()
