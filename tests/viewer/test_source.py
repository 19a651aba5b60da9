"""The Inspector's source: its room, its colours and the trail above it."""

import shutil
from pathlib import Path

from support import jobs

SOURCE = Path(__file__).with_name("arrays.c")
SUM, STEP = (jobs.line_of(SOURCE, mark) for mark in ("the sum, whose", "the step"))
CODE = ("code", "keyword", "called", "number", "literal", "comment")


def drawn_on(frame, line):
    """The pieces of code in a line's rectangle, in reading order."""
    return [thing for thing in frame.things if thing.kind in CODE and line.top <= thing.centre[1] < line.bottom]


def test_a_long_line_is_shown_whole_and_in_colour_and_the_trail_leads_to_its_callers(open_viewer, summed):
    viewer = open_viewer(summed("nan"))
    frame = viewer.until(lambda frame: frame.all("line", SUM), finding=1)
    (line,) = frame.all("line")
    pieces = drawn_on(frame, line)
    assert f"{SUM}: " + "".join(piece.text for piece in pieces) == line.text
    assert len({piece.top for piece in pieces}) > 1 and max(piece.right for piece in pieces) < line.right
    assert "MPI_Allreduce" in frame.texts("called") and '"gradient"' in frame.texts("literal")
    assert "const" in frame.texts("keyword") and "2" in frame.texts("number")

    assert frame.texts("crumb") == ["main", "step", "sum"]
    viewer.press("step", "crumb")
    viewer.until(lambda frame: frame.all("line", STEP))

    viewer.press("sum", "crumb")
    viewer.until(lambda frame: frame.all("line", SUM))
    viewer.keys("z")
    frame = viewer.until(
        lambda frame: frame.all("line", SUM) and frame.all("comment", "no code") and not frame.all("lane")
    )
    assert ' * for "all" that, it is no code */' in frame.texts("comment")
    assert len({piece.top for piece in drawn_on(frame, frame.all("line")[0])}) == 1

    viewer.point(*frame.all("line")[0].centre)
    viewer.wheel(-10)
    viewer.until(lambda frame: "MPI_Finalize" in frame.texts("called"))
    viewer.keys("1")
    viewer.until(lambda frame: frame.all("lane"))


def test_a_trace_that_is_copied_away_from_its_sources_still_shows_the_lines_of_its_finding(open_viewer, tmp_path):
    cluster = tmp_path / "cluster"
    cluster.mkdir()
    source = Path(shutil.copy(SOURCE.with_name("stories.c"), cluster / "moved.c"))
    source.write_text(source.read_text().replace("the crash", "the crash" + "." * 300))
    crash = jobs.line_of(source, "the crash")
    mpi = jobs.MPIS[0]
    jobs.output_of(mpi.cc, "-g", source, "-o", cluster / "moved", *mpi.options)
    mpi.record(cluster / "job.db", 4, cluster / "moved", "crash")
    shutil.copy(cluster / "job.db", tmp_path)
    shutil.rmtree(cluster)
    frame = open_viewer("job.db").until(lambda frame: frame.all("line", crash))
    assert "*(volatile int*)0 = 1" in frame.all("line")[0].text and frame.says("The trace keeps only these lines")
    # A row that is full ends short of the scroll bar.
    assert 1280 - 30 < max(piece.right for piece in drawn_on(frame, frame.all("line")[0])) < 1280 - 16
