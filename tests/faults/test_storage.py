"""When the trace cannot be written, the job still gives its results, with one warning that names the path."""

import os
import random
import shutil

import pytest
from faults.trials import SEEDS, mpi_of
from support import jobs, rounds
from support.cluster import Host
from support.waiting import wait_until

# Enough calls to need more room than any trial has.
FILLER = 30_000
RANKS = 2


class Trial:
    def __init__(self, way, seed, folder):
        self.dice = random.Random(f"{way} {seed}")
        self.way, self.mpi = way, mpi_of(seed)
        self.folder = folder / "traces"
        self.folder.mkdir()
        self.trace = self.folder / "job.db"

    def start(self, *options, around_job=(), around_rank=(), env=None):
        job = self.mpi.command(RANKS, *around_rank, rounds.program(self.mpi), f"filler={FILLER}", *options)
        if self.way == "run":
            return jobs.start([*around_job, jobs.LOCKSTEP, "run", "-o", self.trace, "--", *job], env=env)
        preload = {"LD_PRELOAD": jobs.PRELOAD, "LOCKSTEP_TRACE": self.trace}
        return jobs.start([*around_job, *job], env={**preload, **(env or {})})

    def expect_results_and_one_warning(self, process, perhaps_first=None):
        result = jobs.finish(process)
        assert (result.returncode, result.stdout) == (0, rounds.output(RANKS)), result.stderr
        routine = ("lockstep: recording to", "lockstep: the trace is", "lockstep: there is no report, for the reason")
        own_lines = [line for line in result.stderr.splitlines() if line.startswith("lockstep:")]
        warnings = [line for line in own_lines if not line.startswith(routine)]
        if perhaps_first and len(warnings) == 2 and perhaps_first in warnings[0] and perhaps_first not in warnings[1]:
            del warnings[0]
        assert len(warnings) == 1, result.stderr
        assert str(self.trace) in warnings[0]
        assert "error:" not in result.stderr


@pytest.fixture(
    params=[(way, seed) for seed in SEEDS for way in ["run", "preload"]], ids=lambda pair: f"{pair[0]}-{pair[1]}"
)
def trial(request, tmp_path):
    return Trial(*request.param, tmp_path)


def test_full_disk(trial):
    size = 4096 * round(2 ** trial.dice.uniform(0, 6))
    with Host() as host:
        host.configure(
            ["ip", "link", "set", "lo", "up"],
            ["mount", "--no-mtab", "-t", "tmpfs", "-o", f"size={size}", "none", trial.folder],
        )
        trial.expect_results_and_one_warning(trial.start(around_job=host.command()))


def test_file_size_limit(trial):
    limit = ["prlimit", f"--fsize={round(2 ** trial.dice.uniform(12, 17))}"]
    # Their usual shared memory is a file too, so neither MPI would survive the limit.
    no_files = {"OMPI_MCA_btl": "self,tcp", "PMIX_MCA_gds": "hash", "UCX_TLS": "self,sysv", "MPIR_CVAR_NOLOCAL": 1}
    trial.expect_results_and_one_warning(trial.start(around_job=limit, env=no_files))


def test_unwritable_folder(trial):
    trial.folder.chmod(trial.dice.choice([0o555, 0o500, 0o000]))
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    try:
        trial.expect_results_and_one_warning(trial.start(around_job=as_a_user))
    finally:
        trial.folder.chmod(0o700)


def test_deleted_folder(trial, tmp_path):
    process = trial.start(f"gate={tmp_path}/gate")
    try:
        wait_until((tmp_path / "gate.reached").exists)
        doomed = trial.dice.choice([trial.folder, trial.folder / "job.db.spool"])
        wait_until(lambda: shutil.rmtree(doomed, ignore_errors=True) or not doomed.exists())
    finally:
        (tmp_path / "gate").touch()
    # The files go one by one, so a rank may miss its own before lockstep run misses the folder.
    trial.expect_results_and_one_warning(process, perhaps_first="The job goes on without being recorded")


@pytest.mark.parametrize(("flags", "started"), [(["--guard"], False), (["--error-exitcode", 3], True)])
def test_a_run_that_relies_on_the_trace_fails_without_one(flags, started):
    result = jobs.lockstep("run", "-o", "/proc/job.db", *flags, "--", "echo", "started")
    assert (result.returncode, bool(result.stdout)) == (125, started)
    assert "/proc/job.db" in result.stderr
