"""Folds one spool twice, with workers and without, and compares all that the two traces hold."""

import json
import os
import shlex
from pathlib import Path

from support import jobs

# These hold the checker's own notes, which depend on how the calls came to it.
CHECKERS_TABLES = {"checker", "pages"}
# Which rows hold the calls depends on when the folds came. The views show what is in them.
PACKED_TABLES = {"chunks", "events", "variants", "contexts", "message_chunks", "uses", "fingerprints", "parts"}
BOOKKEEPING_COLUMNS = {("run", "revision"), ("processes", "revision"), ("communicators", "revision")}
BOOKKEEPING_COLUMNS |= {("chunks", "id"), ("variants", "id")}


def spool_of(trace):
    return Path(f"{trace}.spool")


def unfolded(trace, command, flags=()):
    """The words that record a job into a spool which nobody folds."""
    elsewhere = ["env", f"LOCKSTEP_TRACE={trace}"]
    return [jobs.LOCKSTEP, "run", "-o", trace.with_name("empty.db"), "--force", *flags, "--", *elsewhere, *command]


def generate(trace, ranks, calls, *options):
    jobs.output_of(jobs.BUILD / "tests/bin/generate_spool", trace, ranks, calls, *options)


def twin_of(trace, spools=None):
    """Another trace's name for the same spool files, which goes on seeing what is written to them."""
    twin = trace.with_name("serial.db")
    spool_of(twin).mkdir()
    for spool in spools or [spool_of(trace)]:
        for file in spool.glob("*.calls"):
            os.link(file, spool_of(twin) / file.name)
    return twin


def launcher(words):
    return ["--launcher", shlex.join(map(str, words))]


def fold(mpi, trace, workers, *flags):
    """What `--json` says of a fold that must succeed."""
    return json.loads(jobs.output_of(jobs.LOCKSTEP, "fold", trace, "--json", *launcher(mpi.command(workers)), *flags))


def rows_of(trace, name):
    columns = [row[1] for row in jobs.query(trace, f"PRAGMA table_info({name})")]
    wanted = ", ".join(f'"{column}"' for column in columns if (name, column) not in BOOKKEEPING_COLUMNS)
    return sorted(jobs.query(trace, f"SELECT {wanted} FROM {name}"), key=repr)


def printed(trace, *command):
    result = jobs.lockstep(command[0], trace.name, *command[1:], cwd=trace.parent)
    return result.returncode, result.stdout.replace(trace.name, "TRACE")


def assert_same(trace, twin, *, in_one_go=True):
    """Folds the twin serially. `in_one_go` says that one fold made the trace, so that its very rows are the same."""
    jobs.output_of(jobs.LOCKSTEP, "fold", twin, "--ended")
    assert not spool_of(trace).exists()
    assert sorted(trace.parent.glob(f"{trace.name}*")) == [trace]
    kinds = "'table'" if in_one_go else "'table', 'view'"
    names = {name for (name,) in jobs.query(twin, f"SELECT name FROM sqlite_schema WHERE type IN ({kinds})")}
    for name in sorted(names - CHECKERS_TABLES - (set() if in_one_go else PACKED_TABLES)):
        assert rows_of(trace, name) == rows_of(twin, name), name
    for command in [("check", "--json"), ("stats", "--json")]:
        assert printed(trace, *command) == printed(twin, *command)
