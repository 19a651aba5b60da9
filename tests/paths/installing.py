"""Builds a library where a package manager would put it, and reads paths."""

import shutil
from pathlib import Path

from support.jobs import query

PROGRAMS = Path(__file__).parent / "programs"
LIBRARY = PROGRAMS / "library.c"


def install_library(mpi, prefix, mark):
    (prefix / mark).mkdir(parents=True)
    (prefix / "lib").mkdir()
    return Path(
        shutil.copy(mpi.compile(LIBRARY, "-shared", "-fPIC", "-Wl,-soname,libnorms.so"), prefix / "lib/libnorms.so")
    )


def paths(trace, where="op = 'allreduce'"):
    return [path for (path,) in query(trace, f"SELECT path FROM calls WHERE rank = 0 AND {where} ORDER BY id")]
