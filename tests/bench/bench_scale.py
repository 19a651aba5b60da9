"""Size, speed and memory of folding and checking generated jobs, and how these grow with calls and ranks."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.jobs import BUILD, LOCKSTEP, query

GENERATOR = BUILD / "tests/bin/generate_spool"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def check(trace):
    """Runs `lockstep check`, which first folds whatever the spool holds."""
    started = time.perf_counter()
    process = subprocess.Popen([LOCKSTEP, "check", trace], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - started
    assert process.returncode == 0, f"lockstep check ended with {process.returncode}"
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure(ranks, calls_per_rank, pattern):
    calls = ranks * calls_per_rank
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "job.db"
        subprocess.run([GENERATOR, trace, str(ranks), str(calls_per_rank), f"pattern={pattern}"], check=True)
        first, again = check(trace), check(trace)
        assert query(trace, "SELECT sum(end_call - first_call) FROM processes") == [(calls,)]
        size = trace.stat().st_size
    print(
        f"{pattern:10} {ranks:6} {calls:10} {size / calls:7.1f} {first.seconds:7.2f} {first.cpu_seconds:7.2f}"
        f" {calls / first.seconds / 1e6:9.2f} {first.megabytes:6.0f} {again.seconds:8.2f}",
        flush=True,
    )
    return first.seconds, size


def compare(what, small, large):
    print(f"  {what}: {large[0] / small[0]:.1f} times the time, {large[1] / small[1]:.1f} times the size (target: 12)")


print("Fold and check, from the spool; `recheck` is a second check, of the finished trace.")
print("Targets: at most 32 B/call, at least 1 Mcalls/s, under 256 MB.")
print("pattern     ranks      calls  B/call  wall s   cpu s  Mcalls/s     MB  recheck")
compare("ten times the calls", measure(16, 62_500, "solver"), measure(16, 625_000, "solver"))
compare("ten times the ranks", measure(1024, 1000, "solver"), measure(10_240, 1000, "solver"))
compare("ten times the ranks", measure(1024, 500, "alltoallv"), measure(10_240, 500, "alltoallv"))
