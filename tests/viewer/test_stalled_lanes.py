"""The Timeline, Playback and Statistics of a generated job in which rank 2 sleeps while the others wait a minute."""

import json

import pytest
from support import jobs
from support.window import GENERATOR

MINUTE_NS = 60e9


@pytest.fixture(scope="module")
def stalled(built_viewer, tmp_path_factory):
    trace = tmp_path_factory.mktemp("stalled") / "stalled.db"
    assert jobs.run([GENERATOR.with_name("generate_spool"), trace, 4, 1000, "stall=2"]).returncode == 0
    assert [finding["kind"] for finding in jobs.check(trace)["findings"]] == ["stalled_rank"]
    return trace


def test_the_timeline_opens_on_the_calls_before_the_hang_and_says_where_the_rank_is(open_viewer, stalled):
    viewer = open_viewer(stalled, "--tab", "timeline")
    frame = viewer.until(lambda frame: frame.all("stall"), busy="")
    assert float(frame.state["width"]) < 20e6 and len(frame.all("call")) >= 4 * 5
    (stall,) = frame.all("stall")
    assert frame.lane_of(stall) == "rank 2" and frame.says("in no call for 60 s")
    assert frame.says("last seen sleeping at solver.c:5")
    assert frame.all("text", "in no call for")[0].left > frame.all("missing")[0].right
    assert len(frame.all("text", "60 s, never finished")) == 3

    viewer.keys("f")
    frame = viewer.until(lambda frame: float(frame.state["width"]) > MINUTE_NS)
    hung = {(call.left, call.top, call.right) for call in frame.all("open")}
    assert len(hung) == 3 and hung <= {(wait.left, wait.top, wait.right) for wait in frame.all("waiting")}


def test_playback_opens_on_the_standstill(open_viewer, stalled):
    viewer = open_viewer(stalled, "--tab", "playback")
    frame = viewer.until(lambda frame: frame.texts("text").count("waiting") == 3, busy="")
    in_call = "in Allreduce at solver.c:30"
    assert frame.texts("moment") == [in_call, in_call, "last seen sleeping at solver.c:5", in_call]
    assert frame.texts("text").count("for 60 s") == 4

    viewer.click(frame.all("moment")[0])
    viewer.until(rank=0, playhead=frame.state["playhead"])
    viewer.keys("Home")
    viewer.until(lambda frame: not frame.all("moment", "sleeping"), playhead=0)


def test_the_time_in_a_call_that_never_finished_is_waiting(open_viewer, stalled):
    ranks = json.loads(jobs.lockstep("stats", stalled, "--json").stdout)["ranks"]
    assert {rank["rank"]: round(rank["waiting_ns"] / MINUTE_NS) for rank in ranks} == {0: 1, 1: 1, 2: 0, 3: 1}
    frame = open_viewer(stalled, "--tab", "statistics").sees("Share of time spent waiting")
    # The time and the waiting of the Allreduces, on three ranks.
    assert frame.texts("text").count("180 s") == 2
