"""The entries below the user's line in Python programs."""

import re
import sys
import textwrap

import pytest
from paths.installing import PROGRAMS, paths
from support.jobs import BUILD, LOCKSTEP, MPIS, line_of, lockstep, output_of, query

OPEN_MPI = next((mpi for mpi in MPIS if mpi.name == "openmpi"), None)
needs_open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="mpi4py loads Open MPI")
ENVIRONMENT = {"MPI4PY_MPIABI": "openmpi", "PYTHONPYCACHEPREFIX": BUILD / "tests/pycache", "GLOO_SOCKET_IFNAME": "lo"}

PACKAGES = {
    "coach/__init__.py": """
        import contextlib, spread
        def logged(function):
            def wrapper(*arguments): return function(*arguments)
            return wrapper
        class Trainer:
            @logged
            def train(self): self._loop()
            def _loop(self):
                self.step()
                with self.evaluating(): pass
            def step(self, again=True): self.step(False) if again else spread.average()
            @contextlib.contextmanager
            def evaluating(self): yield spread.gather()
        """,
    "coach/__main__.py": "import coach\ncoach.Trainer().train()",
    "spread.py": """
        from mpi4py import MPI
        def exchange(): MPI.COMM_WORLD.Barrier()
        def average(): exchange()
        def gather(): exchange()
        """,
}
TRAINING = ["Trainer.train > Trainer.step > average", "Trainer.train > Trainer.evaluating > gather"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip())
    return path


def barriers(trace, folder, *command, flags=()):
    for name, text in PACKAGES.items():
        write(folder / "site-packages" / name, text)
    variables = {**ENVIRONMENT, "PYTHONPATH": folder / "site-packages"}
    result = OPEN_MPI.record(trace, 1, sys.executable, *command, flags=flags, env=variables)
    assert result.returncode == 0, result.stderr
    return paths(trace, "op = 'barrier'")


@needs_open_mpi
@pytest.mark.parametrize("start", ["", "import lockstep.hooks.script_sites as s; s.script_site_here = lambda: None"])
def test_the_called_package_has_its_public_functions_and_deeper_ones_their_entry(trace, tmp_path, start):
    """Also where the hooks must walk the frames themselves, as in an unknown version."""
    program = write(
        tmp_path / "main.py", f"import coach; {start}\nclass Job:\n  def run(): coach.Trainer().train()\nJob.run()"
    )
    assert barriers(trace, tmp_path, program) == [
        f"{entries}, called from main.py:3 in run, from main.py:4" for entries in TRAINING
    ]


@needs_open_mpi
@pytest.mark.parametrize("folder", ["torch", "heat", "lockstep", "bin"])
def test_a_folder_is_no_package_by_its_name_alone(trace, tmp_path, folder):
    program = write(tmp_path / folder / "main.py", "import spread\nspread.gather()")
    assert barriers(trace, tmp_path, program) == ["gather > exchange, called from main.py:2 in <module>"]


@needs_open_mpi
def test_the_calls_of_an_installed_program_differ(trace, tmp_path):
    first, second = barriers(trace, tmp_path, "-m", "coach")
    assert first.startswith("spread.py:2 in exchange, from spread.py:3")
    assert second.startswith("spread.py:2 in exchange, from spread.py:4")


@needs_open_mpi
def test_own_makes_a_package_the_users(trace, tmp_path):
    program = write(tmp_path / "main.py", "import coach\ncoach.Trainer().train()")
    first, _ = barriers(trace, tmp_path, program, flags=["--own", tmp_path / "site-packages/coach"])
    assert first.startswith("average > exchange, called from __init__.py:11 in step, from __init__.py:11")


@needs_open_mpi
def test_a_generated_constructor_is_not_the_users_line(trace, tmp_path):
    write(
        tmp_path / "site-packages/options.py",
        "import dataclasses, spread\n@dataclasses.dataclass\nclass Options:\n  def __post_init__(_): spread.gather()",
    )
    program = write(tmp_path / "main.py", "import options\noptions.Options()")
    assert barriers(trace, tmp_path, program) == ["Options.__post_init__ > gather, called from main.py:2 in <module>"]


@needs_open_mpi
def test_composites_that_use_no_number_do_not_show_under_one(trace, tmp_path):
    lines = ["from mpi4py import MPI", "comm = MPI.COMM_WORLD", "comm.allreduce(1)"]
    lines += ["for _ in range(5): comm.allreduce(1)", "comm.allreduce(2)", "comm.Barrier()", "comm.Barrier()"]
    program = write(tmp_path / "main.py", "\n".join(lines))
    assert OPEN_MPI.record(trace, 2, sys.executable, program, env=ENVIRONMENT).returncode == 0
    shown = output_of(LOCKSTEP, "show", trace, "--comm", "MPI_COMM_WORLD")
    assert re.findall(r"(#.*?) +ranks", shown) == ["#0", "#1 x5", "#1.5", "#1.6", "#2", "#3"]


def test_under_pytorch_each_thread_has_its_own_path(trace):
    program = PROGRAMS / "background.py"
    result = lockstep("run", "-o", trace, "--", sys.executable, program, env=ENVIRONMENT, timeout=180)
    assert result.returncode == 0, result.stderr
    found = dict(query(trace, "SELECT count, path FROM calls WHERE op = 'allreduce' AND dtype = 'float32'"))
    assert re.fullmatch(r"distributed_c10d.py:\d+ in all_reduce.*", found.pop(1))
    inner, outer = line_of(program, "# for the main thread"), line_of(program, "# nested")
    assert found.pop(5).startswith(f"{inner} in backward, from {outer}")
    assert line_of(program, "# again") in found.pop(6)
    assert found == {
        2: f"Tensor.backward, called from {line_of(program, '# backward')} in <module>",
        3: f"{line_of(program, '# direct')} in <module>",
        4: f"{line_of(program, '# bare')} in on_a_bare_thread",
    }
