"""Makes the manual's pictures: records small jobs, and saves what the real viewer shows of them.

./dev pictures [NAME...]
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from capture.scenarios import INCLUDE
from support import jobs
from support.window import Viewer, virtual_display

IMAGES = jobs.ROOT / "docs/images"
WIDTH = 1280
END_A_HANG = ("--hang-after", "2", "--on-hang", "kill")
KEEP_DATA = ("--payload", "full")


@dataclass(frozen=True)
class Job:
    name: str
    source: str
    ranks: int
    arguments: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    package: str = ""  # for pkg-config

    def record(self, folder: Path) -> str:
        mpi, trace = jobs.MPIS[0], folder / f"{self.name}.db"
        flags = jobs.output_of("pkg-config", "--cflags", "--libs", self.package).split() if self.package else []
        program = mpi.compile(jobs.ROOT / self.source, f"-I{INCLUDE}", *flags)
        result = mpi.record(trace, self.ranks, program, *self.arguments, flags=self.options)
        assert trace.exists(), result.stderr
        return trace.name


@dataclass(frozen=True)
class Picture:
    job: Job
    shows: str  # a kind of thing in the viewer's description of a frame, without which the picture is not ready
    keys: tuple[str, ...] = ()
    beside: Job | None = None
    height: int = 720

    def save(self, path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch, virtual_display(scratch, WIDTH, self.height) as display:
            folder = Path(scratch)
            arguments = [self.job.record(folder), *(["--compare", self.beside.record(folder)] if self.beside else [])]
            with Viewer(display, folder, "--size", f"{WIDTH}x{self.height}", *arguments) as viewer:
                viewer.until(lambda frame: "calls" in frame.state, busy="")
                for key in self.keys:
                    viewer.keys(key)
                viewer.until(lambda frame: frame.all(self.shows), busy="", keys="done")
                viewer.keys("ctrl+p")
                viewer.until(typing="yes")
                viewer.keys("ctrl+a")
                viewer.type("picture.png\n")
                viewer.sees("Saved the picture")
            shutil.move(folder / "picture.png", path)


def sample(name: str, options: tuple[str, ...]) -> Job:
    return Job(name, f"samples/{name}/broken.cpp", 4, options=options)


def heat(fault: str) -> Job:
    return Job("heat", "tests/applications/heat_equation.c", 4, (fault,), END_A_HANG, package="PETSc")


def arrays(story: str) -> Job:
    return Job(story, "tests/viewer/arrays.c", 3, ("80", story), KEEP_DATA)


PICTURES = {
    "heat_equation": Picture(heat("sum"), shows="extra", height=780),
    "viewer": Picture(sample("ragged_all_reduce", END_A_HANG), shows="fault"),
    "hang": Picture(Job("cycle", "tests/viewer/stories.c", 4, ("cycle",), END_A_HANG), shows="cycle"),
    "stacks": Picture(heat("crash"), shows="branch"),
    "timeline": Picture(
        Job("ring", "tests/messages/programs/ring.c", 4, ("slow", "4")), shows="arrow", keys=("2", "f")
    ),
    "values": Picture(arrays("nan"), shows="marked", keys=("j", "z")),
    "two-runs": Picture(arrays("clean"), shows="marked", beside=arrays("odd")),
    "replay": Picture(sample("stale_broadcast", KEEP_DATA), shows="outcome", keys=("R", "z"), height=520),
}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PICTURES]:
        sys.exit(f"no picture named {', '.join(unknown)}; there are {', '.join(PICTURES)}")
    for name in names or PICTURES:
        PICTURES[name].save(IMAGES / f"{name}.png")
        print(f"docs/images/{name}.png", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
