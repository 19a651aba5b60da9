"""The viewer on generated traces: time to the first frame, CPU per frame at every zoom, memory, and idling."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

from support import jobs
from support.waiting import wait_until
from support.window import GENERATOR, VIEWER, Viewer, virtual_display

WIDTH, HEIGHT = 1920, 1080
FRAME_MS = 8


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


def measure(display, folder, ranks, collectives, has_targets):
    print(f"{ranks:,} ranks by {collectives:,} collectives, in a window of {WIDTH}x{HEIGHT}")
    trace = folder / f"{ranks}.db"
    assert jobs.run([GENERATOR, trace, ranks, collectives], timeout=600).returncode == 0
    log = folder / f"{ranks}.frames"
    flags = ["--size", f"{WIDTH}x{HEIGHT}", "--frame-log", log]
    with Viewer(display, folder, trace, *flags, describe=False) as viewer:
        frames = Frames(log, viewer.process.pid)
        first_s = wait_until(lambda: [seconds for seconds, _, shown in frames.all() if shown])[0]
        figure = f"{first_s:.2f} s, {cpu_seconds(frames.pid):.2f} s of CPU"
        report("first frame with the trace", figure, has_targets and "2 s", first_s < 2)
        frames.settle()
        display.xdotool("mousemove", WIDTH // 2, 200)

        # Each press of w zooms in by 1.6, from the whole run down to single calls.
        sweep = ["f", *["w"] * 20]
        for name, keys in [
            ("Aligned, folded, every zoom", sweep),
            ("Aligned, a lane per rank, every zoom", ["u", *sweep, "Next", "Right"]),
            ("Timeline, a lane per rank, every zoom", ["2", *sweep]),
            ("Hang, Statistics and Playback", ["3", "4", "4", "4", "4", "5", "Home", "Right", "End", "Left"]),
        ]:
            times = frames.cpu_ms_of(lambda keys=keys: viewer.keys(*keys))
            figure = f"median {times[len(times) // 2]:.2f} ms, worst {times[-1]:.2f} ms of {len(times)}"
            report(name, figure, has_targets and f"{FRAME_MS} ms", times[-1] < FRAME_MS)

        idle = len(frames.cpu_ms_of(lambda: time.sleep(2)))
        report("frames in 2 s of idling", str(idle), "0", idle == 0)
        status = Path(f"/proc/{viewer.process.pid}/status").read_text()
        megabytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
        report("peak memory, with software OpenGL", f"{megabytes:.0f} MB", has_targets and "500 MB", megabytes < 500)
    trace.unlink()


if not VIEWER.exists():
    print("built without the viewer")
    sys.exit()
with tempfile.TemporaryDirectory() as scratch, virtual_display(scratch, WIDTH, HEIGHT) as screen:
    measure(screen, Path(scratch), 1024, 10_000, has_targets=True)
    measure(screen, Path(scratch), 16_384, 500, has_targets=False)
