import functools
from pathlib import Path

import pytest
from support.jobs import MPIS, ROOT


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The trace of two_runs.c with one change, recorded once."""

    @functools.cache
    def record(change="none", mpi=MPIS[0], flags=("--payload", "hash")):
        trace = tmp_path_factory.mktemp("run") / f"{change}.db"
        program = mpi.compile(Path(__file__).with_name("two_runs.c"), f"-I{ROOT}/tracer/interface/include")
        result = mpi.record(trace, 3, program, change, flags=flags)
        assert trace.exists(), result.stderr
        return trace

    return record
