"""The corrected collectives beside plain MPI and Heat, on 2 ranks.

LOCKSTEP_BENCH_PLANES sets the first axis of the large array, each plane of which takes 4 MB.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from statistics import median

from python_hooks.pythons import environment_for
from support.jobs import BUILD, MPIS, kill, run, start

HERE = Path(__file__).parent / "collectives"
PLANES = int(os.environ.get("LOCKSTEP_BENCH_PLANES") or 64)
LAYOUTS = ("contiguous", "permuted")
PLACES = ("in place", "out of place")
CASES = [f"{layout}, {place}" for layout in LAYOUTS for place in PLACES]
STREAM_MEMORY = """
source, target = memoryview(bytearray(b"1") * 2**27), memoryview(bytearray(2**27))
print(flush=True)
while True:
    target[:] = source
"""


@contextlib.contextmanager
def busy_host():
    """A third process competes for memory and for the two cores."""
    with start([sys.executable, "-c", STREAM_MEMORY], yielding=False) as third:
        try:
            third.stdout.readline()
            yield
            if third.poll() is not None:
                sys.exit(f"the third process ended: {third.stderr.read()}")
        finally:
            kill(third)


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


def report_large(mpi, host, rounds, most):
    figures = figures_of(mpi, BUILD / f"tests/bin/collectives_large_{mpi.name}", PLANES, rounds)
    print(f"  {host} host, medians of {rounds} rounds")
    for place in PLACES:
        ms = {name.split(", ")[0]: 1e3 * median(times) for name, times in figures.items() if name.endswith(place)}
        chunked, kibibytes = min((time, name) for name, time in ms.items() if name.isdigit())
        print(f"    {place}: plain takes {ms['whole']:.0f} ms whole, and {chunked:.0f} ms in chunks of {kibibytes} KiB")
        for layout in LAYOUTS:
            ours = ms[layout]
            print(f"      {layout:10} {ours:4.0f} ms: {ours / ms['whole']:.2f} x whole, ", end="")
            print(f"{ours / chunked:.2f} x chunked ({verdict(ours / min(chunked, ms['whole']), most)})", flush=True)


def report_beside(figures, other, prefix=""):
    for case in CASES:
        ours = figures[f"{prefix}lockstep: {case}"]
        theirs = figures[f"{prefix}{other}: {case if other == 'heat' else case.split(', ')[1]}"]
        print(f"  {prefix + case:30} {ours:.3f} s, {other} {theirs:.3f} s: {ours / theirs:.2f} x {other}")


def report_from_python(mpi):
    figures = figures_of(mpi, sys.executable, HERE / "from_python.py", PLANES, *(["heat"] if mpi is MPIS[0] else []))
    if mpi is MPIS[0]:
        report_beside(figures, "heat")
    for case in ("between ranks", "between input and output"):
        ours, copying = figures[f"lockstep: {case}"], figures[f"copying: {case}"]
        print(f"  layouts differ {case}: {ours:.3f} s, copy, reduce, copy back {copying:.3f} s: ", end="")
        print(f"{copying / ours:.1f} x as fast ({verdict(copying / ours, least=2)})")
    scratch = figures["scratch"] / 2**20
    print(f"  scratch, as the rise in peak resident memory: {scratch:.1f} MiB ({verdict(scratch, 32)})")
    if "gpu plain: in place" in figures:
        report_beside(figures, "plain", "gpu ")
        report_beside(figures, "heat", "gpu ")
    elif mpi is MPIS[0]:
        print("  no GPU here, so there are no GPU figures")
    return figures


def report_indexed(what, ours, full_size):
    print(f"  100 rows of {what}: {ours * 1e6:.1f} us, full-size temporary {full_size * 1e6:.0f} us: ", end="")
    print(f"{full_size / ours:.0f} x as fast ({verdict(full_size / ours, least=50)})")


# On a larger machine, the third process would otherwise find a core of its own.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
for mpi in MPIS:
    print(f"{mpi.name}: all_reduce of int64 ({PLANES}, 500, 1000); permuted is (2, 1, 0)")
    report_large(mpi, "quiet", rounds=9, most=0.8)
    with busy_host():
        report_large(mpi, "busy", rounds=5, most=1)
    large = report_from_python(mpi)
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
