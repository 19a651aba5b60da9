"""The corrected collectives beside plain MPI and Heat, on 2 ranks.

LOCKSTEP_BENCH_PLANES shortens the first axis of the large array, which at its full 500 takes 2 GB.
"""

import json
import os
import re
import sys
from pathlib import Path

from python_hooks.pythons import environment_for
from support.jobs import BUILD, MPIS, run

HERE = Path(__file__).parent / "collectives"
CASES = [f"{layout}, {place}" for layout in ("contiguous", "permuted") for place in ("in place", "out of place")]
# Each of the two ranks holds an input, an output, and as much again for plain MPI and Heat.
BYTES_PER_PLANE = 2 * 4 * 500 * 1000 * 8


def planes_that_fit():
    available = 1024 * int(re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[1])
    return min(500, available // BYTES_PER_PLANE)


def figures_of(mpi, *program):
    environment = {
        "PYTHONPATH": BUILD / "python",
        **environment_for(mpi),
        "OMPI_MCA_hwloc_base_binding_policy": "core",
    }
    job = run(mpi.command(2, *program), env=environment, yielding=False, timeout=900)
    if job.returncode != 0:
        sys.exit(job.stdout + job.stderr)
    return json.loads(job.stdout.splitlines()[-1])


def verdict(value, most=None, least=None):
    if most is None and least is None:
        return "no target"
    met = value <= most if least is None else value >= least
    return f"target {'at most' if least is None else 'at least'} {most or least}: {'met' if met else 'MISSED'}"


def report_alike(mpi, figures, prefix=""):
    for case in CASES:
        place = case.split(", ")[1]
        ours, plain = figures[f"{prefix}lockstep: {case}"], figures[f"{prefix}plain: {place}"]
        heat = figures.get(f"{prefix}heat: {case}")
        most = None if prefix else 1.0 if mpi.name == "mpich" else 0.4 if place == "in place" else 0.5
        beside = "" if heat is None else f", Heat {heat:.3f} s"
        print(f"  {prefix + case:30} {ours:.3f} s, plain {plain:.3f} s{beside}: ", end="")
        print(f"{ours / plain:.2f} x plain ({verdict(ours / plain, most)})")


def report_large(mpi, planes):
    figures = figures_of(mpi, sys.executable, HERE / "large.py", planes, *(["heat"] if mpi is MPIS[0] else []))
    print(f"{mpi.name}: all_reduce of int64 ({planes}, 500, 1000); permuted is (2, 1, 0)")
    report_alike(mpi, figures)
    for case in ("between ranks", "between input and output"):
        ours, copying = figures[f"lockstep: {case}"], figures[f"copying: {case}"]
        print(f"  layouts differ {case}: {ours:.3f} s, copy, reduce, copy back {copying:.3f} s: ", end="")
        print(f"{copying / ours:.1f} x as fast ({verdict(copying / ours, least=2)})")
    scratch = figures["scratch"] / 2**20
    print(f"  scratch, as the rise in peak resident memory: {scratch:.1f} MiB ({verdict(scratch, 32)})")
    if "gpu plain: in place" in figures:
        report_alike(mpi, figures, "gpu ")
    elif mpi is MPIS[0]:
        print("  no GPU here, so there are no GPU figures")
    return figures


def report_indexed(what, ours, full_size):
    print(f"  100 rows of {what}: {ours * 1e6:.1f} us, full-size temporary {full_size * 1e6:.0f} us: ", end="")
    print(f"{full_size / ours:.0f} x as fast ({verdict(full_size / ours, least=50)})")


for mpi in MPIS:
    large = report_large(mpi, int(os.environ.get("LOCKSTEP_BENCH_PLANES") or planes_that_fit()))
    small = figures_of(mpi, BUILD / f"tests/bin/collectives_latency_{mpi.name}")
    report_indexed("float32[1000000] from C++", small["indexed"], small["full_size"])
    for width in (1, 16):
        report_indexed(
            f"float32[1000000, {width}] from Python", large[f"indexed: {width}"], large[f"full size: {width}"]
        )
    for name, label, most in (("agreeing", "with", 2.3), ("trusting", "without", 1.2)):
        ratio = small[name] / small["plain"]
        print(f"  8 bytes from C++, {label} the agreement step: {small[name] * 1e9:.0f} ns, ", end="")
        print(f"plain {small['plain'] * 1e9:.0f} ns: ", end="")
        print(f"{ratio:.2f} x plain ({verdict(ratio, most if mpi.name == 'openmpi' else None)})", flush=True)
