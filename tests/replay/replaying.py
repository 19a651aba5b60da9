"""What the tests of `lockstep replay` share."""

import json
import sys
from pathlib import Path

from python_hooks.pythons import environment_for
from support.jobs import BUILD, MPIS, ROOT, alarms, lockstep, run

HERE = Path(__file__).parent
CASES = ROOT / "tests/cases"
# Jobs that hang are ended as soon as Lockstep has named the fault.
END_HANGS = ("--hang-after", "2", "--on-hang", "kill")


def replay(trace, *flags, **options):
    """The parsed output of `lockstep replay --json`, whose exit status must go with its outcome."""
    result = lockstep("replay", trace, "--json", *flags, **options)
    assert result.returncode in (0, 1), result.stderr
    parsed = json.loads(result.stdout)
    assert result.returncode == (parsed["outcome"] != "clean")
    return parsed


def patience_for(possible):
    """Ends an expected hang early. Where none is expected, a short timeout would mistake a loaded machine for one."""
    return ["--timeout", 2] if "hang" in possible else []


def refusal(*arguments, **options):
    """The message with which `lockstep replay` gives up."""
    result = lockstep("replay", *arguments, **options)
    assert (result.returncode, result.stdout) == (2, ""), result.stdout + result.stderr
    return result.stderr


def outcomes(result):
    return {rank["rank"]: rank["outcome"] for rank in result["ranks"]}


def first_call(result, rank):
    return next(entry for entry in result["ranks"] if entry["rank"] == rank)["calls"][0]


def total(result, counter):
    return sum(rank[counter] for rank in result["ranks"])


def says(sentences, text):
    return any(text in sentence for sentence in sentences)


def record(mpi, trace, source, *arguments, ranks=4, flags=()):
    result = mpi.record(trace, ranks, mpi.compile(source), *arguments, flags=(*END_HANGS, *flags))
    assert result.returncode != 125, result.stderr
    return trace


def synthetic(name, trace):
    assert run([BUILD / "tests/bin/synthetic_traces", name, trace]).returncode == 0
    return trace


def emit(trace, name, *flags):
    source = Path(trace).with_name(name)
    result = lockstep("replay", trace, "--emit", source, *flags)
    assert result.returncode == 0, result.stderr
    return source


def run_reproducer(mpi, source, ranks):
    """Runs it under `lockstep run`, and returns the job's result and its trace."""
    trace = source.with_name(f"{source.name}-{mpi.name}.db")
    if source.suffix == ".py":
        return mpi.record(trace, ranks, sys.executable, source, flags=END_HANGS, env=environment_for(mpi)), trace
    program = mpi.compile(source, "-std=c99", "-Wall", "-Wextra", "-Werror", "-Wno-stringop-overread")
    return mpi.record(trace, ranks, program, flags=END_HANGS), trace


def first_finding(trace):
    finding = alarms(trace)[0]
    return finding["kind"], finding["suspects"]


def other_than(mpi):
    """The other MPI, if two are installed."""
    return next((other for other in MPIS if other != mpi), mpi)
