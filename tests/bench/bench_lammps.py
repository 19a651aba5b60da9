"""LAMMPS on 2 ranks, untraced and under `lockstep run`, in alternating runs."""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.overhead.pairs import alternate, slowdown
from support import jobs

INPUT = jobs.ROOT / "tests/applications/melt.lammps"
STEPS = 600
PAIRS = 15


def timed(command, folder):
    """The seconds that LAMMPS spent in its steps, and those of the whole command."""
    start = time.perf_counter()
    result = jobs.run(command, cwd=folder, yielding=False, env={"OMPI_MCA_hwloc_base_binding_policy": "core"})
    whole = time.perf_counter() - start
    assert result.returncode == 0, result.stderr
    return float(re.search(r"Loop time of (\S+)", result.stdout)[1]), whole


def main():
    mpi = next((mpi for mpi in jobs.MPIS if mpi.name == "openmpi"), None)
    if mpi is None:
        sys.exit("Debian's LAMMPS needs Open MPI")
    bare = mpi.command(2, "lmp", "-in", INPUT, "-log", "none", "-var", "cells", 12, "-var", "steps", STEPS)
    commands = {"untraced": bare, "traced": [jobs.LOCKSTEP, "run", "-o", "job.db", "--force", "--", *bare]}
    with tempfile.TemporaryDirectory() as folder:
        times = alternate(commands, PAIRS, lambda command: timed(command, folder))
        calls = jobs.check(Path(folder) / "job.db")["calls"]

    steps = {name: [loop for loop, _ in runs] for name, runs in times.items()}
    print(f"6,912 atoms, {STEPS} steps, 2 ranks, {calls} collective calls, {PAIRS} runs each")
    for name, runs in steps.items():
        print(f"{name:9} median {statistics.median(runs):.3f} s, best {min(runs):.3f} s, worst {max(runs):.3f} s")
    print(f"traced / untraced: {slowdown(steps['traced'], steps['untraced'])}")
    outside = {name: statistics.median(whole - loop for loop, whole in runs) for name, runs in times.items()}
    print(f"start-up, last fold and report add {outside['traced'] - outside['untraced']:.3f} s, once per job")


main()
