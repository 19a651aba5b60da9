"""SIGKILL at a random moment loses no call and doubles none. LOCKSTEP_FAULT_TRIALS sets the number of seeds."""

import contextlib
import os
import random
import select
import signal
import struct
import time
from collections import namedtuple

import pytest
from faults.trials import SEEDS, mpi_of
from support import jobs, rounds
from support.waiting import wait_until

Ledger = namedtuple("Ledger", "pid begun returned")


def ledgers(folder):
    """What each rank says of itself."""
    contents = [path.read_bytes() for path in sorted(folder.glob("ledger.*"))]
    return [Ledger(*struct.unpack("3q", content)) for content in contents if content]


def handles_of(pids):
    """Unlike a pid, a handle never comes to mean another process."""
    handles = {}
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            handles[pid] = os.pidfd_open(pid)
    return handles


def kill_all(handles):
    for handle in handles:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
    for handle in handles:
        assert select.select([handle], [], [], 60)[0]
        os.close(handle)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["rank", "launcher", "lockstep"])
def test_every_entered_call_is_in_the_trace_once(victim, seed, trace, tmp_path):
    dice = random.Random(f"{victim} {seed}")
    mpi, ranks = mpi_of(seed), dice.randint(2, 3)
    job = mpi.command(ranks, rounds.program(mpi), "rounds=1000000000", f"ledger={tmp_path}/ledger")
    # Killed launchers and ranks leave their session files and shared memory behind.
    litter = {"TMPDIR": tmp_path, "OMPI_MCA_btl_vader_backing_directory": tmp_path}
    run = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *job], env=litter)
    handles = {}
    try:
        wait_until(lambda: sum(ledger.begun > 0 for ledger in ledgers(tmp_path)) == ranks)
        keeper, launcher, *_ = family = jobs.descendants(run.pid)
        handles = handles_of([run.pid, *family])
        target = {"rank": dice.choice(ledgers(tmp_path)).pid, "launcher": launcher, "lockstep": run.pid}[victim]
        time.sleep(0.4 * dice.random() ** 3)
        signal.pidfd_send_signal(handles[target], signal.SIGKILL)
        wait_until(lambda: run.poll() is not None)
        if victim == "lockstep":
            stood = ledgers(tmp_path)[0].returned
            wait_until(lambda: ledgers(tmp_path)[0].returned > stood)
        else:
            assert not any(rounds.is_alive(pid) for pid in family if pid != keeper)
    finally:
        jobs.kill(run)
        kill_all(handles.values())
    assert jobs.finish(run).returncode != 0

    assert jobs.alarms(trace) == []
    calls = jobs.query(
        trace,
        "SELECT count(*), count(DISTINCT seq), max(seq) + 1, count(exit_ns) FROM calls GROUP BY rank ORDER BY rank",
    )
    # No rank returns from an Allreduce before every rank has entered it.
    entered_by_all = max(ledger.returned for ledger in ledgers(tmp_path))
    assert len(calls) == ranks
    for ledger, (count, distinct, span, exits) in zip(ledgers(tmp_path), calls):
        assert count == distinct == span
        assert entered_by_all <= count <= ledger.begun
        assert ledger.returned <= exits
