"""Runs the programs of this suite."""

from pathlib import Path

from support.jobs import PRELOAD, ROOT, alarms, line_of, query, run

PROGRAMS = Path(__file__).parent / "programs"
INCLUDE = ROOT / "tracer/interface/include"


def build(mpi, name):
    return mpi.compile(PROGRAMS / f"{name}.c", f"-I{INCLUDE}", "-pthread", "-ldl")


def at(name, text):
    return line_of(PROGRAMS / f"{name}.c", text)


def preloaded(command, *, cwd, **variables):
    """Runs a command under plain LD_PRELOAD."""
    return run(command, cwd=cwd, env={"LD_PRELOAD": PRELOAD, **variables})


def column(trace, sql, *parameters):
    return [row[0] for row in query(trace, sql, *parameters)]


def labelled(trace, label, columns, rank=0):
    """The one call of a rank that has this label."""
    (row,) = query(trace, f"SELECT {columns} FROM calls WHERE label = ? AND rank = ?", label, rank)
    return row if len(row) > 1 else row[0]


def endings(trace):
    return query(trace, "SELECT ending, code FROM processes ORDER BY rank")


def record(mpi, trace, ranks, name, *arguments, flags=(), succeeds=True, **options):
    """Runs one of the programs under `lockstep run`. `succeeds` says whether the job and the checks should pass."""
    result = mpi.record(trace, ranks, build(mpi, name), *arguments, flags=flags, **options)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def verdicts(trace):
    return [(finding["kind"], finding["suspects"]) for finding in alarms(trace)]
