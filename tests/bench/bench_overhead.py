"""What recording adds to an Allreduce on 2 ranks, beside EZTrace; what the guard adds; how fast checksums are;
what requests cost."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from support.jobs import MPIS, PRELOAD, run

LAUNCHES = 3
SOURCE = Path(__file__).parent / "overhead/time_calls.c"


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


def report(mpi):
    sizes = ["small", "deep", "large"]
    set_ups = {
        "bare": (sizes, {}),
        "Lockstep": (sizes, {"variables": {}}),
        "EZTrace": (sizes, {"wrapper": ["eztrace", "-t", mpi.name]}),
        "--guard": (["small", "extra"], {"variables": {"LOCKSTEP_GUARD": 1}}),
        "--stacks": (["small"], {"variables": {"LOCKSTEP_STACKS": 1}}),
        "--payload hash": (["small", "checksum"], {"variables": {"LOCKSTEP_PAYLOAD": "hash"}}),
    }
    rounds = [{name: launch(mpi, calls, **how) for name, (calls, how) in set_ups.items()} for _ in range(LAUNCHES)]
    times = {name: medians([each[name] for each in rounds]) for name in set_ups}

    print(f"{mpi.name}: Allreduce on 2 ranks, median of {LAUNCHES} launches, in ns")
    print(f"  {'':16}{'8 B':>8}{'added':>8}{'1 MiB':>12}{'added':>8}")
    for name, timed in times.items():
        large = "{:12.0f}{:8.0f}".format(*timed["large"]) if "large" in timed else ""
        print(f"  {name:16}{timed['small'][0]:8.0f}{timed['small'][1]:8.0f}{large}")

    ours = times["Lockstep"]["small"][1]
    share = ours / times["EZTrace"]["small"][1]
    print(f"  Lockstep adds {share:.2f} of what EZTrace adds (target: at most 0.20, {verdict(0 < share <= 0.2)})")
    deep = times["Lockstep"]["deep"][1]
    share = deep / times["EZTrace"]["deep"][1]
    print(f"  under ten frames it adds {deep:.0f} ns, {share:.2f} of it (target: 0.50, {verdict(0 < share <= 0.5)})")
    guard, extra = times["--guard"]["small"][1] - ours, times["--guard"]["extra"][1]
    print(f"  the guard adds {guard:.0f} ns to recording: {guard / extra:.2f} of one more Allreduce ({extra:.0f} ns)")
    rate = 2**20 / times["--payload hash"]["checksum"][1]
    print(f"  checksum and NaN scan of 1 MiB: {rate:.1f} GB/s (target with AVX2: 25, {verdict(rate >= 25)})")


def report_requests(mpi):
    times = medians([launch(mpi, ["requests"], variables={}) for _ in range(LAUNCHES)])
    counts = [10, 100, 1000]
    print(f"{mpi.name}: an Irecv and the call that finds it complete among N requests, in ns")
    print(f"  {'N':16}" + "".join(f"{count:8}{'added':>8}" for count in counts))
    for call in ["Waitany", "Waitsome", "Testany", "Testsome"]:
        print(f"  {call:16}" + "".join("{:8.0f}{:8.0f}".format(*times[f"{call}/{count}"]) for count in counts))
    kept = times["unwaited"][1]
    print(f"  a send that nobody waits for keeps {kept:.3f} bytes (target: none, {verdict(kept < 0.01)})")


if os.getloadavg()[0] > 1:
    print("The machine is busy, so these figures will be too high, and the ratios unsteady.")
assert shutil.which("eztrace"), "install Debian's eztrace"
for each_mpi in MPIS:
    report(each_mpi)
    report_requests(each_mpi)
