"""Sends, receives and the waits for them, in the real window."""

import functools
from pathlib import Path

import pytest
from support import jobs

SOURCE = Path(__file__).with_name("pipeline.c")
SEND, RECEIVE, ANSWER = (jobs.line_of(SOURCE, mark) for mark in ("the send", "the receive", "the answer"))


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    @functools.cache
    def record(story, steps, *flags):
        trace = tmp_path_factory.mktemp("pipeline") / f"{story}.db"
        if story in ("tag", "deadlock"):
            flags += ("--hang-after", "2", "--on-hang", "kill")
        jobs.MPIS[0].record(trace, 2, jobs.MPIS[0].compile(SOURCE), story, steps, flags=flags)
        return trace

    return record


def widest(things):
    return max(things, key=lambda thing: thing.right - thing.left)


def source_lines(frame):
    return [text.split(": ")[0] for text in frame.texts("line")]


def test_a_job_without_collectives_has_waits_and_arrows(open_viewer, pipeline):
    viewer = open_viewer(pipeline("slow", 6), "--tab", "timeline")
    viewer.until(view="Timeline", busy="")
    viewer.keys("f")
    frame = viewer.until(lambda frame: sorted(frame.texts("arrow")) == ["0 > 1"] * 6 + ["1 > 0"] * 6)
    assert frame.says("blocked in messages") and not frame.all("unmatched") and not frame.all("unkept")
    assert not frame.says("Only some arrows")

    wait = widest([each for each in frame.all("blocked", "Recv") if frame.lane_of(each) == "rank 1"])
    viewer.point(wait.centre[0], wait.bottom - 3)
    frame = viewer.sees("It waited for its Recv of float32[2] from rank 0 with tag 1")
    assert frame.says("Rank 1 was blocked in Recv for") and frame.says(RECEIVE)

    # An answer may lie on the same pixels as the message that it answers.
    viewer.keys("slash")
    viewer.type(f"site:{SEND}\n")
    viewer.until(filter=f"site:{SEND}", busy="")
    viewer.click(frame.all("arrow", "0 > 1")[2])
    viewer.sees("Rank 0: Send of float32[2] to rank 1 with tag 1")
    frame = viewer.until(lambda frame: source_lines(frame) == [SEND, RECEIVE], rank=0, call="")
    assert frame.texts("column") == ["rank 0", "rank 1"] and not frame.all("difference")


def test_statistics_tell_the_blocked_time_and_where_it_was_lost(open_viewer, pipeline):
    viewer = open_viewer(pipeline("slow", 6), "--tab", "statistics")
    frame = viewer.sees("Blocked in messages:")
    assert frame.says("most on rank 1") and frame.says("Rank 0 held the others up")
    assert frame.says(f"between one call ({ANSWER}") and frame.says(f"and the next ({SEND}")
    viewer.press("Ranks")
    viewer.find("text", "blocked")
    # The window has opened on the straggler.
    viewer.until(lambda frame: source_lines(frame) == [ANSWER, SEND])


@pytest.mark.parametrize(("story", "difference"), [("tag", "7"), ("long", "3")])
def test_a_mismatch_opens_on_both_ends(open_viewer, pipeline, story, difference):
    viewer = open_viewer(pipeline(story, 5))
    frame = viewer.until(lambda frame: frame.all("line"), view="Timeline", finding=1, rank=0, call="", busy="")
    assert frame.texts("column") == ["rank 0", "rank 1"] and frame.texts("difference") == [difference]
    assert source_lines(frame) == [SEND, RECEIVE]
    assert [frame.lane_of(mark) for mark in frame.all("faulty message")] == ["rank 0", "rank 1"]
    if story == "tag":
        assert "0 > 1" in frame.texts("unmatched")
        viewer.keys("f")
        frame = viewer.until(
            lambda frame: float(frame.state["width"]) > 2e9 and len(frame.all("open wait", "Recv")) == 2
        )
        wait = next(each for each in frame.all("open wait") if frame.lane_of(each) == "rank 1")
        viewer.point(wait.right - 20, wait.bottom - 3)
        viewer.sees("For a message from rank 0 with tag 1")


def test_a_deadlock_in_receives_shows_each_rank_s_line(open_viewer, pipeline):
    viewer = open_viewer(pipeline("deadlock", 5))
    frame = viewer.until(lambda frame: frame.all("line"), view="Hang", finding=1, call="")
    assert sorted(source_lines(frame)) == sorted([ANSWER, RECEIVE])
    viewer.press("Timeline", "tab")
    viewer.until(lambda frame: len(frame.all("faulty message", "Recv")) == len(frame.all("open wait")) == 2)


def test_every_view_tells_of_a_deadlock_without_collectives(open_viewer, pipeline):
    viewer = open_viewer(pipeline("deadlock", 5), "--tab", "aligned")
    frame = viewer.until(lambda frame: frame.all("ending"), busy="")
    assert frame.says("in Recv, for a message from rank 0 with tag 1") and frame.says("No collective calls")
    viewer.keys("2")
    viewer.until(lambda frame: "for a message from rank 1 with tag 2" in frame.texts("text"), view="Timeline")
    viewer.keys("4")
    frame = viewer.sees("Waits for messages that never ended")
    assert frame.says("came last") and not frame.all("button", "Operations")

    viewer.keys("5")
    frame = viewer.until(lambda frame: frame.all("moment"))
    assert frame.texts("moment") == [f"in Recv at {ANSWER}", f"in Recv at {RECEIVE}"]
    assert frame.texts("text").count("in messages") == 2


def test_playback_steps_through_the_waits_for_messages(open_viewer, pipeline):
    viewer = open_viewer(pipeline("slow", 6), "--tab", "playback")
    viewer.until(view="Playback", busy="")
    viewer.keys("Home")
    frame = viewer.until(playhead=0)
    seen = set()
    while not {f"in Recv at {RECEIVE}", f"after Recv at {RECEIVE}"} <= seen:
        assert "ended" not in frame.texts("text")
        viewer.keys("Right")
        frame = viewer.until(lambda later, now=frame.state["playhead"]: later.state["playhead"] != now)
        seen.add(frame.texts("moment")[1])


def test_the_time_before_a_tail_is_marked(open_viewer, pipeline):
    viewer = open_viewer(pipeline("barrier", 2000), "--tab", "timeline")
    frame = viewer.until(lambda frame: len(frame.all("unkept")) == 2 and frame.all("arrow"))
    assert frame.says("messages not kept")
    viewer.point(*widest(frame.all("unkept")).centre)
    viewer.sees("--messages keeps them all")


@pytest.mark.slow
def test_very_many_messages_are_thinned_until_one_zooms_in(open_viewer, pipeline):
    trace = pipeline("plain", 100_000, "--messages")
    viewer = open_viewer(trace, "--tab", "timeline")
    frame = viewer.until(lambda frame: frame.says("Only some arrows are drawn") and frame.all("arrow"), busy="")
    assert frame.says("400,000 sends and receives")
    assert len(frame.all("arrow")) < 1000 and len(frame.all("blocked")) < 2000

    viewer.point(*frame.all("arrow")[len(frame.all("arrow")) // 4].centre)
    while frame.says("Only some arrows are drawn"):
        width = frame.state["width"]
        viewer.wheel(4)
        frame = viewer.until(lambda frame, width=width: frame.state["width"] != width, busy="")

    sends = [time for (time,) in jobs.query(trace, "SELECT enter_ns FROM messages WHERE direction = 'send'")]

    def has_all_arrows(frame):
        first, width = float(frame.state["first"]), float(frame.state["width"])
        return len(frame.all("arrow")) >= sum(first + 0.01 * width < time < first + 0.99 * width for time in sends)

    viewer.until(lambda frame: has_all_arrows(frame) and not frame.says("Only some arrows"), busy="")


@pytest.mark.slow
def test_a_finding_about_messages_loads_its_part(open_viewer, pipeline):
    def shows_both_ends(frame):
        return len(frame.all("faulty message", "with tag 3")) == 2 and frame.all("arrow", "0 > 1")

    viewer = open_viewer(pipeline("amid", 1))
    frame = viewer.until(shows_both_ends, view="Timeline", busy="")
    assert frame.state["part"] != frame.state["parts"]
    viewer.keys("End")
    viewer.until(part=frame.state["parts"], busy="")
    viewer.press("message_mismatch", "finding")
    viewer.until(shows_both_ends, part=frame.state["part"])


@pytest.mark.slow
def test_a_running_job_shows_its_latest_messages(open_viewer, tmp_path):
    trace, mpi = tmp_path / "live.db", jobs.MPIS[0]
    command = mpi.command(2, mpi.compile(SOURCE), "tag", 30_000)
    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--messages", "--", *command])
    try:
        viewer = open_viewer("--wait", trace, "--tab", "timeline")
        viewer.until(lambda frame: len(frame.all("faulty message")) == 2 and frame.all("arrow"), running="yes")
        viewer.keys("f")
        viewer.until(lambda frame: len(frame.all("open wait")) == 2 and frame.all("unkept"))
    finally:
        jobs.kill(job)
        jobs.finish(job)


@pytest.mark.parametrize("scope", ["Finding 1", "Whole run"])
def test_a_replay_issues_the_messages(open_viewer, pipeline, scope):
    viewer = open_viewer(pipeline("long", 5, "--messages"))
    viewer.press("Replay", "tab")
    viewer.press(scope)
    viewer.press("Replay")
    frame = viewer.until(lambda frame: frame.all("outcome"))
    assert any(text.startswith("rank 1: ") and "error" in text for text in frame.texts("outcome")), frame.texts(
        "outcome"
    )
