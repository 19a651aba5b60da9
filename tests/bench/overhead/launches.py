"""Runs time_calls.c on two ranks."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from support.jobs import PRELOAD, run

LAUNCHES = 3
SOURCE = Path(__file__).parent / "time_calls.c"


def launch(mpi, calls, *, wrapper=(), variables=None):
    """For each timed call: the library's own time and what is added to it, in nanoseconds."""
    program = mpi.compile(SOURCE, "-O2", "-ldl")
    with tempfile.TemporaryDirectory() as folder:
        # Supervised, so that no time goes into folding.
        recording = {"LD_PRELOAD": PRELOAD, "LOCKSTEP_TRACE": "job.db", "LOCKSTEP_SUPERVISED": 1}
        env = {} if variables is None else {**recording, **variables}
        command = mpi.command(2, "--bind-to", "core", *wrapper, program, *calls)
        result = run(command, cwd=folder, env=env, yielding=False)
        assert result.returncode == 0, result.stderr
        assert variables is None or len(list(Path(folder).glob("job.db.spool/*.calls"))) == 2, "nothing was recorded"
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("timed ")]
    return {name: (float(own), float(added)) for name, own, added in rows}


def medians(launches):
    return {
        name: [statistics.median(column) for column in zip(*(each[name] for each in launches))] for name in launches[0]
    }


def verdict(met):
    return "met" if met else "MISSED"


def check_machine():
    if os.getloadavg()[0] > 1:
        print("The machine is busy, so these figures will be too high, and the ratios unsteady.")
    assert shutil.which("eztrace"), "install Debian's eztrace"
