"""The viewer on generated traces: time to the first frame, CPU per frame at every zoom, memory, and idling.

LOCKSTEP_BENCH_JOBS names some of "wide", "data", "long" and "longest". LOCKSTEP_BENCH_TRACES names a folder in which
the traces are kept for the next time. The longest takes 13 GB of disk while it is made, and 2.5 GB afterwards.
"""

import contextlib
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from capture.scenarios import INCLUDE
from support import jobs
from support.waiting import wait_until
from support.window import GENERATOR, VIEWER, Frame, Viewer, virtual_display

WIDTH, HEIGHT = 1920, 1080
FRAME_MS = 8
MOST_MB = 400
WANTED = os.environ.get("LOCKSTEP_BENCH_JOBS", "wide,data,long,longest").split(",")
KEPT = os.environ.get("LOCKSTEP_BENCH_TRACES")
# Each press of w zooms in by 1.6, from all that is shown down to single calls.
EVERY_ZOOM = ["f", *["w"] * 24]
SPOOL_GENERATOR = GENERATOR.with_name("generate_spool")
ARRAYS = jobs.ROOT / "tests/viewer/arrays.c"


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Frames:
    """The viewer's --frame-log."""

    def __init__(self, path, pid):
        self.path = path
        self.pid = pid

    def all(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [(float(seconds), float(cpu_ms), shown == "1") for seconds, cpu_ms, shown in map(str.split, lines)]

    def settle(self):
        def still():
            before = cpu_seconds(self.pid)
            time.sleep(0.7)
            return cpu_seconds(self.pid) == before

        wait_until(still)

    def cpu_ms_of(self, action):
        before = len(self.all())
        action()
        self.settle()
        return sorted(cpu_ms for _, cpu_ms, _ in self.all()[before:])


def report(name, figure, target=None, met=True):
    print(
        f"  {name:<44}{figure:<40}" + (f"target {target}: {'met' if met else 'MISSED'}" if target else ""), flush=True
    )


def report_frames(name, frames, action):
    times = frames.cpu_ms_of(action)
    figure = f"median {times[len(times) // 2]:.2f} ms, worst {times[-1]:.2f} ms of {len(times)}"
    report(name, figure, f"{FRAME_MS} ms", times[-1] < FRAME_MS)


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


@contextlib.contextmanager
def opened(display, folder, *paths):
    """The viewer, its frames, and the seconds until the first one that shows the trace, if there is one."""
    log = folder / "frames"
    log.unlink(missing_ok=True)
    with Viewer(display, folder, *paths, "--size", f"{WIDTH}x{HEIGHT}", "--frame-log", log, describe=False) as viewer:
        frames = Frames(log, viewer.process.pid)
        yield (
            viewer,
            frames,
            wait_until(lambda: [seconds for seconds, _, shown in frames.all() if shown or not paths])[0],
        )


def first_frame_seconds(display, folder, *paths):
    times = []
    for _ in range(3):
        with opened(display, folder, *paths) as (_, _, seconds):
            times.append(seconds)
    return statistics.median(times)


@contextlib.contextmanager
def checked_trace(folder, name, generator, *arguments):
    trace = Path(KEPT or folder) / f"{name}.db"
    if not trace.exists():
        assert jobs.run([generator, trace, *arguments], timeout=1800).returncode == 0
    result = jobs.lockstep("check", trace, "--json", timeout=1800)
    assert result.returncode in (0, 1), result.stderr
    yield trace, json.loads(result.stdout)["calls"]
    if not KEPT:
        trace.unlink()


def first_frame_of(display, folder, trace, tab):
    """Tells where to click. Describing costs time, so the measured window does without."""
    flags = ["--size", f"{WIDTH}x{HEIGHT}", "--tab", tab, "--screenshot", folder / "f.png", "--describe", folder / "f"]
    assert jobs.run([VIEWER, trace, *flags], env={"DISPLAY": display.name}, timeout=600).returncode == 0
    return Frame((folder / "f").read_text())


def tour_all_views(viewer, frames, aligned, stacks):
    """Starts in the window as it has opened."""

    def point_at(thing):
        viewer.display.xdotool("mousemove", *thing.centre)

    def click(thing):
        point_at(thing)
        viewer.display.xdotool("click", 1)

    def keys(*names):
        return lambda: viewer.keys(*names)

    def open_loops():
        viewer.keys("1")
        frames.settle()
        click(aligned.all("loop")[0])
        viewer.keys("Left", "Left", "l", "l", "l", *EVERY_ZOOM)

    def scroll(*names):
        viewer.keys(*names, *"aadd", "Next", "Next", "Right")
        point_at(aligned.all("lane")[0])
        viewer.wheel(-10)
        point_at(plot)

    def play():
        viewer.keys("5", "Left", "Right", "Right", "space")
        time.sleep(2)
        viewer.keys("space", "Left", "Left")

    def climb_stacks():
        viewer.keys("6")
        viewer.wheel(-9)
        viewer.display.xdotool("click", 1)
        click(stacks.all("button", "All frames")[0])
        point_at(plot)
        viewer.wheel(-30)

    (plot,) = aligned.all("area", "plot")
    worst_ms = max(cpu_ms for _, cpu_ms, _ in frames.all()[1:])
    report("frames while it opens", f"worst {worst_ms:.2f} ms", f"{FRAME_MS} ms", worst_ms < FRAME_MS)
    for name, action in [
        ("Aligned, opening and folding loops", open_loops),
        ("Aligned, loops open, every zoom", keys("l", *EVERY_ZOOM)),
        ("Aligned, a lane per rank, zoom and scroll", lambda: scroll("u", *EVERY_ZOOM)),
        ("Timeline, a lane per rank, zoom and scroll", lambda: scroll("2", *EVERY_ZOOM)),
        ("Statistics, every page", lambda: (viewer.keys(*"44444"), viewer.wheel(-10))),
        ("Playback, stepping and playing", play),
        ("Hang", lambda: (viewer.keys("3"), viewer.wheel(-10))),
        ("Stacks, scrolling, with every branch", climb_stacks),
    ]:
        report_frames(name, frames, action)

    def jump_between_parts():
        for names in [("1", "Home"), ("greater",), ("2", "greater"), ("5", "greater"), ("4", "less"), ("1", "End")]:
            viewer.keys(*names)
            frames.settle()
        for jump in [lambda: click(aligned.all("area", "parts")[0]), keys("g", *"12345", "Return"), keys("n")]:
            jump()
            frames.settle()

    if aligned.all("area", "parts"):
        report_frames(f"Jumps among {aligned.state['parts']} parts", frames, jump_between_parts)
        viewer.keys("2", "Home")
        frames.settle()
        report_frames("Timeline of the first part, every zoom", frames, keys(*EVERY_ZOOM))


def measure_window(display, folder, trace):
    empty_s, first_s = first_frame_seconds(display, folder), first_frame_seconds(display, folder, trace)
    report("first frame", f"{first_s:.2f} s, an empty window's {empty_s:.2f} s", "1 s more", first_s < empty_s + 1)
    aligned, stacks = (first_frame_of(display, folder, trace, tab) for tab in ("aligned", "stacks"))
    with opened(display, folder, trace) as (viewer, frames, _):
        report("CPU until the first frame", f"{cpu_seconds(frames.pid):.2f} s")
        frames.settle()
        tour_all_views(viewer, frames, aligned, stacks)
        idle = len(frames.cpu_ms_of(lambda: time.sleep(2)))
        report("frames in 2 s of idling", str(idle), "0", idle == 0)
        megabytes = peak_megabytes(frames.pid)
        report("peak memory, with software OpenGL", f"{megabytes:.0f} MB", f"{MOST_MB} MB", megabytes < MOST_MB)


def measure_long_run(display, folder, pattern, ranks, calls, hangs=True):
    # The usual size cap would drop some of the longest run's calls.
    options = [ranks, calls // ranks, f"pattern={pattern}", f"stall={5 if hangs else -1}", "max_size=100G"]
    with checked_trace(folder, f"{pattern}-{calls}", SPOOL_GENERATOR, *options) as (trace, held):
        assert held > calls - 4 * ranks
        print(f"{held:,} calls of {ranks:,} ranks, pattern {pattern}" + (", ending in a hang" if hangs else ""))
        measure_window(display, folder, trace)


def measure_wide_run(display, folder, ranks, collectives):
    with checked_trace(folder, f"{ranks}x{collectives}", GENERATOR, ranks, collectives, "killed") as (trace, _):
        print(f"{ranks:,} ranks by {collectives:,} collectives, killed at {ranks // 4:,} places")
        measure_window(display, folder, trace)


def measure_data(display, folder, rows):
    print(f"A matrix of {rows:,} by 50 on each of 3 ranks")
    mpi = jobs.MPIS[0]
    faulty, clean = folder / "nan.db", folder / "clean.db"
    for trace in (faulty, clean):
        mpi.record(trace, 3, mpi.compile(ARRAYS, f"-I{INCLUDE}"), rows, trace.stem, flags=["--payload", "full"])
    with opened(display, folder, faulty) as (viewer, frames, _):
        frames.settle()
        display.xdotool("mousemove", WIDTH // 2, HEIGHT * 3 // 4)
        for name, action in [
            ("Source, enlarged", lambda: (viewer.keys("z"), viewer.wheel(-10))),
            ("Values, enlarged, from the first read", lambda: viewer.keys("j")),
            ("Values, scrolling and jumping", lambda: (viewer.wheel(-30), viewer.keys("j", "j", "Down", "Up"))),
            ("Two runs, from the start", lambda: (viewer.keys("ctrl+d"), viewer.type(f"{clean}\n"))),
            ("Two runs, scrolling and going back", lambda: (viewer.wheel(-30), viewer.keys("Up", "j", "Escape"))),
        ]:
            report_frames(name, frames, action)


if not VIEWER.exists():
    print("built without the viewer")
    sys.exit()
with tempfile.TemporaryDirectory() as scratch, virtual_display(scratch, WIDTH, HEIGHT) as screen:
    print(f"In a window of {WIDTH}x{HEIGHT}. A frame's time is the CPU time of the thread that builds it.")
    if "wide" in WANTED:
        measure_wide_run(screen, Path(scratch), 1024, 10_000)
        measure_wide_run(screen, Path(scratch), 16_384, 500)
        measure_long_run(screen, Path(scratch), "solver", 16_384, 16_384 * 100)
    if "data" in WANTED:
        measure_data(screen, Path(scratch), 200_000)
    if "long" in WANTED:
        # About as many calls as are shown at once, with no hang to take up the Timeline's width.
        measure_long_run(screen, Path(scratch), "solver", 16, 3_840_000, hangs=False)
        for name, total in [("nonblocking", 30_000_000), ("varying", 3_000_000)]:
            measure_long_run(screen, Path(scratch), name, 8, total)
    if "longest" in WANTED:
        measure_long_run(screen, Path(scratch), "solver", 16, 300_000_000)
