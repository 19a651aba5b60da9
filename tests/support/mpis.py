"""Newer MPIs than the build's own, which ./dev installs outside the checkout. The same back ends serve them."""

import os
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"
FOLDER = CACHE / "mpis"
MPI4PY_FOR_STANDARD_ABI = FOLDER / "mpi4py-abi/lib/python{}.{}/site-packages".format(*sys.version_info)
# Intel's compiler wrappers do not know where they lie.
os.environ["I_MPI_ROOT"] = str(FOLDER / "intel")


def installed(name, package, abi, cc="mpicc", cxx="mpicxx", fortran="", options=()):
    programs = FOLDER / package / "bin"
    return {
        "name": name,
        "abi": abi,
        "cc": str(programs / cc),
        "cxx": str(programs / cxx),
        "fortran": fortran and str(programs / fortran),
        "mpirun": str(programs / "mpiexec"),
        "options": options,
    }


# Only Intel's packages have a Fortran binding.
NEWER = [
    installed("mpich5_abi", "mpich5", "mpiabi", options=("-mpi-abi",)),
    installed("mpich5", "mpich5", "mpich"),
    installed("openmpi5", "openmpi5", "openmpi"),
    installed("intel", "intel", "mpich", "mpigcc", "mpigxx", "mpif90"),
    installed("intel_abi", "intel", "mpiabi", "mpigcc", "mpigxx", options=("-mpi-abi",)),
]
