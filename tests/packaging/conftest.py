import shutil
import subprocess

import pytest
from support import jobs


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has since been moved, to a path with a space."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", jobs.BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
    yield (folder / "first").rename(folder / "my tools")
    shutil.rmtree(folder)
