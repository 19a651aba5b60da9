"""The real window, on runs that are too long to show at once."""

import pytest
from support import jobs
from support.waiting import wait_until
from support.window import GENERATOR, VIEWER, Frame

RANKS, COLLECTIVES = 40, 110_000
# Three of each step's five collectives are on the world.
WORLD_CALLS = COLLECTIVES * 3 // 5
FIRST_FAULT = f"Allreduce #{WORLD_CALLS * 7 // 10 + 1} on MPI_COMM_WORLD"
SECOND_FAULT = f"Bcast #{WORLD_CALLS * 9 // 10} on MPI_COMM_WORLD"
LAST_CALL = f"Barrier #{WORLD_CALLS - 1} on MPI_COMM_WORLD"


@pytest.fixture(scope="module")
def long_run(built_viewer, tmp_path_factory):
    trace = tmp_path_factory.mktemp("long") / "long.db"
    assert jobs.run([GENERATOR, trace, RANKS, COLLECTIVES, "more-faults"]).returncode == 0
    assert jobs.lockstep("check", trace).returncode == 1
    return trace


def go_to(viewer, seq):
    viewer.keys("g")
    viewer.type(f"{seq}\n")


def test_it_opens_on_the_part_with_the_first_error_and_steps_to_its_neighbours(open_viewer, long_run):
    viewer = open_viewer(long_run)
    frame = viewer.until(lambda frame: frame.all("fault"), finding=1, rank=2, call=FIRST_FAULT, busy="")
    part, parts = int(frame.state["part"]), int(frame.state["parts"])
    assert 1 < part < parts and frame.says(f"Part {part} of {parts}")
    assert int(frame.state["shown"]) < RANKS * COLLECTIVES // 3 and frame.says(f"of {RANKS * COLLECTIVES:,} calls")
    assert set(frame.texts("difference")) == {"77"}
    fault = frame.all("fault")[0]
    assert [cell for cell in frame.all("cell", "Allgather") if cell.right < fault.left]
    lead_in = [loop for loop in frame.all("loop") if loop.right < fault.left][-1]
    assert not [seam for seam in frame.all("omission") if seam.left > lead_in.left]
    viewer.keys("l", "f")
    viewer.until(lambda fitted: float(fitted.state["width"]) >= int(frame.state["shown"]) / RANKS, first="0.000")

    viewer.press("Earlier")
    frame = viewer.until(part=part - 1, busy="")
    assert frame.says("Rank 2 at train.cpp:30") and not frame.all("fault")
    viewer.keys("greater")
    viewer.until(lambda frame: frame.all("fault"), part=part)


def test_the_parts_together_hold_every_call_once(open_viewer, long_run):
    viewer = open_viewer(long_run)
    parts = int(viewer.until(finding=1).state["parts"])
    viewer.keys("Home")
    viewer.until(call="Bcast #0 on MPI_COMM_WORLD", playhead=0)
    shown = 0
    for part in range(1, parts + 1):
        shown += int(viewer.until(part=part, busy="").state["shown"])
        viewer.keys("greater")
    assert shown == RANKS * COLLECTIVES


def test_findings_numbers_and_the_end_are_reached_in_other_parts(open_viewer, long_run):
    viewer = open_viewer(long_run)
    opened = viewer.until(finding=1).state
    viewer.keys("m", "n")
    frame = viewer.until(lambda frame: frame.all("fault", "Bcast"), finding=2, rank=3, call=SECOND_FAULT)
    assert int(frame.state["part"]) > int(opened["part"])

    go_to(viewer, 20_000)
    viewer.until(lambda frame: frame.says("#20000"), call="Barrier #20000 on MPI_COMM_WORLD", typing="no")
    go_to(viewer, WORLD_CALLS)
    assert viewer.sees("No call has that number").state["call"] == "Barrier #20000 on MPI_COMM_WORLD"

    # The first fault recurs in the last step.
    viewer.keys("End")
    frame = viewer.until(lambda frame: frame.all("fault", "Allreduce"), part=opened["parts"], call=LAST_CALL)
    viewer.click(frame.all("fault")[0])
    viewer.until(finding=1, rank=2, call=f"Allreduce #{WORLD_CALLS - 2} on MPI_COMM_WORLD")


def test_a_finding_is_replayed_from_a_part(open_viewer, long_run, tmp_path):
    viewer = open_viewer(long_run)
    viewer.until(finding=1)
    viewer.keys("ctrl+s")
    viewer.type(f"{tmp_path}/again.c\n")
    viewer.sees("Saved the reproducer")
    assert f"finding 1, count mismatch in {FIRST_FAULT}" in " ".join((tmp_path / "again.c").read_text().split())


def test_a_picture_shows_a_finding_of_another_part(built_viewer, display, long_run, tmp_path):
    flags = ["--finding", 2, "--screenshot", tmp_path / "finding.png", "--describe", tmp_path / "frame.txt"]
    assert jobs.run([VIEWER, long_run, *flags], env={"DISPLAY": display.name}).returncode == 0
    assert Frame((tmp_path / "frame.txt").read_text()).state["call"] == SECOND_FAULT


def test_tables_are_of_the_whole_run_and_nothing_claims_that_a_part_is(open_viewer, long_run):
    viewer = open_viewer(long_run, "--tab", "statistics")
    viewer.until(lambda frame: frame.says(f"{RANKS * COLLECTIVES // 5:,}") and frame.says("Waiting in this part"))
    viewer.press("Communicators")
    viewer.sees(f"{WORLD_CALLS:,}")

    viewer.press("Replay", "tab")
    assert not viewer.until(lambda frame: frame.all("button", "This part")).all("button", "Whole run")
    viewer.keys("3")
    viewer.press("ranks 0-39: ", "crowd")
    viewer.until(lambda frame: frame.state["part"] == frame.state["parts"], call=LAST_CALL)


def test_a_finding_outlasts_the_calls_that_the_size_cap_drops(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace)
    job, gate = live_job("slips_before_marathon", trace, "--max-size", "2M")
    viewer.until(lambda frame: frame.all("extra") and frame.all("finding", "missing_rank"))
    gate.touch()
    wait_until(lambda: job.poll() is not None)
    viewer.keys("ctrl+q")
    wait_until(lambda: viewer.process.poll() is not None)

    viewer = open_viewer(trace)
    frame = viewer.until(lambda frame: frame.all("extra", "Bcast"), finding=1, rank=0)
    (extra,) = frame.all("extra")
    assert [cell.text for cell in frame.all("cell") if extra.right < cell.left < extra.right + 20] == ["Barrier"] * 4
    for key, view in [("1", "Aligned"), ("2", "Timeline")]:
        viewer.keys(key, "f")
        frame = viewer.until(lambda frame: frame.all("omission", "calls not shown"), view=view)
    # A call whose peers are lost is no extra call.
    assert len(frame.all("fault")) == 1


def test_a_growing_job_keeps_the_selection_and_any_part_tells_how_the_job_stands(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace)
    _, gate = live_job("absent_after_marathon", trace)
    viewer.until(lambda frame: int(frame.state.get("calls", 0)) > 40, parts=1)
    go_to(viewer, 3)
    viewer.until(call="Bcast #3 on MPI_COMM_WORLD")

    gate.touch()
    frame = viewer.until(lambda frame: frame.all("banner", "standstill") and int(frame.state["calls"]) > 1_000_000)
    assert int(frame.state["parts"]) > 1 and frame.state["call"] == "Bcast #3 on MPI_COMM_WORLD"
    viewer.keys("Home")
    frame = viewer.until(lambda frame: frame.all("banner", "standstill"), part=1, busy="")
    assert len(frame.all("text", "s in Barrier")) == 3
    viewer.keys("3")
    assert viewer.until(view="Hang").texts("crowd") == ["rank 1: absent", "ranks 0,2-3: waiting"]

    viewer.keys("2", "End")
    frame = viewer.until(lambda frame: len(frame.all("open", "Barrier")) == 3, part=frame.state["parts"])
    assert int(frame.state["shown"]) < int(frame.state["calls"])
