"""Sends and receives are replayed among the calls, and their faults show again."""

import re
import sys

import pytest
from nccl import gpus
from python_hooks.pythons import environment_for
from random_programs import messages
from replay.replaying import (
    CASES,
    HERE,
    emit,
    first_call,
    first_finding,
    other_than,
    outcomes,
    patience_for,
    record,
    refusal,
    replay,
    run_reproducer,
    says,
    total,
)
from support.jobs import FULL, MPIS, alarms, lockstep, query

SOURCE = HERE / "messages.c"
ENDS = """
    select rank, direction, peer, comm_peer, tag, count, bytes from messages
    where state != 'cancelled' order by id"""
FUNCTIONS = "select op from messages where rank = 0 and tag <= 3 order by id"


def story(mpi, trace, name, *flags, ranks=2):
    return record(mpi, trace, SOURCE, name, ranks=ranks, flags=flags)


def left_out(result, reason):
    found = re.search(rf"(\d+) {reason}", " ".join(result["notes"]))
    return int(found[1]) if found else 0


@pytest.fixture(scope="module")
def correct(mpi, tmp_path_factory):
    trace = story(mpi, tmp_path_factory.mktemp("messages") / "job.db", "correct", "--messages", "--payload", "full")
    assert alarms(trace) == []
    return trace


def test_the_same_messages_bring_the_recorded_data_under_the_other_mpi(mpi, correct, trace):
    result = replay(correct, "--all", "--mpi", other_than(mpi).name, "-o", trace)
    assert result["outcome"] == "clean"
    assert [(rank["calls_done"], rank["messages_done"]) for rank in result["ranks"]] == [(4, 14)] * 2
    assert (total(result, "calls_like_recorded"), total(result, "calls_unlike_recorded")) == (14, 0)
    assert says(result["notes"], "inputs are the recorded data")
    assert says(result["notes"], "left out: 2 cancelled.")
    assert not says(result["notes"], "put off")
    assert query(trace, ENDS) == query(correct, ENDS)
    assert query(trace, FUNCTIONS) == query(correct, FUNCTIONS)
    assert query(trace, "select count(*) from messages where any_source or any_tag") == [(0,)]


def test_a_range_has_the_messages_with_both_ends_among_its_calls(correct):
    # The receives after the first Barrier are for sends that came before it.
    result = replay(correct, "--seq", "0-1")
    assert (result["outcome"], total(result, "messages_done")) == ("clean", 0)
    assert left_out(result, "with a partner outside the selection") == 2
    result = replay(correct, "--seq", "1-2")
    assert (result["outcome"], total(result, "messages_done")) == ("clean", 18)


@pytest.mark.parametrize("name", ["all.c", "all.py"])
def test_a_reproducer_sends_the_same_messages(mpi, correct, name):
    job, trace = run_reproducer(mpi, emit(correct, name, "--all"), 2)
    assert job.returncode == 0, job.stderr
    assert query(trace, ENDS) == query(correct, ENDS)
    assert query(trace, FUNCTIONS) == query(correct, FUNCTIONS)
    assert re.search(r"rank 1: recv\d+ = \[?2,? 3,? 4,? 5,? 0", job.stdout)


def test_tails_that_begin_at_different_points_replay_to_the_end(mpi, trace):
    result = replay(story(mpi, trace, "long_run"), "--all")
    assert result["outcome"] == "clean"
    # Rank 0's tail holds 64 rounds, and rank 1's twice as many.
    assert [rank["messages_done"] for rank in result["ranks"]] == [256, 128]
    assert left_out(result, "without a certain partner") == 128
    assert says(result["notes"], f"{1200 - 512} earlier ones")


def test_a_wait_that_the_program_did_not_need_is_put_off(mpi, trace):
    result = replay(story(mpi, trace, "released"), "--all")
    assert (result["outcome"], total(result, "messages_done")) == ("clean", 4)
    assert says(result["notes"], "put off")


@pytest.mark.slow
def test_objects_threads_and_new_communicators(mpi, trace):
    job = mpi.record(trace, 2, sys.executable, HERE / "python_messages.py", env=environment_for(mpi))
    assert job.returncode == 0, job.stderr
    result = replay(trace, "--all", "--mpi", other_than(mpi).name)
    assert (result["outcome"], total(result, "messages_done")) == ("clean", 18)
    assert left_out(result, "inside another call") > 0


# The story, its finding, and what the two ranks come to.
FAULTS = {
    "too_long": ("message_mismatch", ["clean", "error"]),
    "wrong_tag": ("message_mismatch", ["clean", "hang"]),
    "other_type": ("message_mismatch", ["clean", "wrong_result"]),
    "no_such_peer": ("invalid_argument", ["clean", "error"]),
    "both_receive": ("deadlock", ["hang", "hang"]),
    "both_probe": ("deadlock", ["hang", "hang"]),
    "both_send": ("possible_deadlock", ["hang", "hang"]),
    "across_broadcast": ("possible_deadlock", ["hang", "hang"]),
}
FIXES = {"too_long": "int32[2]", "wrong_tag": "tag 1"}
QUICK = {"too_long", "both_send"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FAULTS]
)
def test_a_faulty_message_shows_again(mpi, name, trace):
    kind, expected = FAULTS[name]
    story(mpi, trace, name)
    assert first_finding(trace)[0] == kind
    if kind != "possible_deadlock" and name != "both_probe":
        assert f"next: lockstep replay {trace} --finding 1" in lockstep("check", trace).stdout
    result = replay(trace, "--finding", 1, *patience_for(expected))
    assert (list(outcomes(result).values()), result["cause"]) == (expected, "program")
    assert f"({kind.replace('_', ' ')})" in result["verdict"]
    if name in FIXES:
        fixed = replay(trace, "--all", "--fixed", *patience_for(expected))
        assert "(message mismatch)" in fixed["before"]["verdict"]
        assert (fixed["outcome"], total(fixed, "messages_done")) == ("clean", 12)
        assert f"Gave the send of rank 0 what its partner on rank 1 has: {FIXES[name]}." in fixed["changes"]
    else:
        assert "lies in the program" in refusal(trace, "--fixed")
    if FULL:
        _, again = run_reproducer(mpi, emit(trace, "fault.c"), 2)
        assert first_finding(again)[0] == kind.removeprefix("possible_")


def test_a_whole_run_that_needs_buffering_is_replayed_as_it_ran(trace):
    result = replay(story(MPIS[0], trace, "both_send"), "--all")
    assert result["outcome"] == "clean"
    assert "erroneous (possible deadlock)" in result["verdict"]


def test_a_change_by_hand_reaches_the_findings_message(trace):
    result = replay(story(MPIS[0], trace, "too_long"), "--set", "recv_count=4")
    assert result["outcome"] == "clean"
    call = first_call(result, 1)
    assert (call["call"], call["arguments"]) == ("Recv from rank 0 with tag 1 on MPI_COMM_WORLD", "int32[4]")
    assert call["values"][3]["replayed"] == "untouched"


@pytest.mark.slow
def test_a_deadlock_of_a_message_and_a_collective_hangs_again(mpi, trace):
    result = replay(record(mpi, trace, CASES / "p2p_collective_cycle.c"), "--timeout", 2)
    assert set(outcomes(result).values()) == {"hang"}
    assert first_call(result, 1)["call"] == "Irecv from rank 2 with tag 7 on MPI_COMM_WORLD"
    assert "(deadlock)" in result["verdict"]
    _, again = run_reproducer(mpi, emit(trace, "cycle.py"), 4)
    assert first_finding(again) == first_finding(trace)


@pytest.mark.slow
def test_a_ring_stays_a_ring_when_the_job_shrinks(trace):
    result = replay(story(MPIS[0], trace, "ring_receives", ranks=4), "--ranks", 2, "--timeout", 2)
    assert outcomes(result) == {0: "hang", 1: "hang"}
    assert first_call(result, 1)["call"] == "Recv from rank 0 with tag 1 on MPI_COMM_WORLD"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--messages", "--payload", "full")], ids=["tail", "all"])
def test_random_programs_replay_to_the_end(mpi, trace, flags):
    program, _ = messages.build(mpi, trace.parent, range(100 * MPIS.index(mpi), 100 * MPIS.index(mpi) + 20), 3)
    assert mpi.record(trace, 3, program, flags=flags).returncode == 0
    ((kept, cancelled),) = query(trace, "select count(*), sum(state = 'cancelled') from messages")
    result = replay(trace, "--all", "--mpi", other_than(mpi).name)
    assert (result["outcome"], total(result, "calls_unlike_recorded")) == ("clean", 0)
    unpaired = left_out(result, "without a certain partner")
    assert total(result, "messages_done") == kept - cancelled - unpaired > kept / 2
    assert unpaired == 0 or not flags
    assert replay(trace, "--all", "--ranks", 2)["outcome"] == "clean"


@pytest.mark.slow
@pytest.mark.parametrize("interface", ["none", "v5"])
def test_a_pipeline_under_nccl_replays_over_mpi(mpi, trace, interface):
    gpus.succeeds(gpus.STAND_IN.run(trace, gpus.STAND_IN.job("linked", "pipe", (8, 2), **gpus.release(interface))))
    result = replay(trace, "--all", "--mpi", mpi.name, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (result["outcome"], total(result, "messages_done")) == ("clean", 32)


@pytest.mark.slow
def test_another_type_under_nccl_shows_again_and_is_fixed(trace):
    gpus.STAND_IN.run(trace, gpus.STAND_IN.job("linked", "pipe_type", (8, 2)))
    result = replay(trace, "--fixed", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (outcomes(result["before"]), result["outcome"]) == ({0: "clean", 1: "wrong_result"}, "clean")
    assert result["changes"] == ["Gave the receive of rank 1 what its partner on rank 0 has: float32[50]."]
