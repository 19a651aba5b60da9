"""The viewer on generated traces: time to the first frame, CPU per frame at every zoom, memory, and idling."""

import contextlib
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
from support.window import GENERATOR, VIEWER, Viewer, virtual_display

WIDTH, HEIGHT = 1920, 1080
FRAME_MS = 8
MOST_MB = 400
LONG_RUN_RANKS = 8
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
    print(f"  {name:<44}{figure:<40}" + (f"target {target}: {'met' if met else 'MISSED'}" if target else ""))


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


def measure_long_run(display, folder, pattern, calls):
    print(f"{calls:,} calls of {LONG_RUN_RANKS} ranks, pattern {pattern}")
    trace = folder / f"{pattern}-{calls}.db"
    options = [f"pattern={pattern}", "max_size=100G"]
    assert (
        jobs.run([SPOOL_GENERATOR, trace, LONG_RUN_RANKS, calls // LONG_RUN_RANKS, *options], timeout=1800).returncode
        == 0
    )
    assert jobs.run([jobs.LOCKSTEP, "fold", trace], timeout=1800).returncode == 0
    empty_s, first_s = first_frame_seconds(display, folder), first_frame_seconds(display, folder, trace)
    report("first frame", f"{first_s:.2f} s, an empty window's {empty_s:.2f} s", "1 s more", first_s < empty_s + 1)
    with opened(display, folder, trace) as (viewer, frames, _):
        for keys in [[], ["Home"], ["greater", "f"], ["greater", "2"], ["End", "4"]]:
            if keys:
                viewer.keys(*keys)
            frames.settle()
        report_frames("Aligned, loops and parts", frames, lambda: viewer.keys("1", "l", "f", "l", "less", "Left", "6"))
        megabytes = peak_megabytes(frames.pid)
        report("peak memory, after visiting several parts", f"{megabytes:.0f} MB", f"{MOST_MB} MB", megabytes < MOST_MB)
    trace.unlink()


def measure(display, folder, ranks, collectives, has_targets):
    print(f"{ranks:,} ranks by {collectives:,} collectives, in a window of {WIDTH}x{HEIGHT}")
    trace = folder / f"{ranks}.db"
    assert jobs.run([GENERATOR, trace, ranks, collectives, "killed"], timeout=600).returncode == 0
    assert jobs.lockstep("check", trace).returncode == 1
    with opened(display, folder, trace) as (viewer, frames, first_s):
        figure = f"{first_s:.2f} s, {cpu_seconds(frames.pid):.2f} s of CPU"
        report("first frame with the trace", figure, has_targets and "2 s", first_s < 2)
        frames.settle()
        worst_ms = max(cpu_ms for _, cpu_ms, _ in frames.all()[1:])
        report("frames while it opens", f"worst {worst_ms:.2f} ms", f"{FRAME_MS} ms", worst_ms < FRAME_MS)
        display.xdotool("mousemove", WIDTH // 2, 200)

        # Each press of w zooms in by 1.6, from the whole run down to single calls.
        sweep = ["f", *["w"] * 20]
        for name, keys in [
            ("Aligned, with loops folded", [*sweep, "Left", "Left", "Left", "l"]),
            ("Aligned, folded, every zoom", ["l", *sweep]),
            ("Aligned, a lane per rank, every zoom", ["u", *sweep, "Next", "Right"]),
            ("Timeline, a lane per rank, every zoom", ["2", *sweep]),
            ("Hang, Statistics and Playback", ["3", "4", "4", "4", "4", "5", "Home", "Right", "End", "Left"]),
        ]:
            report_frames(name, frames, lambda keys=keys: viewer.keys(*keys))

        viewer.keys("6")
        report_frames("Stacks, scrolling and choosing", frames, lambda: (viewer.wheel(-9), display.xdotool("click", 1)))
        # That is the button for all frames.
        display.xdotool("mousemove", WIDTH - 50, 122, "click", 1, "mousemove", WIDTH // 2, 200)
        report_frames("Stacks, with every branch", frames, lambda: viewer.wheel(-30))

        idle = len(frames.cpu_ms_of(lambda: time.sleep(2)))
        report("frames in 2 s of idling", str(idle), "0", idle == 0)
        megabytes = peak_megabytes(frames.pid)
        report("peak memory, with software OpenGL", f"{megabytes:.0f} MB", f"{MOST_MB} MB", megabytes < MOST_MB)
    trace.unlink()


def measure_data(display, folder, rows):
    print(f"A matrix of {rows:,} by 50 on each of 3 ranks, in a window of {WIDTH}x{HEIGHT}")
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
    measure(screen, Path(scratch), 1024, 10_000, has_targets=True)
    measure(screen, Path(scratch), 16_384, 500, has_targets=False)
    measure_data(screen, Path(scratch), 200_000)
    for pattern in ("solver", "nonblocking", "varying"):
        for calls in (3_000_000, 30_000_000):
            measure_long_run(screen, Path(scratch), pattern, calls)
