import shutil
import subprocess
import sys

import pytest
from support import jobs
from support.mpis import CACHE


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has since been moved, to a path with a space."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", jobs.BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
    yield (folder / "first").rename(folder / "my tools")
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """What `./dev wheel` makes of this build."""
    python = CACHE / "wheel/bin/python"
    if not python.exists():
        pytest.skip(f"needs {python}, which ./dev test --full installs")
    folder = tmp_path_factory.mktemp("dist")
    jobs.output_of(python, jobs.ROOT / "packaging/make_wheel.py", jobs.BUILD, folder, timeout=400)
    (wheel,) = folder.iterdir()
    yield wheel
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def wheel_prefix(wheel, tmp_path_factory):
    """A virtual environment of this machine that has the wheel."""
    venv = tmp_path_factory.mktemp("venv")
    jobs.output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    jobs.output_of(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-index", wheel)
    yield venv
    shutil.rmtree(venv)
