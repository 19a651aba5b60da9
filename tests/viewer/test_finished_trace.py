"""The real window, on traces of jobs that have ended."""

import time
from pathlib import Path

import pytest
from support import jobs
from support.waiting import wait_until

SUM = jobs.line_of(Path(__file__).with_name("stories.c"), "the sum")
FAULTY_CALL = "Allreduce #38 on MPI_COMM_WORLD"
ERROR_COLOUR = (0xFF, 0x78, 0x47)


def test_it_opens_on_the_guilty_rank_call_and_line(open_viewer, recorded):
    viewer = open_viewer(recorded("short_batch"))
    frame = viewer.until(lambda frame: frame.all("line"), finding=1, rank=2, call=FAULTY_CALL, busy="")
    assert frame.says(f"Rank 2 at {SUM} in sum")
    assert frame.texts("lane") == ["rank 2", "rank 0", "rank 1", "rank 3"]
    fault = frame.all("fault")[0]
    assert frame.lane_of(fault) == "rank 2"
    wait_until(lambda: viewer.display.pixel(fault.left + 3, fault.top + 6) == ERROR_COLOUR)
    assert frame.texts("column") == ["ranks 0-1,3", "rank 2"]
    assert set(frame.texts("difference")) == {"77"}
    assert "MPI_Allreduce(input" in frame.all("line", SUM)[0].text
    assert frame.says("What to do")

    viewer.press("Show 1 consequence", "text")
    viewer.find("finding", "died_in_call")
    viewer.press("Stack")
    viewer.until(lambda frame: not frame.all("crumb"))
    viewer.press("short_batch", "text")
    viewer.until(lambda frame: frame.all("line", "step == 38"))


def test_mouse_and_keys_move_one_selection_through_all_views(open_viewer, recorded):
    viewer = open_viewer(recorded("short_batch"))
    frame = viewer.until(lambda frame: frame.all("fault"))
    fault = frame.all("fault")[0]
    before = [cell for cell in frame.all("cell") if frame.lane_of(cell) == "rank 1" and cell.right < fault.left][-1]
    viewer.click(before)
    frame = viewer.until(rank=1, call="Allreduce #37 on MPI_COMM_WORLD", finding=0)
    assert frame.texts("column") == ["ranks 0-3"]
    assert not frame.all("difference")
    viewer.sees("Rank 1 took")

    viewer.keys("Left", "Left", "Down")
    viewer.until(rank=3, call="Allreduce #35 on MPI_COMM_WORLD")
    viewer.keys("g", "7", "Return")
    viewer.until(lambda frame: frame.says("#7") and not frame.all("fault"), call="Allreduce #7 on MPI_COMM_WORLD")
    viewer.press("count_mismatch", "finding")
    viewer.until(lambda frame: frame.all("fault"), call=FAULTY_CALL, rank=2)

    viewer.press("Timeline", "tab")
    frame = viewer.until(lambda frame: frame.all("fault"), view="Timeline", call=FAULTY_CALL)
    assert frame.lane_of(frame.all("fault")[0]) == "rank 2"
    viewer.keys("f")
    viewer.until(lambda frame: frame.all("open") and frame.says("aborted"))
    viewer.keys("4")
    frame = viewer.sees("Share of time spent waiting")
    assert frame.says("Allreduce") and frame.all("area", "heat map")
    viewer.keys("4")
    viewer.sees(f"{SUM} in sum")


def test_zoom_is_at_the_pointer_and_dragging_pans(open_viewer, generated):
    viewer = open_viewer(generated)
    plot = viewer.find("area", "plot")
    viewer.keys("l", "f")
    frame = viewer.until(first="0.000", width="1000.000")
    assert frame.all("bar") and not frame.all("cell")
    assert frame.all("fault")[0].centre[0] == pytest.approx(plot.left + 0.7025 * (plot.right - plot.left), abs=3)

    x, y = plot.left + (plot.right - plot.left) // 4, plot.top + 10
    viewer.point(x, y)
    viewer.wheel(4)
    frame = viewer.until(width=f"{1000 / 1.3**4:.3f}")
    first, width = float(frame.state["first"]), float(frame.state["width"])
    assert first + width / 4 == pytest.approx(250, abs=1)

    viewer.drag((x + 200, y), (x, y))
    frame = viewer.frame
    assert float(frame.state["first"]) == pytest.approx(first + width * 200 / (plot.right - plot.left), abs=1)
    assert frame.state["finding"] == "1"

    viewer.press("minimap", "area")
    viewer.until(lambda frame: abs(float(frame.state["first"]) + width / 2 - 500) < 3)


def test_lanes_fold_unfold_and_filter(open_viewer, generated):
    viewer = open_viewer(generated)
    assert viewer.until(rank=2).texts("lane") == ["rank 2", "ranks 0-1,3-199"]
    viewer.press("ranks 0-1,3-199", "lane")
    viewer.until(lambda frame: frame.texts("lane")[:3] == ["rank 2", "rank 0", "rank 1"])
    viewer.wheel(-10)
    viewer.until(lambda frame: frame.texts("lane")[:2] == ["rank 2", "rank 31"])

    viewer.keys("l", "slash")
    viewer.type("rank:40-41 op:allgather\n")
    frame = viewer.until(lambda frame: set(frame.texts("cell")) == {"Allgather"}, typing="no", busy="")
    assert frame.texts("lane") == ["ranks 40-41"]
    viewer.click(frame.all("cell")[1])
    viewer.sees("100%s%n ##gather")

    viewer.keys("Escape")
    viewer.press("communicator")
    viewer.press("row %d ##0 (32)", "text")
    viewer.until(lambda frame: set(frame.texts("cell")) == {"Allgather", "Iallreduce"} and frame.says("32 ranks"))
    viewer.keys("slash")
    viewer.type("rank:many")
    viewer.sees("'many' is no list of ranks")


def test_the_timeline_shades_waiting_and_playback_walks_through_it(open_viewer, generated):
    viewer = open_viewer(generated, "--tab", "timeline")
    viewer.until(view="Timeline", busy="")
    viewer.keys("f", *["w"] * 10)
    frame = viewer.until(lambda frame: frame.all("span") and frame.all("fault") and frame.says("step 141"), keys="done")
    assert frame.all("waiting") and set(frame.texts("span")) == {"Iallreduce"}
    viewer.click(frame.all("call", "Barrier")[2])
    viewer.until(lambda frame: frame.state["call"].startswith("Barrier"))

    viewer.keys("5", "Home")
    viewer.until(lambda frame: frame.says("199 between calls"), view="Playback", playhead=0)
    viewer.keys("Right")
    viewer.sees("198 between calls")
    viewer.press("scrubber", "area")
    middle = int(viewer.until(lambda frame: int(frame.state["playhead"]) > 1e8).state["playhead"])
    assert middle == pytest.approx(2e8, rel=0.02)
    viewer.keys("space")
    viewer.until(lambda frame: int(frame.state["playhead"]) > middle, playing="yes")
    viewer.press("Pause")
    viewer.until(playing="no")


def test_an_extra_call_is_an_insertion_and_a_skipped_one_a_gap(open_viewer, recorded):
    viewer = open_viewer(recorded("slips"))
    frame = viewer.until(lambda frame: frame.all("extra"), finding=1)
    (extra,) = frame.all("extra", "Bcast")
    assert frame.lane_of(extra) == "rank 0"
    assert not [cell for cell in frame.all("cell") if cell.left == extra.left]
    following = [cell for cell in frame.all("cell") if extra.right < cell.left < extra.right + 20]
    assert [cell.text for cell in following] == ["Barrier"] * 4

    viewer.keys("n")
    frame = viewer.until(lambda frame: frame.all("missing"), finding=2, rank=3)
    (gap,) = frame.all("missing", "Bcast")
    assert frame.lane_of(gap) == "rank 3"
    assert [cell.text for cell in frame.all("cell") if cell.left == gap.left] == ["Bcast"] * 3
    viewer.keys("p")
    viewer.until(finding=1, rank=0)


def test_calls_from_outside_a_group_line_up_with_the_members(open_viewer, recorded):
    frame = open_viewer(recorded("outsiders")).until(lambda frame: frame.all("column"), finding=1)
    faults = frame.all("fault", "Bcast")
    assert [frame.lane_of(fault) for fault in faults] == ["rank 1", "rank 3"]
    assert {thing.left for thing in faults + frame.all("cell", "Bcast")} == {faults[0].left}
    assert frame.texts("column") == ["ranks 1,3"]


def test_the_inspector_shows_the_count_matrix_and_the_recorded_values(open_viewer, recorded):
    viewer = open_viewer(recorded("uneven_exchange"))
    viewer.press("Matrix")
    frame = viewer.sees("3 / 5")
    assert frame.texts("disputed") == ["1 > 2"]
    assert frame.says("sent hash")
    viewer.keys("i")
    frame = viewer.until(lambda frame: len(frame.all("array")) == 4)
    assert {f"rank {rank} [3] {1000 * rank + 10}" for rank in range(4)} <= set(frame.texts("value"))


def test_a_finding_is_copied_as_the_report_has_it(open_viewer, recorded):
    viewer = open_viewer(recorded("short_batch"))
    viewer.press("Copy as text")
    viewer.sees("Copied finding 1")
    viewer.keys("slash", "ctrl+v")
    frame = viewer.until(lambda frame: frame.state["filter"])
    report = jobs.lockstep("check", recorded("short_batch")).stdout
    assert frame.state["filter"].startswith(report.splitlines()[0])


def test_an_idle_window_draws_nothing(open_viewer, generated):
    viewer = open_viewer(generated)
    viewer.until(busy="", rank=2)

    def stays_still():
        before = viewer.frame.state["frame"]
        time.sleep(1)
        return viewer.frame.state["frame"] == before

    wait_until(stays_still)


def test_statistics_name_a_straggler_that_has_no_row_in_the_heat_map(open_viewer, generated):
    open_viewer(generated, "--tab", "statistics").sees("Rank 5 held the others up for")
