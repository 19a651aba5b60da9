"""Debian's builds of real programs: how to feed each, and which part of its output is its result."""

import re
from pathlib import Path

import pytest


class Lammps:
    """C++."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        return ["/usr/bin/lmp", "-in", Path(__file__).with_name("melt.lammps"), "-log", "none"]

    def result(self, stdout, folder):
        rows = re.findall(r"^ *\d+(?: +-?\d+\.?\d*){4} *$", stdout, re.MULTILINE)
        assert len(rows) == 11, stdout
        return [float(word) for row in rows for word in row.split()]


class Hpcc:
    """C. How often it repeats some kernels depends on the time that they take."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        # One value a line, in HPL's order: a matrix of 200 rows in blocks of 20, on a 2 by 2 grid.
        values = "- - out 8 1 200 1 20 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"
        (folder / "hpccinf.txt").write_text(values.replace(" ", "\n") + "\n")
        return ["/usr/bin/hpcc"]

    def result(self, stdout, folder):
        summary = dict(re.findall(r"^(\w+)=(\S+)$", (folder / "hpccoutf.txt").read_text(), re.MULTILINE))
        assert summary["Success"] == "1"
        names = ["HPL_N", "PTRANS_residual", "MPIRandomAccess_Errors", "MPIRandomAccess_LCG_Errors", "MPIFFT_N"]
        return [float(summary[name]) for name in names]


class Mumps:
    """Fortran, through mpif.h. It solves Poisson's equation on a grid."""

    mpis = ("openmpi",)
    side = 12

    def command(self, mpi, folder):
        size = self.side**2
        entries = [(row, row, 4.0) for row in range(size)]
        for row in range(size):
            for step in (1, self.side):
                if row + step < size:
                    entries += [(row, row + step, -1.0), (row + step, row, -1.0)]
        lines = [size, len(entries), *(f"{i + 1} {j + 1} {value}" for i, j, value in entries), *[1.0] * size]
        (folder / "input").write_text("".join(f"{line}\n" for line in lines))
        return ["/usr/lib/mumps/dsimpletest"]

    def result(self, stdout, folder):
        solution = stdout.split("Solution is")[1].split()[: self.side**2]
        return [float(word) for word in solution]


class Scalapack:
    """Fortran over C, with many communicators and derived datatypes. Debian builds the library for both MPIs."""

    mpis = ("openmpi", "mpich")

    def command(self, mpi, folder):
        libraries = sorted(Path("/usr/lib").glob(f"*/libscalapack-{mpi.name}.so*"))
        if not libraries:
            pytest.skip(f"ScaLAPACK is not installed for {mpi.name}")
        return [mpi.compile(Path(__file__).with_name("linear_systems.f90"), libraries[0])]

    def result(self, stdout, folder):
        rows = [[float(word) for word in row] for row in re.findall(r"solved by \w+ +(\S+) +(\S+)", stdout)]
        # Three methods on five grids. Each solution is a part of the identity, and leaves no residual.
        assert rows == 15 * [pytest.approx([1, 0], abs=1e-10)], stdout
        return [value for row in rows for value in row]


APPLICATIONS = {"lammps": Lammps(), "hpcc": Hpcc(), "mumps": Mumps(), "scalapack": Scalapack()}
