"""Python's frames are read from the interpreter's memory, so each installed version is compared with itself."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from paths.installing import PROGRAMS, paths
from support.jobs import MPIS, query

KNOWN_VERSIONS = range(9, 15)


def installed_pythons():
    found = {Path(sys.executable), *Path.home().glob(".pyenv/versions/3.*/bin/python3")}
    found |= {Path(path) for minor in KNOWN_VERSIONS if (path := shutil.which(f"python3.{minor}"))}
    real = {path.resolve() for path in found}
    names = {f"python3.{minor}" for minor in KNOWN_VERSIONS}
    return sorted(path for path in real if path.name in names and path.parent.name != "shims")


pytestmark = [
    pytest.mark.parametrize("mpi", MPIS[:1], ids=lambda mpi: mpi.name),
    pytest.mark.parametrize("python", installed_pythons(), ids=lambda python: python.name),
]


def told(frames):
    (file, line, function), *callers = frames
    text = f"lib_norm, called from {file}:{line} in {function}"
    return text + (", from " if callers else "") + ", ".join(f"{file}:{line}" for file, line, _ in callers)


def test_a_call_without_the_gil_has_the_lines_that_python_reports(mpi, library, trace, python):
    result = mpi.record(trace, 1, python, PROGRAMS / "frames.py", library)
    assert result.returncode == 0, result.stderr
    expected = [told(frames) for frames in json.loads(result.stdout)]
    assert len(expected) > 80
    assert paths(trace) == expected


def test_a_crash_has_the_lines_of_its_thread(mpi, library, trace, tmp_path, python):
    lines = ["import ctypes, os, threading", f"ctypes.CDLL({os.fspath(library)!r}, ctypes.RTLD_GLOBAL).lib_start()"]
    lines += ["def load(): os.abort()", "def work(): load()", "threading.Thread(target=work).start()"]
    (tmp_path / "crash.py").write_text("\n".join(lines))
    assert mpi.record(trace, 1, python, tmp_path / "crash.py").returncode != 0
    ((path,),) = query(trace, "SELECT path FROM stacks WHERE failure IS NOT NULL")
    assert re.search(r"crash.py:3 in load, from crash.py:4$", path)
