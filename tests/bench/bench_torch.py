"""What Lockstep adds to a call of torch.distributed, beside PyTorch's own debugging aids.

Each setup is a process whose collectives have one rank, which shows the cost itself, with no peer to wait for. Only its
messages go to a second rank. The processes take turns batch by batch, so that a slow spell strikes them alike. Each
figure is the median of the batches.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from python_hooks.pythons import ENVIRONMENT
from support.jobs import LOCKSTEP, finish, start

PROGRAM = Path(__file__).parent / "python/torch_loop.py"
LAUNCHES = 3
BATCHES = 100
TARGET_US = 8
BACKENDS = {"gloo": "gloo", "queueing": "a back end that only queues, as NCCL's does"}
CLOCKS = {"wall": "elapsed time", "thread": "the calling thread's CPU time"}
# Whether it is traced, and its variables. PyTorch's aids do nothing in the queueing back end.
SETUPS = {
    "untraced": (False, {}),
    "Lockstep": (True, {}),
    "Flight Recorder": (False, {"TORCH_FR_BUFFER_SIZE": 2000}),
    "DEBUG=DETAIL": (False, {"TORCH_DISTRIBUTED_DEBUG": "DETAIL"}),
}
ON_ANY_BACKEND = ("untraced", "Lockstep")


class Worker:
    def __init__(self, setup, folder):
        traced, variables = SETUPS[setup]
        self.backends = list(BACKENDS) if setup in ON_ANY_BACKEND else ["gloo"]
        tracer = [LOCKSTEP, "run", "-o", f"{folder}/job.db", "--"] if traced else []
        environment = {**ENVIRONMENT, "TORCH_FR_BUFFER_SIZE": 0, **variables}
        command = [*tracer, sys.executable, PROGRAM, *self.backends]
        self.process = start(command, env=environment, yielding=False, stdin=subprocess.PIPE)

    def answer(self):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(self.process.stderr.read())
        return json.loads(line)

    def time_batch(self, backend, case):
        print(json.dumps([backend, case]), file=self.process.stdin, flush=True)
        return self.answer()

    def close(self):
        finish(self.process, timeout=300)


def launch(times):
    """Adds to the lists in `times`, and returns the names of the cases."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        workers = {setup: stack.enter_context(contextlib.closing(Worker(setup, folder))) for setup in SETUPS}
        cases, *_ = [worker.answer() for worker in workers.values()]
        for backend, case in BATCHES * [(backend, case) for backend in BACKENDS for case in cases]:
            for setup, worker in workers.items():
                batch = worker.time_batch(backend, case) if backend in worker.backends else {}
                for clock, microseconds in batch.items():
                    times[backend, clock, case, setup].append(microseconds)
    return cases


def print_table(times, cases, backend, clock):
    others = [setup for setup in SETUPS if setup != "untraced" and times[backend, clock, cases[0], setup]]
    print(f"\n{BACKENDS[backend]}, in {CLOCKS[clock]}: µs a call untraced, then µs added and the ratio")
    print(f"  {'':36}{'untraced':>9}" + "".join(f"{setup:>20}" for setup in others))
    for case in cases:
        base, *medians = (statistics.median(times[backend, clock, case, setup]) for setup in ["untraced", *others])
        cells = "".join(f"{f'{median - base:+.1f} ({median / base:.2f}x)':>20}" for median in medians)
        met = "met" if medians[0] - base <= TARGET_US else "MISSED"
        print(f"  {case:36}{base:9.1f}{cells}   target {TARGET_US} µs {met}")


def main():
    times = defaultdict(list)
    cases, *_ = [launch(times) for _ in range(LAUNCHES)]
    for backend in BACKENDS:
        for clock in CLOCKS:
            print_table(times, cases, backend, clock)


if __name__ == "__main__":
    main()
