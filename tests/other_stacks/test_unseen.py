"""`doctor` and `run` name a stack that goes unseen. A few lines stand in for each package."""

import sys

import pytest
from python_hooks.pythons import record
from support.jobs import alarms, lockstep

FUTURE_JAX = """
import sys, types
__version__ = "99.0.1"
class State:
    process_id, num_processes, client = 0, 1, None
    def initialize(self): pass
    def shutdown(self): pass
sys.modules["jax._src.distributed"] = types.SimpleNamespace(State=State)
"""


def install(folder, package, version, source=""):
    (folder / package).mkdir()
    (folder / package / "__init__.py").write_text(source)
    (folder / f"{package}-{version}.dist-info").mkdir()
    (folder / f"{package}-{version}.dist-info/METADATA").write_text(f"Name: {package}\nVersion: {version}\n")


@pytest.mark.parametrize(
    ("package", "version", "script", "problem", "fact"),
    [
        ("jax", "99.0.1", "import os, jax", "jax 99.0.1 go untraced", ""),
        ("jax", "99.0.1", "# import jax", "", "jax 99.0.1 go untraced"),
        ("jax", "0.10.2", "import jax", "", "traced on CPUs"),
        ("horovod", "0.19.5", "import horovod.torch as hvd", "horovod 0.19.5 go untraced", ""),
        ("horovod", "0.28.1", "import horovod.torch as hvd", "", "its calls from PyTorch"),
        ("horovod", "0.28.1", "import horovod.tensorflow.keras as hvd", "inside a TensorFlow graph", ""),
        ("horovod", "0.28.1", "@hvd.elastic.run", "Elastic Horovod", ""),
        ("tensorflow", "2.21.0", "tf.distribute.MultiWorkerMirroredStrategy()", "TensorFlow's own collectives", ""),
        ("tensorflow", "2.21.0", "import tensorflow", "", "TensorFlow's own collectives"),
    ],
)
def test_doctor_calls_it_a_problem_if_the_script_uses_it(tmp_path, package, version, script, problem, fact):
    install(tmp_path, package, version, "raise SystemExit('doctor imports no stack')")
    (tmp_path / "train.py").write_text(script)
    result = lockstep("doctor", sys.executable, tmp_path / "train.py", env={"PYTHONPATH": tmp_path})
    problems = [line for line in result.stdout.splitlines() if line.startswith("  problem: ")]
    assert [problem in line for line in problems] == ([True] if problem else []), result.stdout
    assert fact in result.stdout
    assert result.returncode == bool(problem)


def test_a_job_on_an_unknown_jax_runs_and_is_not_called_fine(tmp_path, trace):
    install(tmp_path, "jax", "99.0.1", FUTURE_JAX)
    result = record(trace, "-c", "import jax; jax.State().initialize(); print('ran')", env={"PYTHONPATH": tmp_path})
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "ran")
    (gap,) = alarms(trace)
    assert gap["kind"] == "coverage_gap"
    assert "jax 99.0.1" in gap["message"]
    assert "jax 99.0.1" in result.stdout + result.stderr
