"""Time and memory of the tools on generated jobs, and how the cost of folding and checking grows.

LOCKSTEP_BENCH_CALLS lists the sizes in millions of calls. The largest, if above 100, runs for the plain solver only.
LOCKSTEP_BENCH_JOBS names some of the jobs, and "growth".
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.jobs import BUILD, LOCKSTEP

GENERATOR = BUILD / "tests/bin/generate_spool"
MILLIONS = [float(word) for word in os.environ.get("LOCKSTEP_BENCH_CALLS", "3,30,300").split(",")]
JOBS = {
    "plain": (16, ["pattern=solver"]),
    "nonblocking": (16, ["pattern=nonblocking"]),
    "faulty": (16, ["pattern=solver", "fault=5", "fault_every=100"]),
    "experts": (4, ["pattern=experts"]),
}
WANTED = os.environ.get("LOCKSTEP_BENCH_JOBS", ",".join([*JOBS, "growth"])).split(",")


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.megabytes:.0f} MB"


def cost_of(*arguments):
    started = time.perf_counter()
    process = subprocess.Popen([LOCKSTEP, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), f"lockstep {arguments[0]} ended with {process.returncode}"
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median_cost(costs):
    return Cost(*(statistics.median(values) for values in zip(*(vars(cost).values() for cost in costs))))


def generator(trace, ranks, calls, options):
    return [GENERATOR, trace, str(ranks), str(calls // ranks), "max_size=64G", *options]


def fold_and_check(trace, ranks, calls, options):
    trace.unlink(missing_ok=True)
    subprocess.run(generator(trace, ranks, calls, options), check=True)
    cost = cost_of("check", trace)
    report = json.loads(subprocess.run([LOCKSTEP, "check", trace, "--json"], capture_output=True, check=False).stdout)
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert abs(report["calls"] - calls) <= calls // 100, report["calls"]
    assert bool(errors) == any(option.startswith("fault") for option in options), errors
    return cost


def measure_tools(trace, name, millions):
    calls = int(millions * 1e6)
    ranks, options = JOBS[name]
    print(f"{name}, {millions:g} million calls on {ranks} ranks")
    repeats = 3 if millions < 10 else 1
    fold = median_cost([fold_and_check(trace, ranks, calls, options) for _ in range(repeats)])
    rate = f"{millions / fold.seconds:.2f} million calls a second ({millions / fold.cpu_seconds:.2f} by CPU)"
    print(f"  {'fold and check':26}{fold}; {rate}; {trace.stat().st_size / calls:.1f} bytes a call", flush=True)
    quick = [["check"], ["stats"], ["watch", "--once"], ["show", "--seq", "100000-100010"]]
    whole = [["show"], ["export", "--to", "csv"], ["export", "--to", "perfetto"]] if millions < 100 else []
    for command in quick + whole:
        cost = median_cost([cost_of(command[0], trace, *command[1:]) for _ in range(5 if command in quick else 1)])
        print(f"  {' '.join(command[:3]).replace(' --to', ''):26}{cost}", flush=True)
    if millions < 100:
        job = generator(trace, ranks, calls, options)
        live = cost_of("run", "--force", "-o", trace, "--run-id", "generated", "--", *job)
        print(f"  {'run':26}{live.megabytes:.0f} MB", flush=True)


def measure_growth(trace, what, pattern, small, large):
    few, many = (
        statistics.median(fold_and_check(trace, *size, [f"pattern={pattern}"]).cpu_seconds for _ in range(3))
        for size in (small, large)
    )
    print(f"  ten times the {what:20}{many / few:5.1f} times the CPU ({few:.2f} s, {many:.2f} s)", flush=True)


print("Goals: 128 MB for every tool; check and stats in 0.3 s; 4 million calls a second; 12 bytes a plain call.")
with tempfile.TemporaryDirectory() as folder:
    job_trace = Path(folder) / "job.db"
    for size in MILLIONS:
        for job_name in JOBS if size < 100 else ["plain"]:
            if job_name in WANTED:
                measure_tools(job_trace, job_name, size)
    if "growth" in WANTED:
        print("Growth of fold and check. Goal: 12 times the CPU.")
        measure_growth(job_trace, "calls", "solver", (16, 1_000_000), (16, 10_000_000))
        measure_growth(job_trace, "ranks", "solver", (1024, 1_024_000), (10_240, 10_240_000))
        measure_growth(job_trace, "communicators", "comms", (4, 120_000), (4, 1_200_000))
        measure_growth(job_trace, "datatypes", "datatypes", (4, 40_000), (4, 400_000))
        measure_growth(job_trace, "outstanding calls", "outstanding", (4, 80_000), (4, 800_000))
