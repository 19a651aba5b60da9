"""Runs this suite's programs, and reads the view of stacks."""

import contextlib
import sqlite3
from pathlib import Path

from capture.scenarios import INCLUDE
from capture.scenarios import PROGRAMS as SCENARIO_HEADER
from support import jobs
from support.waiting import wait_until

PROGRAMS = Path(__file__).parent / "programs"


def build(mpi, name, *flags):
    return mpi.compile(PROGRAMS / name, f"-I{INCLUDE}", f"-I{SCENARIO_HEADER}", "-pthread", "-w", *flags)


def site(name, comment):
    """The line that ends in this comment."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith((f"  # {comment}", f"  // {comment}"))]
    return f"{name}:{number}"


def rows_of(trace, query):
    """As dictionaries, once the spool has been folded."""
    if jobs.lockstep("fold", trace).returncode != 0 or not trace.exists():
        return []
    with contextlib.closing(sqlite3.connect(trace, timeout=jobs.PATIENCE_S)) as database:
        database.row_factory = sqlite3.Row
        if database.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0] == 0:
            return []
        return [dict(row) for row in database.execute(query)]


def stacks(trace, where):
    return rows_of(trace, f"SELECT * FROM stacks WHERE {where}")


def wait_for_a_call(trace):
    wait_until(lambda: rows_of(trace, "SELECT id FROM calls LIMIT 1"))


def wait_for_stack(trace, where):
    return wait_until(lambda: stacks(trace, where), lambda: f"{where} in {stacks(trace, 1)}")[0]


def only(rows, *columns):
    (row,) = rows
    return tuple(row[name] for name in columns)


def failure(trace, *columns):
    return only(stacks(trace, "failure NOT NULL"), *columns)


@contextlib.contextmanager
def running(trace, command, env=None):
    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *command], env=env)
    try:
        yield job
    finally:
        jobs.kill(job)
