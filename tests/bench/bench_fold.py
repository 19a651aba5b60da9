"""`lockstep fold` on a generated job of many ranks: alone, and as an MPI job of one and of two workers.

LOCKSTEP_BENCH_RANKS, LOCKSTEP_BENCH_CALLS_PER_RANK and LOCKSTEP_BENCH_REPEATS change the sizes. The serial fold runs
once, since it is what one worker runs.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import jobs
from workers.folds import generate, launcher, spool_of, twin_of

RANKS = int(os.environ.get("LOCKSTEP_BENCH_RANKS", 10_240))
# A minute of 100 collectives a second.
CALLS = int(os.environ.get("LOCKSTEP_BENCH_CALLS_PER_RANK", 6000))
REPEATS = int(os.environ.get("LOCKSTEP_BENCH_REPEATS", 3))
# With this many, the writer reads no spool itself, so all its time is what no further worker can take off it.
MANY_WORKERS = 5


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fold(trace, workers):
    """Gives the elapsed time, the CPU time, and the workers' report."""
    flags = ["--json", *launcher(jobs.MPIS[0].command(workers))] if workers else []
    started, cpu_before = time.perf_counter(), cpu_seconds()
    environment = {**os.environ, **jobs.JOB_ENVIRONMENT}
    printed = subprocess.check_output([jobs.LOCKSTEP, "fold", trace, *flags], env=environment, text=True, timeout=600)
    return time.perf_counter() - started, cpu_seconds() - cpu_before, json.loads(printed or "{}")


def fold_afresh(source, workers):
    trace = twin_of(source)
    result = fold(trace, workers)
    assert jobs.query(trace, "SELECT kind, suspects FROM findings") == [("count_mismatch", "[5]")]
    assert jobs.query(trace, "SELECT sum(end_call) FROM processes") == [(RANKS * CALLS,)]
    trace.unlink()
    return result


def print_traffic(report, calls):
    for name, count in report["bytes"].items():
        print(f"  {name:10}{count / 1e6:8.2f} MB  {count / RANKS:8.0f} a rank", end="")
        print(f"  {count / calls:6.3f} a call" if calls else "")


def print_serial_part(source):
    _, cpu, report = fold_afresh(source, MANY_WORKERS)
    writer = report["writer_cpu_ns"] / 1e9
    print(f"{MANY_WORKERS} workers: {cpu:.1f} s of CPU, of which the writer's is {writer:.1f} s.", end=" ")
    print(f"Digests checked {report['calls_checked_by_digest'] / (RANKS * CALLS):.1%} of the calls. Bytes:")
    print_traffic(report, RANKS * CALLS)


def print_cost_of_a_fold(trace):
    generate(trace, RANKS, 1000, "ending=none")
    for occasion in ["A running job with 1000 calls a rank", "The same again, with no new calls"]:
        _, cpu, report = fold(trace, MANY_WORKERS)
        assert not report["finished"]
        print(f"{occasion}: {cpu:.1f} s of CPU, of which the writer's is {report['writer_cpu_ns'] / 1e9:.1f} s.")
    print_traffic(report, 0)


print(f"{RANKS} ranks with {CALLS} calls each, under {jobs.MPIS[0].name}. Goal: 2 workers 1.6 times as fast as 1.")
with tempfile.TemporaryDirectory() as folder:
    job = Path(folder) / "job.db"
    generate(job, RANKS, CALLS, "fault=5")
    times = {0: [fold_afresh(job, 0)[0]], 1: [], 2: []}
    for workers in [1, 2] * REPEATS:
        times[workers].append(fold_afresh(job, workers)[0])
    medians = {workers: statistics.median(seconds) for workers, seconds in times.items()}
    for workers, name in enumerate(["serial", "1 worker", "2 workers"]):
        rate = RANKS * CALLS / medians[workers] / 1e6
        print(f"  {name:10}{medians[workers]:6.2f} s  {rate:5.2f} million calls a second")
    print(f"  2 workers are {medians[1] / medians[2]:.2f} times as fast as 1", flush=True)
    print_serial_part(job)
    shutil.rmtree(spool_of(job))
    print_cost_of_a_fold(job)
