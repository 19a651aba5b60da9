"""The window and `lockstep watch`, on real jobs that hang."""

import os
import pty
import select
import signal
from pathlib import Path

import pytest
from support import jobs
from support.waiting import wait_until

BARRIER = jobs.line_of(Path(__file__).with_name("stories.c"), "the last barrier")


class Reader:
    """What a file descriptor has given so far."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.text = ""

    def until(self, words):
        def arrived():
            if select.select([self.descriptor], [], [], 0)[0]:
                self.text += os.read(self.descriptor, 1 << 16).decode(errors="replace")
            return words in self.text

        wait_until(arrived, lambda: self.text)


def test_the_window_follows_a_job_into_a_standstill_and_outlives_it(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace)
    viewer.sees("Waiting for the job to start")
    job, gate = live_job("absent", trace)
    calls = int(viewer.until(lambda frame: frame.all("cell", "Bcast"), running="yes").state["calls"])
    viewer.until(lambda frame: frame.all("loop") and frame.all("cell", "Bcast"))
    viewer.keys("l")
    viewer.until(lambda frame: int(frame.state["calls"]) > calls + 80 and float(frame.state["first"]) > 10)
    viewer.until(lambda frame: frame.says("No faults so far") and frame.says("Live"))
    viewer.until(lambda frame: frame.all("text", " calls/s")[0].text != "0 calls/s")

    gate.touch()
    # On a loaded machine the job may stand still before all its ranks have arrived.
    viewer.until(lambda frame: frame.all("banner", "standstill") and len(frame.all("text", "s in Barrier")) == 3)
    viewer.press("Who waits for whom")
    frame = viewer.until(lambda frame: frame.texts("crowd") == ["rank 1: absent", "ranks 0,2-3: waiting"], view="Hang")
    assert frame.texts("arrow") == ["0,2-3 > 1"]
    assert frame.says(f"at {BARRIER}")
    viewer.press("ranks 0,2-3: waiting", "crowd")
    viewer.until(lambda frame: frame.state["call"].startswith("Barrier"), rank=0)

    jobs.kill(job)
    frame = viewer.until(running="no")
    assert not frame.all("banner", "standstill")
    viewer.keys("2")
    viewer.until(lambda frame: len(frame.all("open", "Barrier")) == 3)


def test_a_deadlock_is_found_while_the_job_runs_and_drawn_as_a_cycle(open_viewer, live_job, trace):
    viewer = open_viewer("--wait", trace)
    _, gate = live_job("cycle", trace)
    viewer.until(lambda frame: frame.all("cell"), finding=0)
    gate.touch()
    viewer.until(lambda frame: frame.all("finding", "deadlock"), running="yes", finding=1)
    viewer.keys("3")
    viewer.until(lambda frame: sorted(frame.texts("cycle")) == ["0 > 1", "1 > 0"] and frame.says("in Recv"))


@pytest.mark.parametrize("has_file", [False, True], ids=["spool-only", "empty-file"])
def test_the_window_and_watch_wait_for_a_job_that_has_only_claimed_its_trace(open_viewer, live_job, trace, has_file):
    Path(f"{trace}.spool").mkdir()
    if has_file:
        trace.touch()
    viewer = open_viewer("--wait", trace)
    watch = jobs.start([jobs.LOCKSTEP, "watch", trace])
    try:
        Reader(watch.stderr.fileno()).until("waiting for the job to start")
        viewer.sees("Waiting for the job to start")
        live_job("absent", trace)
        viewer.until(lambda frame: frame.all("cell", "Bcast"), running="yes")
        Reader(watch.stdout.fileno()).until("job.db: ")
    finally:
        jobs.kill(watch)


def test_watch_tells_of_a_standstill_in_a_pipe_and_on_a_terminal(live_job, trace):
    job, gate = live_job("cycle", trace)
    wait_until(trace.exists)
    piped = jobs.start([jobs.LOCKSTEP, "watch", trace, "--interval", "0.2"])
    terminal, its_other_end = pty.openpty()
    on_terminal = jobs.start([jobs.LOCKSTEP, "watch", trace], stdout=its_other_end, env={"TERM": "xterm"})
    try:
        screen = Reader(terminal)
        screen.until("Bcast #")
        assert "calls/s" in screen.text and "deadlock" not in screen.text
        gate.touch()
        screen.until("STANDSTILL")
        screen.until("deadlock")
        on_terminal.send_signal(signal.SIGTERM)
        screen.until("\033[?1049l")
        assert jobs.finish(on_terminal).returncode == 1

        once = jobs.lockstep("watch", trace, "--once")
        assert once.returncode == 1
        assert "STANDSTILL" in once.stdout and f"at {BARRIER}" in once.stdout and "waits for rank 1" in once.stdout

        journal = Reader(piped.stdout.fileno())
        journal.until("STANDSTILL")
        journal.until("deadlock")
        assert "\033" not in journal.text
        assert job.poll() is None
        jobs.kill(job)
        result = jobs.finish(piped)
        assert result.returncode == 1 and ", ended" in result.stdout
    finally:
        for process in (piped, on_terminal):
            jobs.kill(process)
        os.close(terminal)
        os.close(its_other_end)


def test_watch_prints_the_report_of_a_finished_trace_and_names_a_missing_one(recorded, tmp_path):
    result = jobs.lockstep("watch", recorded("short_batch"))
    assert result.returncode == 1 and "count mismatch in Allreduce #38" in result.stdout
    result = jobs.lockstep("watch", tmp_path / "none.db")
    assert result.returncode == 2 and "none.db" in result.stderr
