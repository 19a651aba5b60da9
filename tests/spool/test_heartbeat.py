from pathlib import Path

from support.jobs import query


def test_the_heartbeat_does_not_outlive_the_programs_own_threads(mpi, trace):
    result = mpi.record(trace, 1, mpi.compile(Path(__file__).with_name("last_thread.c")))
    assert result.returncode == 0, result.stderr
    assert query(trace, "SELECT ending, code FROM processes") == [("exited", 0)]
