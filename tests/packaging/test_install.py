"""Each way to install Lockstep runs the main job, with the checkout and the build folder out of reach."""

import json
import os
import shutil
import sys

import pytest
from support import jobs, rounds
from support.cluster import Host
from support.jobs import output_of

MPI = jobs.MPIS[0]
PYTHON_JOB = """
import numpy
from mpi4py import MPI
from lockstep import collectives
print(collectives.all_reduce(numpy.ones((2, 3))).sum())
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, numpy.ones((4, 5)))
"""


def run_main_job(lockstep, folder):
    """Records, checks, replays and draws a job with a mismatch, and traces a Python job."""
    shutil.copy(rounds.program(MPI), folder / "app")
    with Host() as host:
        hidden = dict.fromkeys([jobs.BUILD, jobs.ROOT])
        host.configure(
            ["ip", "link", "set", "lo", "up"],
            *(["mount", "--no-mtab", "-t", "tmpfs", "-o", "ro", "none", path] for path in hidden),
        )

        def run(*command):
            return jobs.run(host.command(*command, cwd=folder), yielding=False)

        job = run(lockstep, "run", "-o", "job.db", "--", *MPI.command(3, "./app", "wrong=2", "rounds=8"))
        assert job.returncode == 1, job.stderr
        assert "dtype mismatch in Allreduce #7" in job.stderr and rounds.ALLREDUCE in job.stderr
        assert json.loads(run(lockstep, "replay", "job.db", "--json").stdout)["outcome"] == "wrong_result"
        assert run(lockstep, "doctor", "./app").returncode == 0
        if (jobs.BUILD / "bin/lockstep-viewer").exists():
            view = run("xvfb-run", "--auto-servernum", lockstep, "view", "job.db", "--screenshot", "job.png")
            assert view.returncode == 0, view.stderr
            assert (folder / "job.png").read_bytes().startswith(b"\x89PNG")

        job = run(lockstep, "run", "-o", "python.db", "--", *MPI.command(1, "/usr/bin/python3", "-c", PYTHON_JOB))
        assert (job.returncode, job.stdout) == (0, "6.0\n"), job.stderr
    shapes = jobs.query(folder / "python.db", "SELECT shape FROM calls WHERE op = 'allreduce' AND parent IS NULL")
    assert [json.loads(shape) for (shape,) in shapes] == [[2, 3], [4, 5]]


def test_a_moved_installation_runs_the_main_job(prefix, tmp_path):
    link = tmp_path / "lockstep"
    link.symlink_to(prefix / "bin/lockstep")
    run_main_job(link, tmp_path)


@pytest.mark.slow
def test_the_debian_package_runs_the_main_job(tmp_path):
    output_of("cpack", "--config", jobs.BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path, timeout=120)
    (package,) = tmp_path.glob("lockstep_*.deb")
    assert "libsqlite3-0" in output_of("dpkg-deb", "--field", package, "Depends")
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    run_main_job(tmp_path / "root/usr/bin/lockstep", tmp_path)


@pytest.mark.slow
def test_the_self_contained_wheel_runs_the_main_job(wheel_prefix, tmp_path):
    run_main_job(wheel_prefix / "bin/lockstep", tmp_path)


@pytest.mark.slow
def test_a_wheel_built_from_a_git_url_runs_the_main_job(tmp_path):
    repository, scratch, venv = tmp_path / "repository", tmp_path / "scratch", tmp_path / "venv"
    shutil.copytree(jobs.ROOT, repository, ignore=shutil.ignore_patterns(".*", "build", "build-*", "dist", "tests"))
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in [["init"], ["add", "."], ["commit", "-m", "Copy"]]:
        output_of(*git, *step)

    # With the dev preset's flags and relative paths, the compiler cache already has the objects.
    scratch.mkdir()
    cached = {
        "CC": "cc",
        "CXX": "c++",
        "TMPDIR": scratch,
        "CCACHE_BASEDIR": scratch,
        "CCACHE_NOHASHDIR": 1,
        "SKBUILD_BUILD_DIR": "build",
        "CMAKE_ARGS": "-DLOCKSTEP_WERROR=ON",
        "CMAKE_BUILD_PARALLEL_LEVEL": os.cpu_count(),
        **{f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ["C", "CXX", "CUDA"]},
    }
    pip = [sys.executable, "-m", "pip"]
    output_of(
        *pip, "wheel", "--no-build-isolation", "-w", tmp_path, f"git+{repository.as_uri()}", env=cached, timeout=600
    )
    shutil.rmtree(repository)
    (wheel,) = tmp_path.glob("lockstep-*.whl")

    output_of(sys.executable, "-m", "venv", "--without-pip", venv)
    output_of(*pip, "--python", venv / "bin/python", "install", "--no-index", wheel)
    assert str(venv) in output_of(venv / "bin/python", "-c", "import lockstep; print(lockstep.__file__)", cwd="/")
    run_main_job(venv / "bin/lockstep", tmp_path)
