"""Starts ranks (trial_rank.cpp) whose spools reach other hosts through a file server's stand-in."""

import contextlib
import ctypes
import mmap
import os
import shlex
import signal
import struct
import subprocess

from support import jobs, rounds
from support.waiting import wait_until

RANK = jobs.BUILD / "tests/bin/trial_rank"
COPIER = jobs.BUILD / "lib/lockstep/lockstep-copier"
STAND_IN = jobs.BUILD / "tests/lib/libfile_server_stand_in.so"

# As in tracer/spool/header.hpp.
PREPARED, COPY_STATE = 1, 9
LAGGING, LEVEL, FINAL = 1, 2, 3


def live_words(spool, rank):
    """The words of a spool file's header that are kept current."""
    for path in spool.glob(f"{rank}-*.calls"):
        with path.open("rb") as file:
            return struct.unpack("24x13Q", file.read(128).ljust(128, b"\0"))
    return (0,) * 13


class Link(ctypes.Structure):
    """As in server_link.h."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("slept_ns", "cut_off_ns", "broken", "copier_pid", "calls", "messages", "position"),
            *("promised_calls", "promised_messages", "stopped_ns"),
        )
    )


class Trial:
    def __init__(self, rank, process, link):
        self.rank, self.process, self.link = rank, process, link

    def copier(self):
        return wait_until(lambda: self.link.copier_pid)

    def kill_copier(self):
        if rounds.is_alive(self.copier()):
            os.kill(self.copier(), signal.SIGKILL)

    def wait_for_end(self):
        self.process.wait(jobs.PATIENCE_S)
        wait_until(lambda: not rounds.is_alive(self.copier()))


class Trials(contextlib.AbstractContextManager):
    """One job. Its ranks write to `cache`, and the file server has `trace`. Copiers start once `gate` exists."""

    def __init__(self, folder, cache, ranks):
        self.trace, self.cache, self.ranks = folder / "server/job.db", cache, ranks
        self.spool, self.links, self.gate = folder / "server/job.db.spool", folder / "links", folder / "gate"
        self.spool.mkdir(parents=True)
        self.links.mkdir()
        self.gate.touch()
        self.environment = {"LD_PRELOAD": STAND_IN, "STAND_IN_SERVER": self.spool, "STAND_IN_LINKS": self.links}
        self.copier = folder / "copier"
        start = shlex.join(["env", *(f"{name}={value}" for name, value in self.environment.items()), str(COPIER)])
        gate = shlex.quote(str(self.gate))
        self.copier.write_text(f"#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.05; done\nexec {start}\n")
        self.copier.chmod(0o755)
        self.started = []

    def start(self, rank, fate, host=None):
        with (self.links / str(rank)).open("w+b") as file:
            file.truncate(ctypes.sizeof(Link))
            link = Link.from_buffer(mmap.mmap(file.fileno(), 0))
        words = [RANK, self.cache / "job.db", rank, self.ranks, self.copier, fate]
        streams = {"stdin": subprocess.PIPE, "stdout": None, "stderr": None}
        process = jobs.start(host.command(*words) if host else words, env=self.environment, yielding=False, **streams)
        self.started.append(Trial(rank, process, link))
        return self.started[-1]

    def batches(self, fate_of, hosts=(None,), size=20):
        """Starts all ranks, some at a time, on the hosts in turn."""
        for first in range(0, self.ranks, size):
            ranks = range(first, min(first + size, self.ranks))
            yield [self.start(rank, fate_of(rank), hosts[rank // 2 % len(hosts)]) for rank in ranks]

    def __exit__(self, *error):
        self.gate.touch()
        for trial in self.started:
            trial.process.kill()
            trial.process.wait()
            trial.process.stdin.close()
