"""Ways into the viewer, what it remembers, and what it says when it cannot go on."""

import shutil
import struct
import sys
from pathlib import Path

import pytest
from support import jobs
from support.waiting import wait_until
from support.window import VIEWER, Frame

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
DETAIL_LOG = (
    "[I ProcessGroupWrapper.cpp:587] [Rank {rank}] Running collective: CollectiveFingerPrint(SequenceNumber=0, "
    "OpType=ALLREDUCE, TensorShape=[{rows}, 1], TensorDtypes=Float, TensorDeviceTypes=TensorOptions(dtype=float "
    "(default), device=cpu, layout=Strided (default), requires_grad=false (default), pinned_memory=false (default), "
    "memory_format=(nullopt)))\n"
)


def test_the_start_page_opens_a_trace_and_the_next_start_remembers(open_viewer, recorded, tmp_path):
    trace = tmp_path / "a %s ##job.db"
    shutil.copy(recorded("short_batch"), trace)
    viewer = open_viewer()
    viewer.sees("lockstep run -o job.db")
    viewer.press("File")
    viewer.press("Ctrl+O", "text")
    viewer.press(trace.name, "text")
    viewer.until(trace=trace.name, rank=2)

    x, y = viewer.find("divider", "findings").centre
    viewer.drag((x, y), (x + 80, y))
    viewer.keys("t", "question")
    viewer.until(lambda frame: frame.says("Next finding") and frame.says("Zoom at the pointer"), theme="light")
    viewer.keys("Escape", "ctrl+q")
    assert jobs.finish(viewer.process).returncode == 0

    viewer = open_viewer()
    viewer.until(theme="light")
    wait_until(lambda: viewer.display.pixel(20, 100) == (255, 255, 255))
    viewer.sees(trace.name)
    viewer.keys("1")
    assert viewer.find("divider", "findings").centre[0] == pytest.approx(x + 80, abs=2)
    viewer.keys("ctrl+equal")
    viewer.until(lambda frame: frame.all("divider", "findings")[0].left > x + 110)


def test_a_bad_file_gives_a_message_and_logs_open_by_keyboard(open_viewer, tmp_path):
    (tmp_path / "notes.txt").write_text("nothing to see\n")
    (tmp_path / "logs").mkdir()
    for rank in range(3):
        (tmp_path / f"logs/{rank}.log").write_text(DETAIL_LOG.format(rank=rank, rows=77 if rank == 1 else 100))
    viewer = open_viewer("notes.txt")
    viewer.sees("Cannot open notes.txt")
    viewer.keys("ctrl+o")
    viewer.type("logs\n")
    viewer.sees("2.log")
    viewer.keys("ctrl+Return")
    frame = viewer.until(lambda frame: frame.all("difference"), trace="logs", rank=1)
    assert frame.texts("difference")[0] == "77"


def test_a_dropped_trace_opens(open_viewer, display, generated):
    viewer = open_viewer()
    viewer.sees("drop them on this window")
    window = display.xdotool("search", "--onlyvisible", "--name", "^Lockstep$").strip()
    dropper = Path(__file__).with_name("drop_file.py")
    assert jobs.run([sys.executable, dropper, window, generated], env={"DISPLAY": display.name}).returncode == 0
    viewer.until(trace=generated.name, rank=2)


def test_a_screenshot_needs_no_display(built_viewer, recorded, tmp_path):
    picture = tmp_path / "a picture.png"
    result = jobs.lockstep("view", recorded("short_batch"), "--screenshot", picture, env=NO_DISPLAY)
    assert result.returncode == 0, result.stderr
    assert struct.unpack(">4s12xII", picture.read_bytes()[:24]) == (b"\x89PNG", 1280, 720)
    image = pytest.importorskip("PIL.Image").open(picture)
    assert {colour: pixels for pixels, colour in image.getcolors(1 << 24)}[0xFF, 0x78, 0x47] > 2000


@pytest.mark.parametrize("size", ["3840x2160", "200x200"])
def test_every_view_draws_at_any_size(display, generated, tmp_path, size):
    for tab in ["aligned", "timeline", "hang", "statistics", "playback", "stacks"] if jobs.FULL else ["aligned"]:
        flags = ["--size", size, "--tab", tab, "--screenshot", tmp_path / "view.png", "--describe", tmp_path / "view"]
        result = jobs.run([VIEWER, generated, *flags], env={"DISPLAY": display.name})
        assert result.returncode == 0, result.stderr
        frame = Frame((tmp_path / "view").read_text())
        assert frame.state["view"].lower() == tab
        (banner,) = frame.all("banner", "error")
        assert banner.bottom - banner.top == (84 if size == "3840x2160" else 42)


def test_without_a_display_it_points_to_check_and_watch(built_viewer, tmp_path):
    for flags, path in [([], "/usr/bin:/bin"), (["--screenshot", tmp_path / "no.png"], tmp_path)]:
        result = jobs.lockstep("view", "my job.db", *flags, env={**NO_DISPLAY, "PATH": path})
        assert result.returncode == 2
        assert "lockstep check 'my job.db'" in result.stderr and "lockstep watch" in result.stderr
    assert "Xvfb" in result.stderr


def test_the_command_line_links_no_opengl_and_says_so_when_the_viewer_is_missing(tmp_path):
    assert "libGL" not in jobs.run(["ldd", jobs.LOCKSTEP]).stdout
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(jobs.LOCKSTEP, tmp_path / "bin")
    result = jobs.run([alone, "view", "job.db"])
    assert result.returncode == 2
    assert "without the viewer" in result.stderr and "lockstep check job.db" in result.stderr


def test_a_screenshot_that_cannot_be_taken_says_why(display, generated, tmp_path):
    picture = tmp_path / "view.png"
    for arguments, complaint in [
        ([tmp_path / "none.db", "--screenshot", picture], "none.db"),
        ([generated, "--screenshot", tmp_path / "none/view.png"], "cannot write"),
        (["--screenshot", generated], "ends in .png"),
        ([generated, "--screenshot", picture, "--finding", "99"], "no finding 99"),
        ([generated, "--screenshot", picture, "--size", "big"], "WIDTHxHEIGHT"),
    ]:
        result = jobs.lockstep("view", *arguments, env={"DISPLAY": display.name})
        assert (result.returncode, picture.exists()) == (2, False)
        assert complaint in result.stderr


def test_statistics_of_a_log_say_that_it_has_no_times(open_viewer, tmp_path):
    (tmp_path / "job.log").write_text("".join(DETAIL_LOG.format(rank=rank, rows=100) for rank in range(3)))
    open_viewer(tmp_path / "job.log", "--tab", "statistics").sees("count no time in the tables")
