"""The Inspector's values, on a matrix of 80 by 50 in which rank 1 has two NaNs and another odd element."""

from pathlib import Path

from support import jobs


def test_values_open_at_the_first_nan_and_scroll_through_the_whole_array(open_viewer, summed):
    viewer = open_viewer(summed("nan"))
    viewer.until(finding=1, rank=1)
    viewer.keys("j")
    frame = viewer.until(lambda frame: frame.all("marked"))
    assert frame.texts("array") == ["rank 1", "rank 0", "rank 2"]
    assert frame.texts("marked") == ["rank 1 [30, 41] nan", "rank 0 [30, 41] 30041", "rank 2 [30, 41] 30041"]
    assert frame.all("button", "NaN or Inf at [30, 41] and 1 more") and frame.says("float32[80, 50]")
    assert frame.texts("hot") == ["rank 1", "rank 1"]

    viewer.press("Differs at [12, 3] and 2 more")
    frame = viewer.until(lambda frame: "rank 1 [12, 3] -1" in frame.texts("marked"))
    assert frame.texts("differs") == ["-1", "12003", "12003"]
    viewer.point(*frame.all("marked")[0].centre)
    viewer.sees("rank 2: 12003")
    viewer.wheel(30)
    viewer.until(lambda frame: "rank 0 [0, 3] 3" in frame.texts("value"))

    overview = viewer.find("map", "rank 2")
    viewer.drag(overview.centre, (overview.right - 1, overview.bottom - 1))
    viewer.until(lambda frame: "rank 2 [79, 49] 79049" in frame.texts("value"))

    viewer.press("Result")
    frame = viewer.until(lambda frame: "rank 0 [30, 41] nan" in frame.texts("marked"))
    assert frame.says("These are equal") and "rank 2 [30, 40] 90120" in frame.texts("value")


def test_a_message_has_what_was_sent_beside_what_came(open_viewer, trace):
    program = jobs.MPIS[0].compile(Path(__file__).with_name("stories.c"))
    jobs.MPIS[0].record(trace, 2, program, "wrong_type", flags=["--payload", "full", "--messages"])
    viewer = open_viewer(trace)
    viewer.until(finding=1, view="Timeline")
    viewer.press("Values")
    frame = viewer.until(lambda frame: frame.all("array"))
    assert frame.texts("array") == ["rank 0 sent", "rank 1 got"] and frame.says("int32[6]")
    assert {"rank 0 sent [3] 13", "rank 1 got [3] 1095761920"} <= set(frame.texts("value"))

    viewer.keys("Escape")
    viewer.until(lambda frame: not frame.all("array"))
    viewer.press("0 > 1", "arrow")
    viewer.until(lambda frame: frame.says("Message from rank 0 to") and "rank 0 sent [5] 15" in frame.texts("value"))


def test_without_data_the_key_says_how_to_record_it(open_viewer, generated):
    viewer = open_viewer(generated)
    viewer.until(rank=2)
    viewer.keys("j")
    assert not viewer.sees("Record with --payload full").all("button", "Values")
