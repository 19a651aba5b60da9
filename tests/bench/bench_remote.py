"""What `lockstep view HOST:TRACE` moves: the bytes on ssh's TCP connection, counted by a relay on loopback."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

from support import jobs
from support.far_host import SSHD, FarHost
from support.waiting import wait_until
from support.window import GENERATOR, VIEWER, Viewer, virtual_display

# Enough for one frame to be built, sent and shown, so that each action costs its own.
PAUSE_S = 0.4
SIGNS_OF_LIFE_BYTES = 200


def settle(host):
    def still():
        before = host.bytes_down
        time.sleep(1.5)
        return host.bytes_down - before < SIGNS_OF_LIFE_BYTES

    wait_until(still)


def report(name, host, action, times, unit="each"):
    down, up = host.bytes_down, host.bytes_up
    for step in range(times):
        action(step)
        time.sleep(PAUSE_S)
    down, up = (host.bytes_down - down) / times, (host.bytes_up - up) / times
    print(f"  {name:<38}{down / 1000:8.2f} kB down {up / 1000:8.2f} kB up  {unit}", flush=True)


def report_second(name, host):
    report(name, host, lambda _: time.sleep(1 - PAUSE_S), 5, "a second")


@contextlib.contextmanager
def opened(display, folder, trace, *flags):
    with (
        tempfile.TemporaryDirectory(dir=folder) as own,
        contextlib.closing(FarHost(own)) as host,
        Viewer(display, own, "--ssh", host.ssh, *flags, f"cluster:{trace}", describe=False) as viewer,
    ):
        wait_until(lambda: display.pixel(600, 3) != (0, 0, 0) and host.bytes_down > 50_000)
        yield host, viewer


def measure(display, folder, ranks, collectives):
    trace = folder / f"{ranks}.db"
    jobs.output_of(GENERATOR, trace, ranks, collectives, "killed", timeout=600)
    jobs.lockstep("check", trace, timeout=600)
    print(f"{ranks:,} ranks by {collectives:,} collectives, a trace of {trace.stat().st_size / 1e6:.1f} MB")
    with opened(display, folder, trace) as (host, viewer):
        # The banner of the trace's error is the first red thing there.
        wait_until(lambda: display.pixel(1, 50) == (0xFF, 0x78, 0x47))
        settle(host)
        print(f"  {'login and opening':<38}{host.bytes_down / 1000:8.2f} kB down {host.bytes_up / 1000:8.2f} kB up")
        report_second("idle", host)
        report("pointing at a cell", host, lambda step: display.xdotool("mousemove", 520 + 60 * step, 165), 10)
        viewer.keys("u", "l")
        settle(host)
        report("selecting the call before", host, lambda _: viewer.keys("Left"), 10)
        display.xdotool("mousemove", 380, 250)
        report("scrolling the lanes by a notch", host, lambda _: viewer.wheel(-1), 10)
        report("switching to a view not seen yet", host, lambda step: viewer.keys("34562"[step]), 5)
        display.xdotool("mousemove", 800, 250)
        report("zooming the Timeline by a notch", host, lambda _: viewer.wheel(1), 10)
        viewer.keys("5", "Home", "space")
        report_second("playback", host)


def measure_live(display, folder):
    print("A running job of 4 ranks")
    mpi, trace = jobs.MPIS[0], folder / "live.db"
    command = mpi.command(4, mpi.compile(jobs.ROOT / "tests/viewer/stories.c"), "absent", folder / "gate")
    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *command])
    try:
        with opened(display, folder, trace, "--wait") as (host, viewer):
            time.sleep(4)
            report_second("following it in the Aligned view", host)
            viewer.keys("2")
            report_second("following it in the Timeline", host)
    finally:
        jobs.kill(job)
        jobs.finish(job)


if not VIEWER.exists() or not SSHD:
    print("needs the viewer and openssh-server")
    sys.exit()
with tempfile.TemporaryDirectory() as scratch, virtual_display(scratch) as screen:
    measure(screen, Path(scratch), 64, 500)
    measure(screen, Path(scratch), 16_384, 500)
    measure_live(screen, Path(scratch))
