"""A fix is offered only where the finding determines it, and the library is blamed only for valid calls."""

import json
import shlex

import pytest
from python_hooks import pythons
from replay.replaying import HERE, emit, first_finding, other_than, record, refusal, replay, run_reproducer, says
from support.jobs import LOCKSTEP, MPIS, alarms, finish, lockstep, query, start
from support.waiting import wait_until

SOURCE = HERE / "unclear.c"
MPI = MPIS[0]
TIE = "nothing shows which of them are right"
ABSENCE = "which ranks were meant to make the call"
SLIP = "skipped, added or swapped"
MESSAGES = "what these sends and receives were meant to be"
# By story and number of ranks: the finding, the rank to debug, and why there is no fix.
UNCLEAR = {
    ("crashes", 4): ("rank_failed", 1, "the program's own code"),
    ("exits", 4): ("missing_rank", 1, "never got as far"),
    ("wrong_tag", 4): ("message_mismatch", 0, MESSAGES),
    ("never_sent", 4): ("deadlock", 0, MESSAGES),
    ("stray_elsewhere", 4): ("deadlock", 1, SLIP),
    ("stray_barrier", 4): ("op_mismatch", 1, SLIP),
    ("half_call", 2): ("extra_call", 0, ABSENCE),
    ("half_call", 4): ("extra_call", 0, ABSENCE),
    ("half_operation", 2): ("reduce_op_mismatch", 0, TIE),
    ("half_operation", 4): ("reduce_op_mismatch", 0, TIE),
    ("three_operations", 4): ("reduce_op_mismatch", 0, TIE),
    ("own_root", 3): ("root_mismatch", 0, TIE),
    ("half_gather", 2): ("count_mismatch", 0, TIE),
    ("half_gather", 4): ("count_mismatch", 0, TIE),
    ("short_of_one_root", 4): ("count_mismatch", 0, TIE),
}
QUICK = {("crashes", 4), ("wrong_tag", 4), ("stray_elsewhere", 4), ("half_call", 2), ("half_operation", 4)}


def assert_points_to_debug(message, trace, rank):
    assert "The fix lies in the program" in message
    assert shlex.split(message[message.index("lockstep debug") :])[:5] == [
        *("lockstep", "debug", str(trace), "--rank", str(rank))
    ]
    assert "majority" not in message


@pytest.mark.parametrize(
    ("story", "ranks"), [pytest.param(*key, marks=() if key in QUICK else pytest.mark.slow) for key in UNCLEAR]
)
def test_no_choice_of_calls_gets_a_fix_that_the_finding_leaves_open(story, ranks, tmp_path):
    kind, rank, reason = UNCLEAR[story, ranks]
    trace = record(MPI, tmp_path / "my job's.db", SOURCE, story, ranks=ranks)
    assert first_finding(trace)[0] == kind
    for flags in (["--all"], *[["--finding", finding["id"]] for finding in alarms(trace)]):
        message = refusal(trace, "--fixed", *flags)
        assert_points_to_debug(message, trace, rank)
        assert reason in message
    assert "The fix lies in the program" in refusal(trace, "--fixed", "--comm", "MPI_COMM_WORLD")
    assert "The fix lies in the program" in refusal(trace, "--fixed", "--emit", tmp_path / "fixed.c")
    assert not (tmp_path / "fixed.c").exists()


def test_a_tie_replays_without_a_word_of_a_majority(trace):
    record(MPI, trace, SOURCE, "half_operation", ranks=2)
    result = replay(trace)
    assert (result["outcome"], result["cause"]) == ("wrong_result", "program")
    assert says(result["notes"], "expected values are those of one side")
    assert "majority" not in json.dumps(result) + lockstep("check", trace).stdout


def test_a_stalled_job_is_neither_fixed_nor_called_fine(trace):
    def has_stalled():
        return '"stalled_rank"' in lockstep("check", trace, "--json").stdout

    job = start([LOCKSTEP, "run", "-o", trace, "--", *MPI.command(2, MPI.compile(SOURCE), "stalls")])
    try:
        wait_until(has_stalled)
    finally:
        job.terminate()
        finish(job)
    for flags in ([], ["--all"], ["--seq", 1]):
        assert_points_to_debug(refusal(trace, "--fixed", *flags), trace, 1)
    assert "the finding (stalled rank) does not show" in replay(trace, "--all")["verdict"]


def test_a_crash_in_a_valid_call_is_not_fixed_unless_it_shows_again(trace):
    record(MPI, trace, SOURCE, "no_room", ranks=2)
    assert first_finding(trace) == ("died_in_call", [1])
    message = refusal(trace, "--fixed")
    assert_points_to_debug(message, trace, 1)
    assert "no replay has shown the library at fault" in message


CLEAR = {
    "stray_at_the_end": "Dropped the stray Barrier #1 on MPI_COMM_WORLD of rank 1.",
    "short_of_all": "Gave rank 0 arguments that match the others' in Alltoallv #1",
    "narrow_root": "Gave rank 0 the majority's arguments in Gather #1",
    "crossed_broadcasts": "All ranks make their calls in one order.",
}


@pytest.mark.parametrize("story", [pytest.param(story, marks=pytest.mark.slow) for story in CLEAR])
def test_a_look_alike_that_is_determined_gets_its_fix_and_no_other(story, trace):
    record(MPI, trace, SOURCE, story, ranks=3 if story == "narrow_root" else 4)
    result = replay(trace, "--all", "--fixed", "--timeout", 5)
    assert result["outcome"] == "clean"
    (change,) = result["changes"]
    assert change.startswith(CLEAR[story])


@pytest.mark.slow
def test_a_rank_that_raised_gets_no_call_added(trace):
    script = trace.with_name("raises.py")
    script.write_text(
        "from mpi4py import MPI\nMPI.COMM_WORLD.Barrier()\n1 / (MPI.COMM_WORLD.rank - 1)\nMPI.COMM_WORLD.Barrier()\n"
    )
    pythons.record_mpi(MPI, trace, 3, script, flags=("--hang-after", "2", "--on-hang", "kill"))
    assert first_finding(trace) == ("rank_failed", [1])
    assert_points_to_debug(refusal(trace, "--all", "--fixed"), trace, 1)


def test_a_tie_in_a_log_gets_no_fix(tmp_path):
    log = tmp_path / "job.log"
    log.write_text(
        "".join(
            f"[I ProcessGroupWrapper.cpp:587] [Rank {rank}] Rank {rank} is running collective: CollectiveFingerPrint("
            f"SequenceNumber=3, OpType=ALLREDUCE, TensorShape=[8], TensorDtypes={dtype}, TensorDeviceTypes=cuda)\n"
            for rank, dtype in enumerate(["Float", "Double"])
        )
    )
    message = refusal(log, "--fixed")
    assert TIE in message and "cannot rerun a log" in message


@pytest.fixture(scope="module")
def between_groups(mpi, tmp_path_factory):
    trace = record(mpi, tmp_path_factory.mktemp("groups") / "job.db", HERE / "between_groups.c")
    assert alarms(trace) == []
    return trace


def reductions(trace):
    return query(
        trace, "select rank, ranks from calls join comms using (comm_id) where op = 'allreduce' order by 1, enter_ns"
    )


def test_constructors_between_two_groups_give_the_recorded_communicators(mpi, between_groups, trace):
    assert replay(between_groups, "--all", "--mpi", other_than(mpi).name, "-o", trace)["outcome"] == "clean"
    assert len(reductions(trace)) == 23
    assert reductions(trace) == reductions(between_groups)


@pytest.mark.parametrize("name", ["all.c", pytest.param("all.py", marks=pytest.mark.slow)])
def test_so_does_their_reproducer(mpi, between_groups, name):
    job, trace = run_reproducer(mpi, emit(between_groups, name, "--all"), 4)
    assert job.returncode == 0, job.stderr
    assert reductions(trace) == reductions(between_groups)


def test_a_fault_of_the_replays_own_is_not_blamed_on_the_library(mpi, between_groups, trace):
    """Open MPI hangs in the constructor, and MPICH returns a null communicator."""
    wrong_group = mpi.compile(HERE / "wrong_group.c", "-shared", "-fPIC")
    flags = ["-o", trace, "--timeout", 5] if mpi.abi == "openmpi" else []
    result = replay(between_groups, "--all", *flags, env={"LD_PRELOAD": wrong_group})
    assert result["outcome"] != "clean"
    assert result["cause"] == "replay"
    assert result["verdict"].startswith("The replay itself went wrong")
