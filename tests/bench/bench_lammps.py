"""LAMMPS on 2 ranks, untraced and under `lockstep run`, in alternating runs."""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from support import jobs

INPUT = jobs.ROOT / "tests/applications/melt.lammps"
STEPS = 600
PAIRS = 15
TARGET = 1.01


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
    times = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for pair in range(PAIRS):
            for name in sorted(commands, reverse=pair % 2 == 1):
                times[name].append(timed(commands[name], folder))
        calls = jobs.check(Path(folder) / "job.db")["calls"]

    steps = {name: [loop for loop, _ in runs] for name, runs in times.items()}
    print(f"6,912 atoms, {STEPS} steps, 2 ranks, {calls} collective calls, {PAIRS} runs each")
    for name, runs in steps.items():
        print(f"{name:9} median {statistics.median(runs):.3f} s, best {min(runs):.3f} s, worst {max(runs):.3f} s")
    ratios = [traced / untraced for traced, untraced in zip(steps["traced"], steps["untraced"])]
    low, ratio, high = statistics.quantiles(ratios)
    # McGill, Tukey and Larsen's 95% interval for a median.
    noise = 1.57 * (high - low) / len(ratios) ** 0.5
    verdict = "met" if ratio + noise <= TARGET else "MISSED" if ratio - noise > TARGET else "within the noise"
    if ratio + noise < 1 / TARGET:
        verdict = "no verdict, since tracing cannot speed a job up; the machine was busy"
    print(f"traced / untraced, median of pairs: {ratio:.4f} +- {noise:.4f} (target {TARGET}: {verdict})")
    outside = {name: statistics.median(whole - loop for loop, whole in runs) for name, runs in times.items()}
    print(f"start-up, last fold and report add {outside['traced'] - outside['untraced']:.3f} s, once per job")


main()
