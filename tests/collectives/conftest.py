import sys
from pathlib import Path

import pytest
from python_hooks.pythons import ENVIRONMENT, TORCH_LIMIT_S, environment_for
from support.jobs import BUILD, run

PROGRAMS = Path(__file__).parent / "programs"
STAND_IN = BUILD / "tests/lib/gpu_stand_in/libcuda.so.1"


class Programs:
    """Command lines and environments for this suite's programs."""

    folder = PROGRAMS

    @staticmethod
    def native(name, mpi):
        return BUILD / f"tests/bin/collectives_{name}_{mpi.abi}"

    @staticmethod
    def python(name):
        return sys.executable, PROGRAMS / f"{name}.py"

    @staticmethod
    def torchrun(ranks, script):
        return sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", ranks, script

    @staticmethod
    def environment(mpi=None, stand_in=False, **more):
        # Freed memory is overwritten, so that a stale pointer into Python's heap cannot go unnoticed.
        variables = {"PYTHONPATH": BUILD / "python", "PYTHONMALLOC": "debug", **ENVIRONMENT, **more}
        if mpi:
            variables = {**environment_for(mpi), **variables}
        return {**variables, "LD_PRELOAD": STAND_IN, "GPU_STAND_IN": STAND_IN} if stand_in else variables

    def output_of(self, command, **environment):
        job = run(command, env=self.environment(**environment), timeout=TORCH_LIMIT_S)
        assert job.returncode == 0, job.stdout + job.stderr
        return job.stdout


@pytest.fixture(scope="session")
def programs():
    return Programs()
