"""Runs Python jobs under Lockstep, and reads what they left."""

import ctypes.util
import functools
import json
import subprocess
import sys
from pathlib import Path

from support.jobs import ABIS, BUILD, FULL, MPIS, NEWER_MPIS, lockstep, query
from support.mpis import MPI4PY_FOR_STANDARD_ABI

PROGRAMS = Path(__file__).parent / "programs"
SYSTEM_PYTHON = "/usr/bin/python3"
PACKAGE_PATH = BUILD / "python"
HOOKS_PATH = f"{PACKAGE_PATH}/site:{PACKAGE_PATH}"
OPEN_MPI = next((mpi for mpi in MPIS if mpi.name == "openmpi"), None)
MPI4PY_SETUPS = {f"mpi4py4-{mpi.name}": (mpi, sys.executable) for mpi in MPIS}
if OPEN_MPI:
    MPI4PY_SETUPS["mpi4py3-openmpi"] = (OPEN_MPI, SYSTEM_PYTHON)
if FULL and MPI4PY_FOR_STANDARD_ABI.exists():
    MPI4PY_SETUPS.update({f"mpi4py4-{mpi.name}": (mpi, sys.executable) for mpi in NEWER_MPIS if mpi.abi in ABIS})

# For a job that may be the first to import PyTorch, which can take a minute on a loaded machine.
TORCH_LIMIT_S = 180
# Keeping compiled modules cuts the import of PyTorch to a third.
ENVIRONMENT = {
    "PYTHONPYCACHEPREFIX": BUILD / "tests/pycache",
    "PYTHONDONTWRITEBYTECODE": "",
    "GLOO_SOCKET_IFNAME": "lo",
}


@functools.cache
def _mpich_folder():
    """mpi4py's wheels look for MPICH as libmpi.so.12, a name that Debian does not use."""
    folder = BUILD / "tests/lib/mpich"
    link = folder / "libmpi.so.12"
    if not link.exists():
        mpich = next(mpi for mpi in MPIS if mpi.name == "mpich")
        name = ctypes.util.find_library("mpich") or "libmpi.so.12"
        folder.mkdir(parents=True, exist_ok=True)
        found = subprocess.check_output([mpich.cc, f"-print-file-name={name}"], text=True).strip()
        link.symlink_to(Path(found).resolve())
    return folder


def environment_for(mpi):
    """Makes the mpi4py of the tests' own Python load this MPI."""
    paths = {"LD_LIBRARY_PATH": _mpich_folder()} if mpi.name == "mpich" else {}
    if mpi in NEWER_MPIS:
        paths["LD_LIBRARY_PATH"] = Path(mpi.mpirun).parents[1] / "lib"
    if mpi.abi == "mpiabi":
        # The wheels have no module for this ABI.
        paths["PYTHONPATH"] = MPI4PY_FOR_STANDARD_ABI
    return {**ENVIRONMENT, "MPI4PY_MPIABI": mpi.abi, **paths}


def record_mpi(mpi, trace, ranks, program, *arguments, python=sys.executable, flags=(), env=None):
    environment = {**environment_for(mpi), **(env or {})}
    return mpi.record(
        trace, ranks, python, PROGRAMS / program, *arguments, flags=flags, env=environment, timeout=TORCH_LIMIT_S
    )


def record(trace, *command, flags=(), env=None, cwd=None):
    """Records `python COMMAND...`."""
    environment = {**ENVIRONMENT, **(env or {})}
    return lockstep(
        "run", "-o", trace, *flags, "--", sys.executable, *command, env=environment, cwd=cwd, timeout=TORCH_LIMIT_S
    )


def torchrun(ranks, *options):
    """The arguments that make `python` launch a job, which meets on the loopback interface."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return ["-m", "torch.distributed.run", *meeting, f"--nproc-per-node={ranks}", *options]


def calls(trace, where="1", *parameters):
    """Rows of the calls view as dictionaries, without the parts of composites."""
    names = [row[1] for row in query(trace, "PRAGMA table_info(calls)")]
    rows = query(trace, f"SELECT * FROM calls WHERE parent IS NULL AND {where} ORDER BY rank, enter_ns", *parameters)
    return [
        {name: json.loads(value) if value and name.endswith("shape") else value for name, value in zip(names, row)}
        for row in rows
    ]


def labelled(trace, label, rank=0):
    (call,) = calls(trace, "label = ? AND rank = ?", label, rank)
    return call


def columns(call, expected):
    """The call, cut down to the columns that a test expects something of."""
    return {name: call[name] for name in expected}


def summary(findings):
    return [(finding["kind"], finding["severity"], finding["suspects"]) for finding in findings]
