"""Each of the five stories fails again in a replay, runs clean with the fix, and has a reproducer with its finding."""

import sys

import pytest
from python_hooks import pythons
from replay.replaying import (
    END_HANGS,
    emit,
    first_call,
    first_finding,
    other_than,
    outcomes,
    replay,
    run_reproducer,
    says,
)
from support.jobs import BUILD, MPIS, ROOT, lockstep

# The outcomes that an MPI may give, and what the fix says.
STORIES = {
    "ragged_all_reduce": ({"error"}, "all_reduce_indexed"),
    "stale_broadcast": ({"wrong_result", "error"}, "Dropped the stray Bcast"),
    "not_in_group": ({"error", "crash"}, "a call from outside does nothing"),
    "halo_grid": ({"wrong_result"}, "corrected all_reduce"),
    "large_count": ({"error"}, "corrected all_reduce"),
}
ON_PYTORCH = ("ragged_all_reduce", "not_in_group")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Gives the trace of a story's C++ form, with its data, and the MPI that it ran under."""
    folder = tmp_path_factory.mktemp("stories")

    def record_once(story):
        mpi = MPIS[-1 if story in ("ragged_all_reduce", "not_in_group") else 0]
        trace = folder / story / "job.db"
        if not trace.exists():
            trace.parent.mkdir()
            mpi.record(
                trace, 4, BUILD / "samples" / mpi.name / story / "broken", flags=(*END_HANGS, "--payload", "full")
            )
        return trace, mpi

    return record_once


def check_before_and_after(trace, story, possible, *flags):
    result = replay(trace, "--fixed", *flags)
    assert result["before"]["outcome"] in possible
    assert result["before"]["cause"] == "program"
    assert result["outcome"] == "clean"
    assert says(result["changes"], STORIES[story][1])
    return result["before"]


def check_reproducer(trace, mpi, name):
    source = emit(trace, name)
    assert len(source.read_text().splitlines()) < 100
    _, again = run_reproducer(mpi, source, 4)
    (kind, suspects), (kind_again, suspects_again) = first_finding(trace), first_finding(again)
    assert (kind_again, suspects_again) == (kind, suspects)


@pytest.mark.parametrize("story", STORIES)
def test_a_cpp_story_fails_again_and_is_clean_with_the_fix(recorded, story):
    check_before_and_after(recorded(story)[0], story, STORIES[story][0])


@pytest.mark.slow
@pytest.mark.parametrize("story", STORIES)
def test_a_cpp_story_fails_under_the_other_mpi_too(recorded, story):
    trace, mpi = recorded(story)
    check_before_and_after(trace, story, STORIES[story][0], "--mpi", other_than(mpi).name)


@pytest.mark.parametrize("name", ["again.c", pytest.param("again.py", marks=pytest.mark.slow)])
@pytest.mark.parametrize("story", STORIES)
def test_a_cpp_storys_reproducer_gets_the_same_finding(recorded, story, name):
    check_reproducer(*recorded(story), name)


@pytest.mark.parametrize(
    "story", [pytest.param(story, marks=pytest.mark.slow if story in ON_PYTORCH else ()) for story in STORIES]
)
def test_a_python_story(story, trace):
    mpi = MPIS[0]
    script = ROOT / "samples" / story / "broken.py"
    if story in ON_PYTORCH:
        pythons.record(trace, *pythons.torchrun(4), script, flags=END_HANGS)
    else:
        mpi.record(trace, 4, sys.executable, script, flags=END_HANGS, env=pythons.environment_for(mpi))
    before = check_before_and_after(trace, story, {"wrong_result"} if story == "not_in_group" else STORIES[story][0])
    if story == "not_in_group":
        assert outcomes(before) == {0: "clean", 1: "wrong_result", 2: "clean", 3: "wrong_result"}
        assert [row["replayed"] for row in first_call(before, 1)["values"]] == ["untouched"] * 2
    check_reproducer(trace, mpi, "again.py")


@pytest.mark.parametrize("data", ["recorded", "seeded"])
def test_the_stray_455_arrives_again(recorded, data, trace):
    original, _ = recorded("stale_broadcast")
    if data == "seeded":
        assert lockstep("strip", original, "-o", trace).returncode == 0
    # MPICH refuses the short message.
    mpi = pythons.OPEN_MPI or pytest.skip("needs Open MPI")
    call = first_call(replay(trace if data == "seeded" else original, "--mpi", mpi.name), 1)
    assert call["outcome"] == "wrong_result"
    assert [row["replayed"] for row in call["values"]] == ["455", *["untouched"] * 4]


def test_a_count_set_by_hand_cures_the_short_batch(recorded):
    result = replay(recorded("ragged_all_reduce")[0], "--set", "rank=2,count=100")
    assert result["outcome"] == "clean"
    assert first_call(result, 2)["arguments"] == "float32[100, 1] sum in place"


def test_the_fixed_reproducer_raises_no_alarm(recorded):
    trace, mpi = recorded("ragged_all_reduce")
    job, _ = run_reproducer(mpi, emit(trace, "fixed.c", "--fixed"), 4)
    assert job.returncode == 0, job.stderr


def test_a_wrapped_count_fails_again_and_is_clean_with_the_fix(recorded):
    trace, mpi = recorded("large_count")
    # Only a machine with half a terabyte of memory would run the fix at its full size.
    result = replay(trace, "--finding", 2, "--fixed", timeout=180)
    assert (result["before"]["outcome"], result["outcome"]) == ("error", "clean")
    assert first_call(result, 0)["elements"] in (2**20, 2**31 + 2**16)
    for name in ("wrapped.c", "wrapped.py"):
        _, again = run_reproducer(mpi, emit(trace, name, "--finding", 2), 4)
        assert first_finding(again)[0] == "count_overflow"
