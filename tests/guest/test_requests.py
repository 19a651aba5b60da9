"""What the tracer keeps and does for each request stays small."""

from capture.scenarios import verdicts
from guest.habits import habit
from support.jobs import alarms, lockstep


def test_sends_that_nobody_waits_for_take_no_memory(mpi, trace):
    result = lockstep("run", "-o", trace, "--", *habit(mpi, "unwaited_sends"))
    assert (result.returncode, result.stdout) == (0, "0\n"), result.stderr
    assert alarms(trace) == []


def test_a_wait_for_any_of_many_shows_whom_it_waits_for(mpi, trace):
    result = lockstep(
        "run", "-o", trace, "--hang-after", 2, "--on-hang", "kill", "--", *habit(mpi, "wait_for_any", ranks=2)
    )
    assert verdicts(trace) == [("deadlock", [0, 1])]
    report = lockstep("check", trace).stdout
    assert result.returncode != 0
    for text in ["in Waitany", "in Waitsome", "from rank 0 with tag 41", "from rank 1 with tag 41"]:
        assert text in report
