"""Replay from the window starts a real MPI job."""

from pathlib import Path

import pytest
from replay.replaying import CASES, record
from support import jobs
from support.waiting import wait_until
from support.window import GENERATOR


def test_replay_shows_the_failure_and_offers_no_fix_for_a_tie(open_viewer, recorded, tmp_path):
    viewer = open_viewer(recorded("uneven_exchange"))
    viewer.press("Replay", "tab")
    viewer.press("Replay")
    frame = viewer.until(lambda frame: frame.all("outcome"), replay="wrong_result")
    assert "rank 2: wrong result" in frame.texts("outcome")
    assert frame.says("expected") and frame.all("wrong")

    viewer.press("Open its trace")
    viewer.until(lambda frame: frame.all("finding", "count_mismatch"), trace="replay-1.db")
    viewer.press("Back to the recorded trace")
    viewer.until(trace="uneven_exchange.db")

    # One rank sends 3 and another expects 5, and either may be right.
    viewer.until(lambda frame: frame.all("disabled", "Replay fixed") and frame.all("button", "Copy debug command"))
    viewer.keys("shift+r")
    viewer.sees("lockstep debug")

    viewer.keys("ctrl+s")
    viewer.type(f"{tmp_path}/again.c\n")
    viewer.sees("Saved the reproducer")
    assert "MPI_Alltoallv" in (tmp_path / "again.c").read_text()
    viewer.keys("ctrl+q")
    assert jobs.finish(viewer.process).returncode == 0
    assert not list(tmp_path.glob("lockstep-viewer-*"))


def test_a_crash_in_a_valid_call_has_no_fix_here_as_on_the_command_line(open_viewer, trace):
    mpi = jobs.MPIS[0]
    mpi.record(trace, 4, mpi.compile(Path(__file__).with_name("stories.c")), "bad_pointer")
    refused = jobs.lockstep("replay", trace, "--fixed")
    assert refused.returncode == 2
    refusal = refused.stderr.strip().split("here is no fix to try")[1]
    viewer = open_viewer(trace)
    viewer.sees("crashed with SIGSEGV in")
    viewer.press("Replay", "tab")
    assert viewer.sees(refusal).all("disabled", "Replay fixed")
    viewer.press("Copy debug command")
    viewer.sees(f"Copied: lockstep debug {trace} --rank 2"[:40])


def test_a_fix_is_offered_once_a_replay_has_shown_the_library_at_fault(open_viewer, trace):
    mpich = next((mpi for mpi in jobs.MPIS if mpi.name == "mpich"), None) or pytest.skip("needs MPICH's own crash")
    record(mpich, trace, CASES / "lib_inplace_nonzero_root.c")
    viewer = open_viewer(trace)
    viewer.press("Replay", "tab")
    assert viewer.sees("no replay has shown the library at fault").all("disabled", "Replay fixed")
    viewer.press("Replay")
    viewer.until(lambda frame: frame.all("button", "Replay fixed"), replay="crash")


def test_the_whole_of_a_wide_run_has_a_fix_since_its_suspect_is_kept(built_viewer, trace):
    assert jobs.run([GENERATOR, trace, 1100, 10]).returncode == 0
    # With one rank left, most communicators have no member.
    alone = jobs.lockstep("replay", trace, "--all", "--fixed", "--ranks", 1, "--emit", trace.with_suffix(".c"))
    assert alone.returncode == 2 and "no fix to try" in alone.stderr
    whole = jobs.lockstep("replay", trace, "--all", "--fixed", "--emit", trace.with_suffix(".c"))
    assert whole.returncode == 0, whole.stderr


def test_replay_fixed_runs_clean(open_viewer, recorded):
    viewer = open_viewer(recorded("short_batch"))
    viewer.press("Replay", "tab")
    viewer.press("Replay fixed")
    frame = viewer.until(lambda frame: frame.all("outcome"), replay="clean")
    assert frame.says("As recorded") and frame.says("Fixed") and frame.says("expected")


def test_the_values_pane_is_not_blank_after_a_fix_that_takes_the_call_away(open_viewer, recorded):
    viewer = open_viewer(recorded("outsiders"))
    viewer.until(finding=1)
    viewer.keys("z", "R")
    viewer.until(lambda frame: frame.says("Fixed: rank") and frame.says("As recorded: rank"), replay="clean")
    for rank in range(4):
        viewer.click(viewer.frame.all("outcome", f"rank {rank}:")[0])
        frame = viewer.sees(f"Fixed: rank {rank}")
        assert any(map(frame.says, ["expected", "no values", "no result was wrong", "no call to make"]))


def test_edited_arguments_and_ranges_are_replayed(open_viewer, recorded):
    viewer = open_viewer(recorded("short_batch"))
    viewer.until(finding=1)
    viewer.keys("e")
    viewer.type("2\tmany\n")
    viewer.until(lambda frame: frame.says("'many'"), typing="no")
    viewer.press("count", "field")
    viewer.until(typing="yes")
    viewer.keys("ctrl+a")
    viewer.type("100\n")
    viewer.until(replay="clean")

    viewer.press("Reset")
    viewer.until(lambda frame: not frame.all("button", "Reset"))
    viewer.keys("l")  # opens the loop
    frame = viewer.until(lambda frame: not frame.says("x 38") and len(frame.all("cell")) > 16)
    cells = [cell for cell in frame.all("cell") if frame.lane_of(cell) == "rank 0"]
    viewer.click(cells[1])
    first = viewer.until(finding=0).state["call"].split()[1]
    viewer.click(cells[3], shift=True)
    viewer.find("button", "Selected range")
    viewer.keys("r")
    viewer.until(lambda frame: frame.says(f"calls {first} to #"), replay="clean")


def test_cancel_ends_a_replay_that_hangs(open_viewer, recorded):
    viewer = open_viewer(recorded("cycle"))
    viewer.until(finding=1)
    viewer.keys("r")
    wait_until(lambda: jobs.descendants(viewer.process.pid))
    viewer.keys("Escape")
    viewer.sees("Cancelled.")
    assert not jobs.descendants(viewer.process.pid)
