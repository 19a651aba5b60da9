"""Runs jobs in the environments that ./dev test --full installs beside the tests' own."""

import socket
import sys
from pathlib import Path

import pytest
from python_hooks.pythons import ENVIRONMENT, OPEN_MPI
from support.background import Background
from support.jobs import MPIS, lockstep
from support.waiting import wait_until

PROGRAMS = Path(__file__).parent / "programs"
HOROVOD = Path(sys.prefix).parent / "horovod/bin"
JAX_PYTHON = Path(sys.prefix).parent / "jax/bin/python"
KILL_ON_HANG = ("--hang-after", "5", "--on-hang", "kill")
# The first import of TensorFlow can take minutes on a loaded machine.
LIMIT_S = 420

needs_horovod = pytest.mark.skipif(
    not (HOROVOD / "python").exists() or all(mpi.name != "mpich" for mpi in MPIS),
    reason="needs Horovod from conda-forge, and the back end for MPICH",
)
needs_jax = pytest.mark.skipif(not JAX_PYTHON.exists() or not OPEN_MPI, reason="needs JAX, TensorFlow and Open MPI")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def horovod_job(ranks, program, *arguments):
    return [HOROVOD / "mpirun", "-n", ranks, HOROVOD / "python", program, *arguments], {"GLOO_SOCKET_IFNAME": "lo"}


def jax_job(ranks, program, *arguments):
    environment = {**ENVIRONMENT, "MPI4PY_MPIABI": "openmpi", "JAX_PLATFORMS": "cpu"}
    return OPEN_MPI.command(ranks, JAX_PYTHON, program, *arguments), environment


def record(trace, job, flags=()):
    command, environment = job
    return lockstep("run", "-o", trace, *flags, "--", *command, env=environment, timeout=LIMIT_S)


def record_until_standstill(trace, job, words):
    """`--on-hang kill` spares a job whose rank may just be slow, so this ends it once the report has the words."""
    command, environment = job
    run = Background(trace.parent, ["-o", trace, "--hang-after", 5, "--", *command], env=environment)
    try:
        wait_until(lambda: words in run.said() or run.process.poll() is not None, run.said, LIMIT_S)
    finally:
        run.process.terminate()
    return run.finish()
