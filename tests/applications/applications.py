"""Debian's builds of real programs: how to feed each, and which part of its output is its result."""

import re
import shutil
from pathlib import Path

import pytest
from support import jobs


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


def printed_results(stdout, count):
    values = re.findall(r"^result (\S+)$", stdout, re.MULTILINE)
    assert len(values) == count, stdout
    return [float(value) for value in values]


class Petsc:
    """A program of ours on the C library."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        flags = jobs.run(["pkg-config", "--cflags", "--libs", "PETSc"])
        if flags.returncode != 0:
            pytest.skip("PETSc is not installed")
        return [mpi.compile(Path(__file__).with_name("heat_equation.c"), *flags.stdout.split())]

    def result(self, stdout, folder):
        return printed_results(stdout, 5)


class H5py:
    """Python, through an extension and HDF5 to MPI's files."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        if not list(Path("/usr/lib/python3/dist-packages/h5py").glob("_debian_h5py_mpi")):
            pytest.skip("parallel h5py is not installed")
        return ["/usr/bin/python3", Path(__file__).with_name("snapshots.py")]

    def result(self, stdout, folder):
        return printed_results(stdout, 3)


class Gromacs:
    """C++. A box of water."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        if not shutil.which("gmx"):
            pytest.skip("GROMACS is not installed")
        includes = '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spc.itp"\n'
        (folder / "topol.top").write_text(includes + "[ system ]\nWater\n[ molecules ]\n")
        settings = "nsteps=40 nstlog=10 coulombtype=PME rcoulomb=0.7 rvdw=0.7 dt=0.001"
        (folder / "grompp.mdp").write_text(settings.replace(" ", "\n") + "\n")
        jobs.output_of("gmx", "solvate", "-cs", "-box", 2.5, "-o", "conf.gro", "-p", "topol.top", cwd=folder)
        jobs.output_of("gmx", "grompp", cwd=folder)
        return ["/usr/bin/gmx_mpi", "mdrun", "-ntomp", 1, "-reprod"]

    def result(self, stdout, folder):
        atoms = (folder / "confout.gro").read_text().splitlines()[2:-1]
        assert len(atoms) > 1000
        return [float(word) for atom in atoms for word in atom[20:44].split()]


class QuantumEspresso:
    """Fortran, whose pools of ranks take turns. The ground state of silicon."""

    mpis = ("openmpi",)

    def command(self, mpi, folder):
        lines = [
            "&control pseudo_dir='/usr/share/espresso/pseudo' outdir='.' /",
            "&system ibrav=2 a=5.43 nat=2 ntyp=1 ecutwfc=10 /",
            "&electrons conv_thr=1e-5 /",
            *["ATOMIC_SPECIES", "Si 28.1 Si.pz-vbc.UPF"],
            *["ATOMIC_POSITIONS crystal", "Si 0 0 0", "Si 0.25 0.25 0.25"],
            *["K_POINTS automatic", "3 3 3 0 0 0"],
        ]
        (folder / "silicon.in").write_text("\n".join(lines) + "\n")
        return ["/usr/bin/pw.x", "-nk", 2, "-in", "silicon.in"]

    def result(self, stdout, folder):
        assert "convergence has been achieved" in stdout, stdout
        return [float(value) for value in re.findall(r"total energy += +(\S+) Ry", stdout)]


# Only the full tests install these.
HEAVY = {"petsc": Petsc(), "h5py": H5py(), "gromacs": Gromacs(), "espresso": QuantumEspresso()}
APPLICATIONS = {"lammps": Lammps(), "hpcc": Hpcc(), "mumps": Mumps(), "scalapack": Scalapack(), **HEAVY}
