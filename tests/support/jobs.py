"""Builds and runs real jobs and the lockstep program, for tests and benchmarks."""

import atexit
import contextlib
import hashlib
import json
import logging
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.mpis import NEWER

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build"))
LOCKSTEP = BUILD / "bin/lockstep"
PRELOAD = BUILD / "lib/liblockstep.so"
FULL = bool(os.environ.get("LOCKSTEP_FULL_TESTS"))
# The limit of a wait, and of a job that names none. On a loaded machine the longest such job takes 15 s.
PATIENCE_S = float(os.environ.get("LOCKSTEP_TEST_PATIENCE_S", 60))

# Open MPI 4 may fail to start while another mpirun removes the folder that they share. So each suite has its own.
SESSIONS = Path(tempfile.mkdtemp(prefix="ompi-tests-"))
SESSIONS.chmod(0o1777)
atexit.register(shutil.rmtree, SESSIONS, ignore_errors=True)

JOB_ENVIRONMENT = {
    "OMPI_MCA_orte_tmpdir_base": str(SESSIONS),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # Probing for network hardware takes most of a short job's time, and so does the pause before killing ranks.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # Open MPI 4.1's other topology component sometimes hangs in MPI_Dist_graph_create.
    "OMPI_MCA_topo": "basic",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_odls_base_sigkill_timeout": "0",
    "TEST_SHM_TAG": str(os.getpid()),
    "I_MPI_PIN": "0",
    "I_MPI_FABRICS": "shm",
    "OMP_NUM_THREADS": "1",
}


def start(command, *, env=None, cwd=None, yielding=True, **options):
    """Starts a command in a session of its own. `yielding` makes waiting ranks give up their core."""
    environment = {**os.environ, **JOB_ENVIRONMENT, **{name: str(value) for name, value in (env or {}).items()}}
    if yielding:
        shim = BUILD / "tests/lib/libyield_when_idle.so"
        environment["LD_PRELOAD"] = f"{environment.get('LD_PRELOAD', '')} {shim}".strip()
        environment.update(OMPI_MCA_mpi_yield_when_idle="1", I_MPI_THREAD_YIELD="2", I_MPI_SPIN_COUNT="1")
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    words = [str(word) for word in command]
    return subprocess.Popen(
        words, env=environment, cwd=cwd, text=True, errors="replace", start_new_session=True, **streams
    )


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += [int(child) for child in listing.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


def kill(process):
    """Kills a started command and everything below it. Launchers put ranks in process groups of their own."""
    for pid in [process.pid, *descendants(process.pid)] if process.poll() is None else []:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Hung(AssertionError):
    """A job or a wait has reached its limit."""


def traces_below(pid):
    """The traces that a process and those below it record into."""
    traces = set()
    for process in (Path(f"/proc/{each}") for each in [pid, *descendants(pid)]):
        with contextlib.suppress(OSError):
            for entry in (process / "environ").read_bytes().split(b"\0"):
                name, _, value = os.fsdecode(entry).partition("=")
                if name == "LOCKSTEP_TRACE":
                    traces.add((process / "cwd").readlink() / value)
    return sorted(traces)


def where_ranks_stand(pid):
    """What a hung test prints: `lockstep watch --once` of every job below a process, which must still be running."""
    text = ""
    for trace in traces_below(pid):
        with start([LOCKSTEP, "watch", "--once", trace], stderr=subprocess.STDOUT) as watch:
            try:
                shown = watch.communicate(timeout=30)[0]
            except subprocess.TimeoutExpired:
                kill(watch)
                shown = "It hangs too.\n"
        text += f"$ lockstep watch --once {trace}\n{shown}"
    return text


def finish(process, timeout=PATIENCE_S, stdin_text=None):
    try:
        stdout, stderr = process.communicate(stdin_text, timeout=timeout)
    except subprocess.TimeoutExpired:
        ranks = where_ranks_stand(process.pid)
        kill(process)
        stdout, stderr = process.communicate(timeout=30)
        raise Hung(f"{process.args} still ran after {timeout:g} s\n{ranks}\n{stdout}\n{stderr}") from None
    # pytest shows this if the test fails, whatever it has asserted.
    logging.getLogger("jobs").info("%s ended with %s\n%s", process.args, process.returncode, (stderr or "")[-1500:])
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(command, *, timeout=PATIENCE_S, stdin_text=None, **options):
    if stdin_text is not None:
        options["stdin"] = subprocess.PIPE
    return finish(start(command, **options), timeout, stdin_text)


def output_of(*command, **options):
    """The standard output of a command that must succeed."""
    result = run(command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def lockstep(*arguments, **options):
    return run([LOCKSTEP, *arguments], **options)


def check(trace, *flags):
    """The parsed output of `lockstep check --json`."""
    result = lockstep("check", trace, "--json", *flags)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def alarms(trace):
    """The errors and warnings in a trace."""
    return [finding for finding in check(trace)["findings"] if finding["severity"] != "note"]


def query(trace, sql, *parameters):
    with contextlib.closing(sqlite3.connect(f"{Path(trace).resolve().as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql, parameters).fetchall()


def line_of(source, text):
    """The `file:line` of the one line of a source file that holds the text."""
    (number,) = [n for n, line in enumerate(Path(source).read_text().splitlines(), 1) if text in line]
    return f"{Path(source).name}:{number}"


@dataclass(frozen=True)
class Mpi:
    name: str
    abi: str
    cc: str
    cxx: str
    fortran: str
    mpirun: str
    options: tuple = ()  # for the compilers

    def compile(self, source, *flags):
        """Builds a C, C++ or Fortran program as a user would, once per content."""
        source = Path(source)
        if source.suffix.lower() == ".f90" and not self.fortran:
            pytest.skip(f"{self.name} has no Fortran compiler wrapper")
        flags = [str(flag) for flag in (*flags, *self.options)]
        headers = sorted(source.parent.glob("*.h*"))
        key = hashlib.sha256(b"".join(path.read_bytes() for path in [source, *headers]) + repr(flags).encode())
        program = BUILD / "tests/programs" / self.name / key.hexdigest()[:12] / source.stem
        if not program.exists():
            program.parent.mkdir(parents=True, exist_ok=True)
            compiler = {".c": [self.cc], ".cpp": [self.cxx, "-std=c++20"]}.get(source.suffix, [self.fortran])
            # Suites run side by side, and two may want the same program.
            with tempfile.TemporaryDirectory(dir=program.parent) as folder:
                subprocess.run([*compiler, "-g", str(source), "-o", program.name, *flags], cwd=folder, check=True)
                (Path(folder) / program.name).replace(program)
        return program

    def command(self, ranks, *program):
        return [self.mpirun, "-n", ranks, *program]

    def record(self, trace, ranks, *program, flags=(), **options):
        """Runs a job under `lockstep run`."""
        return lockstep("run", "-o", trace, *flags, "--", *self.command(ranks, *program), **options)


_BUILT_FOR = [Mpi(abi=entry["name"], **entry) for entry in json.loads((BUILD / "tests/mpis.json").read_text())]
ABIS = [mpi.abi for mpi in _BUILT_FOR]
# All tests run under these. Those marked `every_mpi` also run under the newer ones.
MPIS = [mpi for mpi in _BUILT_FOR if mpi.abi != "mpiabi"]
NEWER_MPIS = [Mpi(**entry) for entry in NEWER]
EVERY_MPI = MPIS + NEWER_MPIS
