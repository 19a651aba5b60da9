"""The Aligned view on a program that calls MPI through a library, in loops."""

from pathlib import Path

from support import jobs

DUPLICATE, SET_UP = (
    jobs.line_of(Path(__file__).with_name("solver.c"), mark) for mark in ("the duplicate", "the set-up")
)


def times(repeats):
    return f"\N{MULTIPLICATION SIGN} {repeats}"


def in_lane(frame, kind):
    return [thing for thing in frame.all(kind) if frame.lane_of(thing) == "rank 0"]


def texts_in_lane(frame, kind):
    return [thing.text for thing in in_lane(frame, kind)]


def test_loops_open_one_level_at_a_time_and_fold_again(open_viewer, solved):
    viewer = open_viewer(solved("clean"))
    folded = viewer.until(lambda frame: frame.all("loop"), busy="")
    assert texts_in_lane(folded, "loop") == [times(8), times(19)]
    assert folded.texts("step")[:2] == ["step 0", "steps 1-19"]

    viewer.click(in_lane(folded, "loop")[1])
    frame = viewer.until(lambda frame: "step 1" in frame.texts("step") and frame.all("loop", times(9)))
    assert times(19) not in frame.texts("loop")
    viewer.click(frame.all("loop", times(9))[0])
    viewer.until(lambda frame: times(9) not in frame.texts("loop") and frame.all("caption", "VectorDot"))

    viewer.press("Loops")
    viewer.until(lambda frame: times(19) in frame.texts("loop"))


def test_cells_and_columns_speak_the_program_s_words(open_viewer, solved):
    viewer = open_viewer(solved("clean"))
    viewer.until(lambda frame: frame.all("loop"), busy="")
    viewer.keys("l")
    frame = viewer.until(lambda frame: not frame.all("loop"))
    assert texts_in_lane(frame, "caption")[:3] == ["VectorNorm", "VectorDot", "VectorDot"]
    assert frame.texts("number")[:3] == ["0", "1", "2"]
    assert frame.texts("comm")[:3] == ["world", f"comm of {DUPLICATE}", f"comm of {DUPLICATE}"]
    assert frame.says(f"comm of {DUPLICATE}") and "#1" in frame.texts("text")
    viewer.point(*frame.all("number")[2].centre)
    viewer.sees("#1 on MPI_COMM_WORLD/dup0, of 2 ranks")


def test_going_to_a_call_opens_the_loops_around_it(open_viewer, solved):
    viewer = open_viewer(solved("clean"))
    viewer.until(lambda frame: frame.all("loop"), busy="")
    viewer.keys("g")
    viewer.type("105\n")
    frame = viewer.until(lambda frame: "#105" in frame.texts("text"), call="Allreduce #105 on MPI_COMM_WORLD/dup0")
    assert "step 10" in frame.texts("step")


def test_a_library_s_calls_for_one_line_fold_into_one_block(open_viewer, solved):
    viewer = open_viewer(solved("setup"))
    frame = viewer.until(lambda frame: frame.all("library call"), busy="")
    assert texts_in_lane(frame, "library call") == ["VectorSetUp"] and frame.says("9 calls")
    viewer.point(*frame.all("loop", times(19))[0].centre)
    viewer.sees("It begins with VectorNorm, VectorDot, Barrier")

    viewer.click(in_lane(frame, "library call")[0])
    frame = viewer.until(lambda frame: not frame.all("library call"))
    assert texts_in_lane(frame, "cell")[1:3] == ["Bcast", "Barrier"]
    assert texts_in_lane(frame, "loop")[0] == times(7) and frame.says("in VectorSetUp")


def test_no_heading_is_cut_short_and_no_word_touches_its_cell_s_edge(open_viewer, solved):
    viewer = open_viewer(solved("setup"))
    viewer.until(lambda frame: frame.all("loop"), busy="")
    viewer.keys("l")
    frame = viewer.until(lambda frame: not frame.all("loop"))
    assert frame.texts("text").count("vectors of the solver 1") == 5 and "#4" in frame.texts("text")
    for cell in frame.all("caption"):
        lines = [
            text
            for text in frame.all("text")
            if cell.left < text.left < cell.right and cell.top <= text.top < cell.bottom
        ]
        assert len(lines) == 3 and all(cell.top + 3 <= text.top and text.bottom <= cell.bottom - 3 for text in lines)


def test_a_call_that_never_returned_stands_out_at_any_zoom_and_no_heading_leaves_the_view(open_viewer, solved):
    viewer = open_viewer(solved("wait"), "--tab", "aligned")
    viewer.until(lambda frame: frame.all("loop"), busy="")
    viewer.keys("l", "f")
    frame = viewer.until(lambda frame: frame.all("bar") and float(frame.state["width"]) > 200)
    assert [frame.lane_of(call) for call in frame.all("unreturned")] == ["rank 0"]
    assert all(name.right - name.left >= 80 for name in frame.all("comm"))


def test_a_narrow_table_of_sites_keeps_each_line(open_viewer, solved):
    viewer = open_viewer(solved("setup"), "--tab", "statistics", "--size", "1150x720")
    viewer.press("Sites")
    viewer.until(lambda frame: f"VectorSetUp at {SET_UP}" in frame.texts("text"))
