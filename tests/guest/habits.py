"""Builds and runs the programs of this suite."""

import re
from pathlib import Path

from capture.scenarios import INCLUDE
from capture.scenarios import PROGRAMS as SCENARIO_HEADER
from support.jobs import PRELOAD, output_of

PROGRAMS = Path(__file__).parent / "programs"


def build(mpi, name):
    return mpi.compile(PROGRAMS / f"{name}.c", f"-I{INCLUDE}", f"-I{SCENARIO_HEADER}", "-pthread", "-ldl")


def habit(mpi, *arguments, ranks=1):
    return mpi.command(ranks, build(mpi, "habits"), *arguments)


def preload(trace, **variables):
    return {"LD_PRELOAD": PRELOAD, "LOCKSTEP_TRACE": trace, **variables}


def warnings_in(text):
    return re.findall(r"^lockstep: (?!recording to)(.*)", text, re.MULTILINE)


def hook_names():
    """Every function of MPI and NCCL that the preload defines."""
    return re.findall(r" T ((?:P?MPI|mpi|nccl)\w+)", output_of("nm", "-D", "--defined-only", PRELOAD))
