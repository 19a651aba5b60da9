"""PETSc's conjugate gradients on 2 ranks, untraced and under `lockstep run`, in alternating runs. On a tiny matrix it
does little but communicate."""

import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from bench.overhead.pairs import alternate, slowdown
from support import jobs

PAIRS = int(os.environ.get("LOCKSTEP_BENCH_PAIRS", "60"))
ROWS = [50, 5000]


def timed(command, folder):
    """The nanoseconds of an iteration, and how many there were."""
    result = jobs.run(command, cwd=folder, yielding=False)
    assert result.returncode == 0, result.stderr
    return [float(word) for word in re.search(r"timed (\S+) (\S+)", result.stdout).groups()]


def report(mpi, program, rows):
    bare = mpi.command(2, "--bind-to", "core", program, rows)
    commands = {"untraced": bare, "traced": [jobs.LOCKSTEP, "run", "-o", "job.db", "--force", "--", *bare]}
    with tempfile.TemporaryDirectory() as folder:
        runs = alternate(commands, PAIRS, lambda command: timed(command, folder))
        calls = jobs.check(Path(folder) / "job.db")["calls"]
    untraced, traced = ([ns for ns, _ in runs[name]] for name in ("untraced", "traced"))
    each = calls / 2 / runs["traced"][0][1]
    print(f"{rows} rows a rank: an iteration has {each:.1f} collectives and takes {statistics.median(untraced):.0f} ns")
    print(f"  traced / untraced: {slowdown(traced, untraced)}", flush=True)


def main():
    mpi = next((mpi for mpi in jobs.MPIS if mpi.name == "openmpi"), None)
    flags = jobs.run(["pkg-config", "--cflags", "--libs", "PETSc"])
    if mpi is None or flags.returncode != 0:
        sys.exit("this needs Open MPI and Debian's PETSc, which ./dev test --full installs")
    program = mpi.compile(Path(__file__).parent / "overhead/tiny_cg.c", "-O2", *flags.stdout.split())
    for rows in ROWS:
        report(mpi, program, rows)


main()
