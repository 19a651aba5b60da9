"""How the hooks are switched on, and what they do where they cannot work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from python_hooks.pythons import (
    ENVIRONMENT,
    HOOKS_PATH,
    OPEN_MPI,
    PACKAGE_PATH,
    SYSTEM_PYTHON,
    TORCH_LIMIT_S,
    environment_for,
    record,
    record_mpi,
)
from support.jobs import PRELOAD, alarms, check, query, run

needs_open_mpi = pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")

BROADCAST = "import numpy; from mpi4py import MPI; MPI.COMM_WORLD.Bcast(numpy.ones((2, 3)))"
ALL_REDUCE = """
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
values = torch.ones(2, 3)
dist.all_reduce(values)
dist.all_reduce(values)
print("sum", values.sum().item())
"""


def other_pythons():
    """Every CPython from 3.9 that is on PATH or installed by pyenv."""
    found = [shutil.which(f"python3.{minor}") for minor in range(9, 20)]
    found += [str(path) for path in sorted(Path.home().glob(".pyenv/versions/3.*/bin/python3"))]
    test = "import sys; sys.exit(sys.version_info < (3, 9) or 't' in sys.abiflags)"
    return [
        python
        for python in filter(None, found)
        if subprocess.run([python, "-Sc", test], capture_output=True, check=False).returncode == 0
    ]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def shapes(trace):
    check(trace)
    return query(trace, "SELECT DISTINCT shape FROM calls WHERE shape IS NOT NULL")


def test_annotations_do_nothing_without_the_tracer(tmp_path):
    program = "import sys, lockstep; lockstep.label('loss'); lockstep.step(); print('lockstep.hooks' in sys.modules)"
    result = run([sys.executable, "-c", program], env={"PYTHONPATH": PACKAGE_PATH}, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr, os.listdir(tmp_path)) == (0, "False\n", "", [])


def test_a_label_must_be_text():
    result = run([sys.executable, "-c", "import lockstep; lockstep.label(3)"], env={"PYTHONPATH": PACKAGE_PATH})
    assert "TypeError: a label is a str, not int" in result.stderr


def test_every_python_loads_the_hooks_and_stays_silent(tmp_path):
    modules = "lockstep.hooks.mpi4py_calls, lockstep.hooks.heat_buffers, lockstep.hooks.torch_distributed"
    program = (
        f"import sys; assert 'lockstep.hooks' in sys.modules; import lockstep, {modules}; lockstep.label('\\udc80')"
    )
    for python in {sys.executable, *other_pythons()}:
        result = run([python, "-W", "error", "-c", program], env={"PYTHONPATH": HOOKS_PATH}, cwd=tmp_path)
        assert (python, result.returncode, result.stdout, result.stderr) == (python, 0, "", "")
    assert os.listdir(tmp_path) == []


def test_the_next_sitecustomize_runs_once(tmp_path):
    write(tmp_path / "sitecustomize.py", "print('theirs'); VALUE = 7")
    program = "import sys, sitecustomize; print(sitecustomize.VALUE, 'lockstep.hooks' in sys.modules)"
    result = run([sys.executable, "-c", program], env={"PYTHONPATH": f"{HOOKS_PATH}:{HOOKS_PATH}:{tmp_path}"})
    assert (result.stdout, result.stderr) == ("theirs\n7 True\n", "")


def test_debians_own_sitecustomize_still_runs():
    program = "import sys; print(getattr(sys.modules.get('sitecustomize'), '__file__', None))"
    own = run([SYSTEM_PYTHON, "-c", program]).stdout
    if own == "None\n":
        pytest.skip("this Python has none")
    assert run([SYSTEM_PYTHON, "-c", program], env={"PYTHONPATH": HOOKS_PATH}).stdout == own


def test_a_package_without_its_extension_warns_and_lets_python_run(tmp_path):
    shutil.copytree(PACKAGE_PATH, tmp_path / "python", ignore=shutil.ignore_patterns("_capture.*"))
    program = "import lockstep; lockstep.step(); print('ran')"
    result = run([sys.executable, "-c", program], env={"PYTHONPATH": tmp_path / "python/site"})
    assert result.stdout == "ran\n"
    assert result.stderr.count("lockstep: the Python hooks are off") == 1


@needs_open_mpi
@pytest.mark.parametrize(
    ("first_line", "environment"),
    [
        pytest.param("", {"LD_PRELOAD": PRELOAD, "PYTHONPATH": HOOKS_PATH}, id="preload-and-path"),
        pytest.param("import lockstep.hooks", {"PYTHONPATH": PACKAGE_PATH}, id="import-alone"),
        pytest.param(
            "import mpi4py.MPI, lockstep.hooks", {"LD_PRELOAD": PRELOAD, "PYTHONPATH": PACKAGE_PATH}, id="late-import"
        ),
    ],
)
def test_the_hooks_work_without_lockstep_run(trace, first_line, environment):
    command = OPEN_MPI.command(2, sys.executable, "-c", f"{first_line}\n{BROADCAST}")
    result = run(command, env={**environment_for(OPEN_MPI), **environment, "LOCKSTEP_TRACE": trace})
    assert result.returncode == 0, result.stderr
    assert shapes(trace) == [("[2, 3]",)]


@needs_open_mpi
def test_an_import_that_comes_too_late_says_so(trace):
    command = OPEN_MPI.command(1, sys.executable, "-c", f"import mpi4py.MPI, lockstep.hooks\n{BROADCAST}")
    result = run(command, env={**environment_for(OPEN_MPI), "PYTHONPATH": PACKAGE_PATH, "LOCKSTEP_TRACE": trace})
    assert result.returncode == 0
    assert "Import lockstep.hooks first" in result.stderr


def test_importing_the_hooks_after_torch_records_it_and_leaves_a_whole_trace(trace):
    program = f"import torch, torch.distributed as dist, lockstep.hooks\n{ALL_REDUCE}"
    result = run(
        [sys.executable, "-c", program],
        env={**ENVIRONMENT, "PYTHONPATH": PACKAGE_PATH, "LOCKSTEP_TRACE": trace},
        timeout=TORCH_LIMIT_S,
    )
    assert result.returncode == 0, result.stderr
    assert query(trace, "SELECT seq, shape FROM calls") == [(0, "[2, 3]"), (1, "[2, 3]")]


def test_a_pytorch_that_takes_no_kernels_gives_one_warning_and_a_gap(trace):
    # Before 2.4, Library.impl had no with_keyset.
    older = "torch.__version__ = '2.3.0'; torch.library.Library.impl = lambda self, name, function, key='': None"
    result = record(trace, "-c", f"import torch, torch.distributed as dist\n{older}\n{ALL_REDUCE}")
    assert (result.returncode, "sum 6.0" in result.stdout) == (0, True)
    assert result.stderr.count("cannot hook torch") == 1
    (finding,) = alarms(trace)
    assert finding["kind"] == "coverage_gap"
    assert "torch.distributed is not recorded" in finding["message"]


@needs_open_mpi
def test_packages_of_unknown_versions_still_import(trace, tmp_path):
    for package, module in (("heat", "core/communication"), ("torch", "distributed/distributed_c10d")):
        write(tmp_path / package / "__init__.py", "__version__ = '99.0'")
        write(tmp_path / package / f"{module}.py", "rewritten = True")
    imports = "from heat.core.communication import rewritten; from torch.distributed.distributed_c10d import rewritten"
    result = record_mpi(OPEN_MPI, trace, 1, write(tmp_path / "main.py", f"{imports}\n{BROADCAST}"))
    assert result.returncode == 0, result.stderr
    gaps = " ".join(finding["message"] for finding in check(trace)["findings"] if finding["kind"] == "coverage_gap")
    for package in ("heat", "torch"):
        assert result.stderr.count(f"lockstep: Lockstep cannot hook {package} 99.0") == 1
        assert f"cannot hook {package} 99.0" in gaps
    assert shapes(trace) == [("[2, 3]",)]


@needs_open_mpi
def test_an_installed_library_is_skipped_unless_it_is_the_program(trace, tmp_path):
    packages = tmp_path / "site-packages"
    write(packages / "trainer.py", "from mpi4py import MPI\ndef sync(): MPI.COMM_WORLD.Barrier()\nsync()")
    program = write(tmp_path / "main.py", "import trainer\n\ntrainer.sync()")
    for arguments, expected in (([program], ["main.py:1", "main.py:3"]), (["-m", "trainer"], ["trainer.py:2"])):
        environment = {**environment_for(OPEN_MPI), "PYTHONPATH": packages}
        OPEN_MPI.record(trace, 1, sys.executable, *arguments, flags=["--force"], env=environment)
        assert [
            site for (site,) in query(trace, "SELECT site FROM calls WHERE op = 'barrier' ORDER BY seq")
        ] == expected


@needs_open_mpi
def test_stacks_tell_the_callers_of_a_wrapper_apart(trace, tmp_path):
    lines = ["from mpi4py import MPI", "def wrapper(): MPI.COMM_WORLD.Barrier()"]
    lines += [f"def {name}(): wrapper()\n{name}()" for name in ("first_caller", "second_caller")]
    record_mpi(OPEN_MPI, trace, 1, write(tmp_path / "main.py", "\n".join(lines)), flags=["--stacks"])
    stacks = query(trace, "SELECT body FROM places WHERE site = 'main.py:2'")
    assert sorted((b"first_caller" in body, b"second_caller" in body) for (body,) in stacks) == [(0, 1), (1, 0)]
