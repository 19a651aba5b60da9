"""What the wheel of `./dev wheel` holds, and what it asks of a machine and brings into a job."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from python_hooks import pythons
from support import jobs, rounds
from support.cluster import Cluster, Host
from support.jobs import output_of

pytestmark = pytest.mark.slow
MPI = jobs.MPIS[0]
BUNDLED = "lib/lockstep/bundled"
PRINT_LOADED_FILES = """
import sqlite3, numpy
from mpi4py import MPI
from lockstep import collectives
collectives.all_reduce(numpy.ones(3))
MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, numpy.ones(3))
print(open("/proc/self/maps").read())
"""
TORCH_JOB = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(5))
dist.destroy_process_group()
"""


def test_it_has_every_program_and_library_of_the_build(wheel_prefix):
    built = [path for folder in ["bin", "lib"] for path in (jobs.BUILD / folder).rglob("*") if path.is_file()]
    built = [path for path in built if not path.name.endswith("-with-other-imgui")]  # a test's own
    assert jobs.PRELOAD in built
    assert not [path for path in built if not (wheel_prefix / path.relative_to(jobs.BUILD)).exists()]


def test_the_manual_names_the_glibc_that_it_needs(wheel):
    (tag,) = re.findall(r"manylinux_2_\d+", wheel.name)
    manual = (jobs.ROOT / "docs/install.md").read_text()
    assert tag in manual and f"glibc 2.{tag.rpartition('_')[2]} or later" in manual


def test_it_bundles_nothing_that_must_be_the_machines_own(wheel_prefix):
    names = [path.name for path in (wheel_prefix / BUNDLED).iterdir()]
    assert any(name.startswith("libsqlite3-") for name in names)
    assert not [name for name in names if re.match(r"lib(mpi|open-pal|pmix|cuda|nccl|GL|X|xcb|python|stdc|gcc)", name)]


def test_each_bundled_library_and_font_has_its_licence(wheel_prefix):
    (folder,) = wheel_prefix.glob("lib/*/site-packages/*.dist-info/licenses/third-party")
    packages = dict(re.findall(r"^(\S+): (\S+), from ", (folder / "INDEX.txt").read_text(), re.MULTILINE))
    for path in [*(wheel_prefix / BUNDLED).iterdir(), *(wheel_prefix / "share/lockstep/fonts").iterdir()]:
        assert "copyright" in (folder / f"{packages[path.name]}.txt").read_text().lower()


def test_its_binaries_look_only_beside_themselves_and_after_the_users_path(wheel_prefix):
    files = [path for folder in ["bin", "lib"] for path in (wheel_prefix / folder).rglob("*") if path.is_file()]
    binaries = [path for path in files if not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF")]
    paths = re.findall(r"\((RPATH|RUNPATH)\).*\[(.*)\]", output_of("readelf", "--dynamic", *binaries))
    assert {kind for kind, _ in paths} == {"RUNPATH"}
    assert all(folder.startswith("$ORIGIN") for _, folders in paths for folder in folders.split(":"))


def test_no_bundled_library_enters_a_job(wheel_prefix, trace):
    flags = ["--stacks", "--guard", "--repair", "--payload", "full"]
    command = MPI.command(1, "/usr/bin/python3", "-c", PRINT_LOADED_FILES)
    loaded = output_of(wheel_prefix / "bin/lockstep", "run", "-o", trace, *flags, "--", *command)
    for own in ["lib/liblockstep.so", "lib/liblockstep_collectives.so", "lib/lockstep/python/lockstep/_capture"]:
        assert str(wheel_prefix / own) in loaded
    assert "/libsqlite3.so" in loaded and "/libzstd.so" in loaded
    assert BUNDLED not in loaded


def test_a_site_is_looked_up_with_the_hosts_libdw(wheel_prefix, trace):
    flags = ["--payload", "full", "--payload-only", f"site={rounds.ALLREDUCE}"]
    command = MPI.command(1, "env", "LD_DEBUG=files", rounds.program(MPI), "rounds=1")
    loaded = jobs.run([wheel_prefix / "bin/lockstep", "run", "-o", trace, *flags, "--", *command]).stderr
    assert re.search(r"calling init: \S+/libdw\.so\.1", loaded)
    assert BUNDLED not in loaded


def test_a_pytorch_job_of_another_environment_is_recorded_and_replayed(wheel_prefix, trace):
    def lockstep(*arguments):
        command = [wheel_prefix / "bin/lockstep", *arguments]
        return jobs.run(command, env=pythons.ENVIRONMENT, timeout=pythons.TORCH_LIMIT_S)

    job = lockstep(
        "run", "-o", trace, "--", sys.executable, *pythons.torchrun(2), "--no-python", sys.executable, "-c", TORCH_JOB
    )
    assert job.returncode == 0, job.stderr
    assert jobs.query(trace, "SELECT rank, shape FROM calls WHERE op = 'allreduce' ORDER BY 1") == [
        (0, "[5]"),
        (1, "[5]"),
    ]
    replay = lockstep("replay", trace, "--all", "--python", sys.executable, "--json")
    assert replay.returncode == 0, replay.stderr
    assert json.loads(replay.stdout).items() >= {"backend": "torch", "outcome": "clean"}.items()


def test_ranks_and_workers_on_other_hosts_find_it(wheel_prefix, mpi, tmp_path):
    lockstep = wheel_prefix / "bin/lockstep"
    with Host("head") as head, Host("node1") as one, Host("node2") as two:
        cluster = Cluster(tmp_path, head, one, two)
        command = cluster.mpirun(mpi, rounds.program(mpi), "wrong=3", "rounds=8")
        lines = output_of(lockstep, "env", "-o", tmp_path / "job.db")
        assert cluster.run(["bash", "-c", f"{lines}\n{shlex.join(map(str, command))}"]).returncode == 0
        launcher = shlex.join(map(str, cluster.mpirun(mpi, ranks_per_node=1)))
        fold = cluster.run([lockstep, "fold", "job.db", "--launcher", launcher])
        assert fold.returncode == 0, fold.stderr
    assert rounds.verdicts(tmp_path / "job.db") == [("dtype_mismatch", [3], 7)]


def test_the_viewer_draws_the_same_without_the_machines_fonts(wheel_prefix, trace, tmp_path):
    assert MPI.record(trace, 3, rounds.program(MPI), "wrong=2", "rounds=8").returncode == 1

    def picture(host, lockstep):
        view = [lockstep, "view", trace, "--screenshot", tmp_path / "job.png"]
        output_of(*host.command("xvfb-run", "--auto-servernum", *view), env={"HOME": tmp_path})
        return (tmp_path / "job.png").read_bytes()

    with Host() as host:
        with_fonts = picture(host, jobs.LOCKSTEP)
        host.configure(["mount", "--no-mtab", "-t", "tmpfs", "none", "/usr/share/fonts"])
        assert picture(host, jobs.LOCKSTEP) != with_fonts
        assert picture(host, wheel_prefix / "bin/lockstep") == with_fonts


def test_a_program_compiles_against_it_without_the_machines_dlpack(wheel_prefix, tmp_path):
    consumer = Path(__file__).with_name("consumer")
    search = {"PKG_CONFIG_PATH": wheel_prefix / "lib/pkgconfig"}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "lockstep", env=search))
    settings = [f"-DCMAKE_PREFIX_PATH={wheel_prefix}", f"-DCMAKE_CXX_COMPILER={MPI.cxx}"]
    with Host() as host:
        host.configure(["mount", "--no-mtab", "-t", "tmpfs", "none", "/usr/include/dlpack"])
        output_of(*host.command(MPI.cxx, "-std=c++20", consumer / "sum.cpp", "-o", tmp_path / "plain", *flags))
        output_of(*host.command("cmake", "-S", consumer, "-B", tmp_path, *settings))
        output_of(*host.command("cmake", "--build", tmp_path))
    for program in ["plain", "sum"]:
        assert output_of(*MPI.command(2, tmp_path / program)).split() == ["42", "42"]
