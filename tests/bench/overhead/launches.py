"""Runs time_calls.c on two ranks."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from support.jobs import PRELOAD, run

LAUNCHES = int(os.environ.get("LOCKSTEP_BENCH_LAUNCHES", "5"))
SOURCE = Path(__file__).parent / "time_calls.c"


def compiled(mpi):
    return mpi.compile(SOURCE, "-O2", "-ldl", "-rdynamic")


def launch(mpi, calls, tool, variables=None):
    """For each timed call: the library's own time and what the tool adds to it, in nanoseconds."""
    with tempfile.TemporaryDirectory() as folder:
        # Supervised, so that no time goes into folding.
        recording = {"LD_PRELOAD": PRELOAD, "LOCKSTEP_TRACE": "job.db", "LOCKSTEP_SUPERVISED": 1}
        env = {**(recording if tool == "Lockstep" else {}), **(variables or {})}
        wrapper = ["eztrace", "-t", mpi.name] if tool == "EZTrace" else []
        command = mpi.command(2, "--bind-to", "core", *wrapper, compiled(mpi), *calls)
        result = run(command, cwd=folder, env=env, yielding=False)
        assert result.returncode == 0, result.stderr
        assert tool != "Lockstep" or len(list(Path(folder).glob("job.db.spool/*.calls"))) == 2, "nothing was recorded"
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("timed ")]
    return {name: (float(own), float(added)) for name, own, added in rows}


def medians(launches):
    return {
        name: [statistics.median(column) for column in zip(*(each[name] for each in launches))] for name in launches[0]
    }


def beside_eztrace(mpi, calls, variables=None):
    """For each call, the medians over pairs of launches: untraced, what EZTrace adds, what Lockstep adds, its share."""
    pairs = [[launch(mpi, calls, tool, variables) for tool in ("EZTrace", "Lockstep")] for _ in range(LAUNCHES)]
    return medians(
        [
            {call: (ours[call][0], theirs[call][1], ours[call][1], ours[call][1] / theirs[call][1]) for call in calls}
            for theirs, ours in pairs
        ]
    )


def print_heading(title):
    print(f"{title}: ns on 2 ranks, medians of {LAUNCHES} pairs of launches")
    print(f"  {'':58}{'untraced':>9}{'EZTrace':>9}{'Lockstep':>9}{'share':>7}")


def print_share(title, timed, target):
    untraced, theirs, ours, share = timed
    goal = f" (target: {target}, {verdict(0 < share <= target)})"
    # Nothing can be traced in less time than it takes to read the clock twice.
    compared = f"{share:7.2f}{goal}" if theirs > 25 else "  EZTrace passes this call by"
    print(f"  {title:58}{untraced:9.0f}{theirs:9.0f}{ours:9.0f}{compared}", flush=True)


def verdict(met):
    return "met" if met else "MISSED"


def check_machine():
    if os.getloadavg()[0] > 1:
        print("The machine is busy, so these figures will be too high, and the ratios unsteady.")
    assert shutil.which("eztrace"), "install Debian's eztrace"
