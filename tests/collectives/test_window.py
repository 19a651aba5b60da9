"""Large reductions among the ranks of one host, which go through shared memory."""

import json
import sys

import pytest
from support import jobs
from support.cluster import Cluster, Host
from support.jobs import MPIS, alarms, line_of, lockstep, query
from support.waiting import wait_until

CASES = [
    "adds_in_the_order_of_the_ranks",
    "it_comes_after_4_mib_and_changes_no_bit",
    "small_calls_and_pipelined_ones_make_none",
    "ranks_that_disagree_unchecked_stay_out_of_it",
    "without_room_on_one_rank_the_bits_are_the_same",
    "many_groups_take_bounded_memory",
    "each_rank_frees_it_alone",
    "threads_have_a_group_each",
]
# Rank 1 passes in a NaN at the second call.
TWO_CALLS = """if True:
    import numpy
    from lockstep import collectives as lc
    x = numpy.ones((4, 2**17)).T
    assert (lc.all_reduce(x) == 2).all()
    x[-1, 2] = numpy.nan if lc.world().rank == 1 else 1
    lc.all_reduce(x)
"""


def window_program(programs, *cases):
    return sys.executable, "-m", "mpi4py", programs.folder / "window.py", *cases


@pytest.mark.parametrize("ranks", [3, pytest.param(2, marks=pytest.mark.slow), pytest.param(5, marks=pytest.mark.slow)])
def test_results_and_the_life_of_a_window(programs, mpi, ranks):
    assert programs.output_of(mpi.command(ranks, *window_program(programs, *CASES)), mpi=mpi).split() == CASES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "container"),
    [
        ("only_a_group_on_one_host_has_one", []),
        ("ranks_in_containers_of_their_own_have_none", ["unshare", "--pid", "--fork", "--mount-proc"]),
    ],
    ids=["plain", "containers"],
)
def test_across_hosts(programs, tmp_path, case, container):
    mpi = MPIS[0]
    with Host("head") as head, Host("node1") as first, Host("node2") as second:
        cluster = Cluster(tmp_path, head, first, second)
        # A window needs no room there.
        second.configure(["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=4k", "none", "/dev/shm"])
        variables = [f"{name}={value}" for name, value in programs.environment(mpi).items()]
        job = cluster.run(cluster.mpirun(mpi, *container, "env", *variables, *window_program(programs, case)))
    assert job.returncode == 0 and job.stdout.split() == [case], job.stdout + job.stderr


def test_a_waiting_rank_moves_the_programs_messages_on(programs, mpi, tmp_path):
    output = programs.output_of(mpi.command(3, programs.native("halfway", mpi), "waits", tmp_path / "released"))
    assert output.count("right on rank") == 2


def test_a_rank_that_dies_halfway_is_an_error_on_the_other(programs, mpi, tmp_path):
    said = tmp_path / "said"
    said.touch()
    # The shell outlives its rank, so that the launcher does not end the job first.
    rank = ["sh", "-c", '"$@"; sleep 1000', "sh", programs.native("halfway", mpi), "dies", said]
    with jobs.start(mpi.command(2, *rank)) as job:
        try:
            assert wait_until(said.read_text) == "transport: world rank 1 ended or failed during the call\n"
        finally:
            jobs.kill(job)


def test_a_hang_halfway_is_diagnosed(programs, mpi, trace, tmp_path, background):
    program = programs.native("halfway", mpi), "stops", tmp_path / "never"
    job = background("-o", trace, "--hang-after", "1", "--", *mpi.command(2, *program))
    job.wait_to_say("stuck call: Allreduce (corrected) #0")
    assert line_of(programs.folder / "halfway.c", "// the call") in job.said()


def test_a_trace_shows_the_calls_and_nothing_of_the_window(mpi, trace):
    job = mpi.record(trace, 2, sys.executable, "-c", TWO_CALLS, flags=["--guard"])
    assert job.returncode == 0 and jobs.check(trace)["findings"] == [], job.stderr
    calls = query(trace, "SELECT op, shape, dtype FROM calls WHERE rank = 1 AND parent IS NULL ORDER BY enter_ns")
    assert calls[:-1] == [("allreduce", "[131072, 4]", "float64")] * 2
    assert query(trace, "SELECT count(*) FROM calls WHERE parent IS NOT NULL AND bytes > 1000") == [(0,)]


@pytest.mark.parametrize("payload", ["hash", "full"])
def test_a_nan_is_found_and_the_call_is_replayed_with_its_data(trace, payload):
    assert MPIS[0].record(trace, 2, sys.executable, "-c", TWO_CALLS, flags=["--payload", payload]).stdout == ""
    assert [(finding["kind"], finding["suspects"]) for finding in alarms(trace)] == [("non_finite", [1])]
    replayed = lockstep("replay", trace, "--all", "--json")
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    result = json.loads(replayed.stdout)
    assert [rank["calls_done"] for rank in result["ranks"]] == [2, 2]
    assert ("The inputs are the recorded data." in result["notes"]) == (payload == "full")
