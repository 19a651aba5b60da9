"""Real programs give the same results under Lockstep, raise no alarm, and have each of their calls recorded once."""

import functools
import shutil
import tempfile
from pathlib import Path

import pytest
from applications.applications import APPLICATIONS, HEAVY
from support import jobs

RANKS = 4
MODES = {
    "plain": [],
    "stacks": ["--stacks"],
    "hash": ["--payload", "hash"],
    "full": ["--payload", "full"],
    "guard": ["--guard"],
    "repair": ["--repair"],
    "messages": ["--messages", "--payload", "hash"],
}
BUILDS = [
    (name, mpi) for name, application in APPLICATIONS.items() for mpi in jobs.MPIS if mpi.name in application.mpis
]
COUNTED = ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', jobs.BUILD / "tests/lib/libcount_calls.so"]


def run_application(name, mpi, folder, before=(), around_rank=()):
    application = APPLICATIONS[name]
    command = application.command(mpi, folder)
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    given = folder / "input"
    job = jobs.run(
        [*before, *mpi.command(RANKS, *around_rank, *command)],
        cwd=folder,
        stdin_text=given.read_text() if given.exists() else None,
    )
    assert job.returncode == 0, job.stdout + job.stderr
    return application.result(job.stdout, folder)


@functools.cache
def untraced_result(name, mpi):
    with tempfile.TemporaryDirectory() as folder:
        return run_application(name, mpi, Path(folder))


def cases():
    for name, mpi in BUILDS:
        for mode in ("plain", "hash", "guard", "messages") if name in HEAVY else MODES:
            slow = name in HEAVY or (mode != "plain" and name == "hpcc")
            yield pytest.param(name, mpi, mode, id=f"{name}-{mpi.name}-{mode}", marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize(("name", "mpi", "mode"), list(cases()))
def test_application_is_unchanged_and_clean(name, mpi, mode, tmp_path, trace):
    result = run_application(name, mpi, tmp_path, [jobs.LOCKSTEP, "run", "-o", trace, *MODES[mode], "--"], COUNTED)

    # MUMPS adds up its terms in the order in which their messages arrive.
    assert result == pytest.approx(untraced_result(name, mpi), rel=1e-12 if name == "mumps" else 0, abs=0)
    assert jobs.alarms(trace) == []

    if mode == "messages":
        sent, received = jobs.query(
            trace, "SELECT sum(bytes) FROM messages WHERE state != 'cancelled' GROUP BY direction"
        ) or [(0,), (0,)]
        assert sent == received

    rows = [line.split() for line in (tmp_path / "counts.txt").read_text().splitlines()]
    counted = {(int(rank), op): int(count) for rank, op, count in rows if count != "0"}
    recorded = jobs.query(trace, "SELECT rank, op, count(*) FROM calls WHERE parent IS NULL GROUP BY rank, op")
    # The counter knows only the common collectives.
    known = {op for _, op, _ in rows} | {"finalize"}
    assert {(rank, op): count for rank, op, count in recorded if op in known or name not in HEAVY} == {
        **counted,
        **{(rank, "finalize"): 1 for rank in range(RANKS)},
    }
