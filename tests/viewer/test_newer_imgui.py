"""The viewer against Dear ImGui 1.92 from conda-forge, as well as the distribution's."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import jobs


@pytest.mark.slow
def test_it_builds_and_works_against_imgui_1_92(built_viewer, tmp_path):
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep/imgui-1.92"
    if not (prefix / "include/imgui.h").exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba to fetch Dear ImGui 1.92")
        channel = ["--override-channels", "-c", "conda-forge"]
        fetched = jobs.run(["micromamba", "create", "-qy", "-p", prefix, *channel, "imgui=1.92"], timeout=240)
        assert fetched.returncode == 0, fetched.stderr

    # Beside the usual viewer, so that it finds the rest of the build.
    viewer = jobs.BUILD / "bin/viewer-with-other-imgui"
    far_viewer = jobs.BUILD / "bin/headless-viewer-with-other-imgui"
    for command in (
        ["cmake", jobs.BUILD, f"-DLOCKSTEP_OTHER_IMGUI={prefix}"],
        ["cmake", "--build", jobs.BUILD, "--target", viewer.name, far_viewer.name],
    ):
        built = jobs.run(command, timeout=480)
        assert built.returncode == 0, built.stdout + built.stderr
    assert str(prefix / "lib/libimgui") in jobs.run(["ldd", viewer]).stdout

    here = Path(__file__).parent
    near = [here / "test_finished_trace.py", here / "test_opening.py", "-k", "guilty or zoom or fold or remembers"]
    far = [here / "test_remote.py", "-k", "clicks"]
    # Over ssh, each end meets the usual ImGui at the other.
    for tests, environment in [
        (near, {"LOCKSTEP_TEST_VIEWER": viewer}),
        (far, {"LOCKSTEP_TEST_VIEWER": viewer}),
        (far, {"LOCKSTEP_REMOTE_COMMAND": far_viewer}),
    ]:
        command = [sys.executable, "-m", "pytest", "--basetemp", tmp_path / "tests", *tests]
        tested = jobs.run(command, env=environment, cwd=jobs.ROOT, timeout=120)
        assert tested.returncode == 0, tested.stdout
