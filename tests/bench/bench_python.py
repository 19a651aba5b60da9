"""What the Python hooks add to a call of mpi4py.

One rank shows the cost itself, with no peer to wait for. Each figure is the fastest batch of several launches.
"""

import json
import sys
import tempfile
from pathlib import Path

from python_hooks.pythons import environment_for
from support.jobs import LOCKSTEP, MPIS, run

PROGRAMS = Path(__file__).parent / "python"
LAUNCHES = 6
MPI4PY_TARGET_US = 3


def launch(command, environment, traced):
    with tempfile.TemporaryDirectory() as folder:
        tracer = [LOCKSTEP, "run", "-o", f"{folder}/job.db", "--"] if traced else []
        result = run([*tracer, *command], env=environment, yielding=False, timeout=300)
    if result.returncode != 0:
        sys.exit(result.stdout + result.stderr)
    return json.loads(next(line for line in result.stdout.splitlines() if line.startswith("times ")).partition(" ")[2])


def measure(command, setups):
    """Microseconds by setup and case. The setups take turns."""
    runs = [{name: launch(command, *setup) for name, setup in setups.items()} for _ in range(LAUNCHES)]
    return {name: {case: min(each[name][case] for each in runs) for case in runs[0][name]} for name in setups}


def print_table(title, times, target_us):
    (_, plain), *others = times.items()
    print(f"\n{title}: µs a call untraced, then µs added and the ratio")
    print(f"  {'':32}{'untraced':>9}" + "".join(f"{name:>20}" for name, _ in others))
    for case, base in plain.items():
        cells = "".join(f"{f'{each[case] - base:+.2f} ({each[case] / base:.2f}x)':>20}" for _, each in others)
        met = "met" if times["Lockstep"][case] - base <= target_us else "MISSED"
        print(f"  {case:32}{base:9.2f}{cells}   target {target_us} µs {met}")


def main():
    for mpi in MPIS[:1]:
        setups = {"untraced": (environment_for(mpi), False), "Lockstep": (environment_for(mpi), True)}
        command = mpi.command(1, sys.executable, PROGRAMS / "mpi4py_loop.py")
        print_table(f"mpi4py on {mpi.name}, 1 rank", measure(command, setups), MPI4PY_TARGET_US)


if __name__ == "__main__":
    main()
