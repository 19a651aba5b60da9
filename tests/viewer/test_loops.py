"""The Aligned view on a program that calls MPI through a library, in loops."""

from pathlib import Path

from support import jobs

DUPLICATE = jobs.line_of(Path(__file__).with_name("solver.c"), "the duplicate")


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
    assert frame.texts("comm")[:3] == ["world", DUPLICATE, DUPLICATE]
    assert frame.says(f"{DUPLICATE} #1")
    viewer.point(*frame.all("number")[2].centre)
    viewer.sees("#1 on MPI_COMM_WORLD/dup0, of 2 ranks")


def test_going_to_a_call_opens_the_loops_around_it(open_viewer, solved):
    viewer = open_viewer(solved("clean"))
    viewer.until(lambda frame: frame.all("loop"), busy="")
    viewer.keys("g")
    viewer.type("105\n")
    frame = viewer.until(lambda frame: frame.says(f"{DUPLICATE} #105"), call="Allreduce #105 on MPI_COMM_WORLD/dup0")
    assert "step 10" in frame.texts("step")
