"""The machine that a test's job runs on: the stand-ins here, and a real GPU when tests/gpu runs the same test."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from python_hooks.pythons import ENVIRONMENT, TORCH_LIMIT_S
from support.jobs import BUILD, PATIENCE_S, alarms, check, lockstep

PROGRAMS = Path(__file__).parent / "programs"
LIBRARIES = BUILD / "tests/lib"
NCCL_LOG = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,COLL"}
# The releases that the stand-in can act as, by their newest profiler interface.
RELEASES = {"none": 22105, "v3": 22602, "v4": 22705, "v5": 22809, "v6": 22902}
LIMIT_S = max(TORCH_LIMIT_S, PATIENCE_S)

# After how many steps each rank's host synchronises.
IN_STEP = (1, 1, 1)
ODD_RANK_AHEAD = (1, 8, 2)
OTHERS_AHEAD = (8, 1, 4)


@dataclass(frozen=True)
class Job:
    command: list
    source: Path
    environment: dict


@dataclass(frozen=True)
class Gpu:
    is_real: bool
    devices: int
    environment: dict

    def need(self, devices):
        if self.devices < devices:
            pytest.skip(f"needs {devices} GPUs")
        return devices

    def record(self, trace, *command, env=None, flags=()):
        environment = {**self.environment, **(env or {})}
        return lockstep("run", "-o", trace, *flags, "--", *command, env=environment, cwd=trace.parent, timeout=LIMIT_S)

    def job(self, driver, scenario, periods=IN_STEP, **env):
        """The training loop. A driver is "linked", "static" or "dlsym" for the one in C, "ctypes" or "torch"."""
        if driver == "torch":
            source = PROGRAMS / "torch_training.py"
            command = [sys.executable, source, "cuda" if self.is_real else "stand-in"]
            return Job([*command, scenario, *periods], source, {**self._torch_environment(), **env})
        if driver == "ctypes":
            source = PROGRAMS / "ctypes_training.py"
            return Job([sys.executable, source, scenario, *periods], source, {**ENVIRONMENT, **self.environment, **env})
        command = [BUILD / f"tests/bin/training_{driver}", scenario, *periods]
        return Job(command, PROGRAMS / "training.c", {**self.environment, **env})

    def run(self, trace, job, *flags):
        command = ["run", "-o", trace, *flags, "--", *job.command]
        return lockstep(*command, env=job.environment, cwd=trace.parent, timeout=LIMIT_S)

    def _torch_environment(self):
        preloaded = ["libcut_network.so"]
        if not self.is_real:
            preloaded += ["stand-ins/libnccl_stand_in.so", "libwatchdog_abort.so"]
        return {
            **ENVIRONMENT,
            **(self.environment if self.is_real else {}),
            "LD_PRELOAD": " ".join(str(LIBRARIES / name) for name in preloaded),
            "TORCH_FR_DUMP_TEMP_FILE": "nccl_trace_rank_",
            # PyTorch would wait a minute for the dumps.
            "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 750,
            "TORCH_NCCL_COORD_CHECK_MILSEC": 100,
        }


STAND_IN = Gpu(False, 4, {"LD_LIBRARY_PATH": LIBRARIES / "stand-ins"})


def release(interface):
    return {"STAND_IN_NCCL_VERSION": RELEASES[interface]}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def causes(path):
    """The kinds and suspects of the errors and warnings."""
    return [(each["kind"], each["suspects"]) for each in alarms(path)]


def notes(path):
    return " ".join(each["message"] for each in check(path)["findings"] if each["severity"] == "note")
