"""Faults show again in a replay, go away with --fixed, and are told apart from the library's own."""

import pytest
from replay.replaying import (
    CASES,
    HERE,
    emit,
    first_call,
    first_finding,
    outcomes,
    patience_for,
    record,
    refusal,
    replay,
    run_reproducer,
    says,
    total,
)
from support.jobs import FULL, MPIS, lockstep

# The program, the outcomes that an MPI may give, and what the fix says.
FAULTS = {
    "wrong_root": ({"wrong_result"}, "Gave rank 3 the majority's arguments"),
    "wrong_operation": ({"wrong_result"}, "int32[4] sum"),
    "aliased": ({"error"}, "valid arguments"),
    "no_such_root_on_one": ({"error", "hang"}, "root 1"),
    "leaked_request": ({"wrong_result", "hang"}, "Added a Wait"),
    "count_empty_rank.c": ({"error", "hang"}, "Gave rank 3 the majority's arguments"),
    "dtype_same_width.c": ({"wrong_result"}, "Gave rank 2 the majority's arguments"),
    "stray_broadcast.c": ({"wrong_result", "error"}, "Dropped the stray Bcast #1"),
    "missing_rank_error_path.c": ({"hang"}, "on rank 0, with the majority's arguments"),
    "displs_overflow.c": ({"crash"}, "Gatherv"),
}
# These show again too, but the trace does not determine their fix.
FAULTS |= {
    "short_block": ({"error", "hang"}, None),
    "on_half": ({"error", "wrong_result"}, None),
    "crossed_order": ({"hang"}, None),
    "no_such_root": ({"error"}, None),
    "comm_create_subset.c": ({"hang", "error"}, None),
}
QUICK = {"wrong_root", "short_block", "crossed_order", "displs_overflow.c"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in FAULTS]
)
def test_a_fault_shows_again_and_a_fix_cures_it(name, trace):
    # The two MPIs take turns.
    mpi = MPIS[list(FAULTS).index(name) % len(MPIS)]
    source, *arguments = [CASES / name] if name.endswith(".c") else [HERE / "faults.c", name]
    record(mpi, trace, source, *arguments)
    possible, change = FAULTS[name]
    if change:
        result = replay(trace, "--fixed", *patience_for(possible))
        assert result["outcome"] == "clean"
        assert says(result["changes"], change)
        before = result["before"]
    else:
        assert "The fix lies in the program" in refusal(trace, "--fixed")
        before = replay(trace, *patience_for(possible))
    assert before["outcome"] in possible
    assert before["cause"] == "program"
    if FULL:
        _, again = run_reproducer(mpi, emit(trace, "fault.c"), 4)
        assert first_finding(again) == first_finding(trace)


def test_an_input_changed_too_early_is_changed_again(trace):
    record(MPIS[0], trace, CASES / "inflight_buffer_reuse.c", flags=("--payload", "hash"))
    result = replay(trace, "--fixed")
    # Whether the library has read the input by then is up to it.
    assert "(buffer modified)" in result["before"]["verdict"]
    assert result["outcome"] == "clean"
    assert says(result["changes"], "Left the input")


def test_a_wrong_maximum_is_the_librarys_fault(mpi, trace):
    record(mpi, trace, CASES / "lib_unsigned_max.c", flags=("--payload", "full"))
    result = replay(trace, "--all", "--fixed")
    before = result["before"]
    assert (before["outcome"], before["cause"]) == ("wrong_result", "library")
    (row,) = first_call(before, 0)["values"]
    assert (row["recorded"], row["replayed"], row["expected"]) == ("3", "3", str(2**64 - 1))
    assert result["outcome"] == "clean"
    assert says(result["changes"], "corrected collectives")


def test_a_crash_in_a_valid_call_is_the_librarys_fault(trace):
    mpis = {mpi.name: mpi for mpi in MPIS}
    if len(mpis) < 2:
        pytest.skip("needs both MPIs")
    record(mpis["mpich"], trace, CASES / "lib_inplace_nonzero_root.c")
    result = replay(trace, "--fixed")
    assert (result["before"]["outcome"], result["before"]["cause"]) == ("crash", "library")
    assert first_call(result["before"], 1)["detail"] == "crashed with SIGSEGV"
    assert result["outcome"] == "clean"
    assert replay(trace, "--mpi", "openmpi")["outcome"] == "clean"


@pytest.fixture(scope="module")
def wrong_operation(tmp_path_factory):
    trace = tmp_path_factory.mktemp("operation") / "job.db"
    return record(MPIS[0], trace, HERE / "faults.c", "wrong_operation", flags=("--payload", "full"))


def test_the_report_lists_the_differing_elements(wrong_operation):
    result = lockstep("replay", wrong_operation)
    assert result.returncode == 1
    lines = [line.split() for line in result.stdout.splitlines()]
    assert "4 of 4 elements differ" in result.stdout
    assert ["element", "recorded", "replayed", "expected"] in [words[-4:] for words in lines]
    # The sum of 0, 100, 200 and 300.
    assert any(words[0] == "0" and words[2].startswith("*") and words[3] == "600" for words in lines)
    assert "outcome: wrong result. The fault is the program's (reduce op mismatch)." in result.stdout


def test_a_change_by_hand_cures_the_fault(wrong_operation):
    result = replay(wrong_operation, "--set", "rank=1,op=sum")
    assert result["outcome"] == "clean"
    assert result["changes"] == ["Set Allreduce #1 on MPI_COMM_WORLD of rank 1 to int32[4] sum."]
    assert first_call(result, 1)["values"][0]["replayed"] == "600"


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ("count=150000,dtype=float64,op=prod,in_place=1", "clean"),
        ("rank=0-1,dtype=float32", "wrong_result"),
        ("rank=2,count=-1", "error"),
        ("dtype=float64,op=band", "error"),
        ("op=maxloc", "error"),
        ("rank=3,skip", "hang"),
    ],
)
def test_a_change_by_hand_to_a_correct_call(wrong_operation, change, outcome):
    result = replay(wrong_operation, "--seq", 0, "--set", change, *patience_for({outcome}))
    assert result["outcome"] == outcome
    assert result["cause"] == (None if outcome == "clean" else "program")


def test_repaired_calls_replay_as_they_were_repaired(mpi, trace):
    record(mpi, trace, HERE / "repaired.c", flags=("--repair", "--payload", "full"))
    result = replay(trace, "--all")
    assert result["outcome"] == "clean"
    assert (total(result, "calls_like_recorded"), total(result, "calls_unlike_recorded")) == (12, 0)


def test_guard_zones_catch_a_library_that_writes_too_much(wrong_operation):
    mpi = MPIS[0]
    overrun = mpi.compile(HERE / "overrun.c", "-shared", "-fPIC")
    result = replay(wrong_operation, "--seq", 0, env={"LD_PRELOAD": overrun})
    assert outcomes(result) == {0: "clean", 1: "wrong_result", 2: "clean", 3: "clean"}
    assert first_call(result, 1)["detail"] == "4 bytes were written past the end of a buffer"
    assert result["cause"] == "library"
