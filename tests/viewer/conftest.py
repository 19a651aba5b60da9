import contextlib
from pathlib import Path

import pytest
from capture.scenarios import INCLUDE
from support import jobs
from support.window import GENERATOR, VIEWER, Viewer, virtual_display

STORIES = Path(__file__).with_name("stories.c")
ARRAYS = STORIES.with_name("arrays.c")


@pytest.fixture(scope="session")
def built_viewer():
    if not VIEWER.exists():
        pytest.skip("built without the viewer")


@pytest.fixture(scope="session")
def display(built_viewer, tmp_path_factory):
    with virtual_display(tmp_path_factory.mktemp("display")) as started:
        yield started


@pytest.fixture
def open_viewer(display, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Viewer(display, tmp_path, *arguments))


def recording_once(folder, record):
    def trace_of(story):
        trace = folder / f"{story}.db"
        if not trace.exists():
            record(jobs.MPIS[0], trace, story)
        return trace

    return trace_of


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The trace of a story in stories.c, recorded once."""

    def record(mpi, trace, story):
        flags = ["--payload", "full", "--stacks", "--hang-after", "2" if story == "cycle" else "60"]
        mpi.record(trace, 4, mpi.compile(STORIES), story, flags=[*flags, "--on-hang", "kill"])

    return recording_once(tmp_path_factory.mktemp("stories"), record)


@pytest.fixture(scope="session")
def summed(tmp_path_factory):
    """The trace of a story in arrays.c with 80 rows, recorded once."""

    def record(mpi, trace, story):
        mpi.record(trace, 3, mpi.compile(ARRAYS, f"-I{INCLUDE}"), 80, story, flags=["--payload", "full"])

    return recording_once(tmp_path_factory.mktemp("arrays"), record)


@pytest.fixture(scope="session")
def solved(tmp_path_factory):
    """The trace of a story in solver.c, recorded once."""

    def record(mpi, trace, story):
        library = mpi.compile(STORIES.with_name("vectors.c"), "-g0", "-shared", "-fPIC")
        program = mpi.compile(STORIES.with_name("solver.c"), f"-I{INCLUDE}", library)
        flags = ["--hang-after", "2", "--on-hang", "kill"] if story == "wait" else []
        mpi.record(trace, 2, program, story, flags=flags)

    return recording_once(tmp_path_factory.mktemp("solver"), record)


@pytest.fixture(scope="session")
def generated(built_viewer, tmp_path_factory):
    """200 ranks by 1,000 collectives, as generated_run.hpp tells."""
    trace = tmp_path_factory.mktemp("generated") / "generated.db"
    assert jobs.run([GENERATOR, trace, 200, 1000]).returncode == 0
    return trace


@pytest.fixture
def live_job(tmp_path):
    """Starts a story under `lockstep run`. It makes calls until the returned gate file exists, and then goes wrong."""
    started = []

    def start(story, trace, *flags):
        mpi = jobs.MPIS[0]
        gate = tmp_path / "gate"
        command = mpi.command(4, mpi.compile(STORIES), story, gate)
        started.append(jobs.start([jobs.LOCKSTEP, "run", "-o", trace, *flags, "--", *command]))
        return started[-1], gate

    yield start
    for job in started:
        jobs.kill(job)
        jobs.finish(job)
