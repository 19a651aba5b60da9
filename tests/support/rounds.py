"""Builds rounds.c, knows what it should give, and watches the processes of a running job."""

from pathlib import Path

from support import jobs

SOURCE = Path(__file__).with_name("rounds.c")
INCLUDE = f"-I{jobs.ROOT}/tracer/interface/include"
SPECIAL_ROUND = 7
ALLREDUCE = jobs.line_of(SOURCE, "MPI_Allreduce(")
RECV = jobs.line_of(SOURCE, "MPI_Recv(")


def program(mpi):
    return mpi.compile(SOURCE, INCLUDE)


def output(ranks, rounds=20):
    return f"total {sum(sum(range(ranks)) + ranks * (number % 1000) for number in range(rounds))}\n"


def recorded(trace):
    """The number of Allreduce calls in a trace, by rank."""
    return dict(jobs.query(trace, "SELECT rank, count(*) FROM calls WHERE op = 'allreduce' GROUP BY rank"))


def verdicts(trace):
    return [(finding["kind"], finding["suspects"], finding["seq"]) for finding in jobs.alarms(trace)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
