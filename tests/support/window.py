"""Drives the real viewer on an X server of its own, with real mouse and key events."""

import contextlib
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import jobs
from support.waiting import wait_until

VIEWER = Path(os.environ.get("LOCKSTEP_TEST_VIEWER", jobs.BUILD / "bin/lockstep-viewer"))
GENERATOR = jobs.BUILD / "tests/bin/generate_viewer_trace"


@dataclass(frozen=True)
class Display:
    name: str
    frame_buffer: Path

    def xdotool(self, *words):
        result = jobs.run(["xdotool", *words], env={"DISPLAY": self.name}, yielding=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def pixel(self, x, y):
        """Red, green and blue, from the XWD image that the server draws into."""
        with self.frame_buffer.open("rb") as image:
            header = struct.unpack(">25I", image.read(100))
            header_bytes, row_bytes, colours = header[0], header[12], header[19]
            image.seek(header_bytes + 12 * colours + y * row_bytes + 4 * x)
            return tuple(image.read(3)[::-1])


@contextlib.contextmanager
def virtual_display(folder, width=1280, height=720):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-fbdir", folder]
    server = jobs.start([*command, "-screen", "0", f"{width}x{height}x24"], yielding=False, stderr=subprocess.DEVNULL)
    try:
        yield Display(f":{int(server.stdout.readline())}", Path(folder) / "Xvfb_screen0")
    finally:
        server.terminate()
        jobs.finish(server)


@dataclass(frozen=True)
class Thing:
    kind: str
    text: str
    left: int
    top: int
    right: int
    bottom: int

    @property
    def centre(self):
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2


class Frame:
    """What one frame shows, as `--describe` tells it."""

    def __init__(self, description):
        self.description = description
        rows = [line.split("\t") for line in description.split("\n") if line]
        self.state = {row[1]: row[2] for row in rows if row[0] == "state"}
        self.things = [Thing(row[0], row[1], *map(int, row[2:])) for row in rows if row[0] != "state"]

    def all(self, kind, text=""):
        return [thing for thing in self.things if thing.kind == kind and text in thing.text]

    def texts(self, kind):
        return [thing.text for thing in self.all(kind)]

    def says(self, text):
        return bool(self.all("text", text))

    def lane_of(self, thing):
        (lane,) = [lane for lane in self.all("lane") if lane.top <= thing.centre[1] < lane.bottom]
        return lane.text


class Viewer:
    def __init__(self, display, folder, *arguments, describe=True):
        self.display = display
        self.description = Path(folder) / "frame.txt"
        self.description.unlink(missing_ok=True)
        self.settings = Path(folder) / "lockstep/viewer.conf"
        environment = {"DISPLAY": display.name, "XDG_CONFIG_HOME": folder, "TMPDIR": folder, "WAYLAND_DISPLAY": ""}
        flags = ["--describe", self.description] if describe else []
        display.xdotool("mousemove", 600, 5)
        self.process = jobs.start([VIEWER, *flags, *arguments], env=environment, cwd=folder)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        if self.process.poll() is None:
            self.process.terminate()
        result = jobs.finish(self.process)
        assert result.returncode == 0, result.stderr

    @property
    def frame(self):
        assert self.process.poll() is None, self.process.communicate()[1]
        return Frame(self.description.read_text() if self.description.exists() else "")

    def until(self, condition=lambda frame: True, **state):
        """The first frame that meets the condition and has this state."""

        def matching_frame():
            frame = self.frame
            matches = frame.state and all(frame.state.get(key) == str(value) for key, value in state.items())
            return matches and condition(frame) and frame

        return wait_until(matching_frame, lambda: f"for {state}\n{self.frame.description}")

    def sees(self, text):
        return self.until(lambda frame: frame.says(text))

    def find(self, kind, text):
        frame = self.until(lambda frame: text in frame.texts(kind))
        return next(thing for thing in frame.all(kind) if thing.text == text)

    def point(self, x, y):
        self.display.xdotool("mousemove", x, y)
        self.until(pointer=f"{x},{y}")

    def click(self, thing, *, shift=False):
        self.point(*thing.centre)
        self.display.xdotool(*(["keydown", "shift", "click", "1", "keyup", "shift"] if shift else ["click", "1"]))

    def press(self, label, kind="button"):
        self.click(self.find(kind, label))

    def choose(self, menu, item):
        self.press(menu)
        self.press(item, "text")

    def drag(self, start, end):
        self.point(*start)
        self.display.xdotool("mousedown", "1")
        self.until(button="down")
        self.point(*end)
        self.display.xdotool("mouseup", "1")
        self.until(button="up")

    def wheel(self, turns):
        self.display.xdotool("click", "--repeat", abs(turns), "--delay", 5, "4" if turns > 0 else "5")

    def keys(self, *names):
        self.display.xdotool("key", *names)

    def type(self, text):
        """A newline at the end presses Enter."""
        self.display.xdotool("type", "--", text.removesuffix("\n"))
        if text.endswith("\n"):
            self.keys("Return")
