"""Two runs side by side."""

import shutil

from support import jobs
from support.window import GENERATOR


def compare_with(viewer, path):
    viewer.choose("File", "Compare with another run…")
    viewer.until(typing="yes")
    viewer.type(f"{path}\n")


def test_runs_whose_data_differs_meet_at_the_first_element_that_does(open_viewer, summed):
    viewer = open_viewer(summed("clean"))
    viewer.until(trace="clean.db")
    compare_with(viewer, summed("odd"))
    frame = viewer.until(lambda frame: frame.all("marked"))
    assert frame.says("The runs first differ at Allreduce #1 on MPI_COMM_WORLD, on rank 1")
    assert frame.says("element [12, 3] of float32[80, 50]")
    assert frame.texts("run") == ["clean.db", "odd.db"]
    assert frame.texts("marked") == ["clean.db [12, 3] 12003", "odd.db [12, 3] -1"]

    viewer.keys("Up")
    frame = viewer.until(lambda frame: len(frame.all("line", "MPI_Allreduce")) == 2)
    assert not frame.all("marked")
    viewer.keys("j")
    viewer.until(lambda frame: frame.all("marked"))
    viewer.press("Next difference")
    frame = viewer.sees("were left out.")
    assert frame.says("The calls at arrays.c:") and not frame.says("Allreduce #1 on MPI_COMM_WORLD, on rank 1")
    viewer.press("Back to this run alone")
    viewer.until(lambda frame: frame.all("lane") and not frame.all("run"))

    compare_with(viewer, summed("clean"))
    viewer.sees("The runs are the same in all 9 calls and their data")
    viewer.keys("Escape")
    viewer.until(lambda frame: frame.all("lane"))
    compare_with(viewer, "nowhere.db")
    assert viewer.sees("Cannot compare the runs").says("nowhere.db")


def test_runs_that_make_different_calls_are_told_by_their_paths(open_viewer, recorded):
    viewer = open_viewer(recorded("slips"), "--compare", recorded("outsiders"))
    (sentence,) = viewer.until(lambda frame: frame.all("differing")).all("text", "slips.db is at stories.c:")
    assert "; outsiders.db is at stories.c:" in sentence.text


def test_the_argument_that_differs_is_marked_and_runs_of_one_name_are_told_apart(open_viewer, generated, tmp_path):
    (tmp_path / "long %s ##").mkdir()
    (tmp_path / "short").mkdir()
    longer, shorter = (tmp_path / folder / "job.db" for folder in ("long %s ##", "short"))
    shutil.copy(generated, longer)
    assert jobs.run([GENERATOR, shorter, 200, 100]).returncode == 0
    viewer = open_viewer(longer, "--compare", shorter)
    frame = viewer.until(lambda frame: frame.all("differing"))
    headline, *_, field = jobs.lockstep("diff", longer, shorter).stdout.splitlines()[:4]
    assert frame.says(headline.rstrip(":")) and frame.says(field.strip()) and "100 against 77" in field
    assert frame.texts("run") == ["long %s ##/job.db", "short/job.db"]
    assert frame.texts("difference") == ["100", "77"]

    viewer.point(*frame.all("differing")[0].centre)
    viewer.wheel(30)
    viewer.until(lambda frame: frame.texts("call")[0].startswith("Bcast #0 on MPI_COMM_WORLD"))
