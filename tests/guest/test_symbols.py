"""A function that no loaded library has looks absent."""

import subprocess
import sys

import pytest
from guest.habits import PROGRAMS, hook_names, preload
from python_hooks.pythons import environment_for
from support.jobs import alarms, output_of, query, run

WEAK, LOADER = PROGRAMS / "weak_references.c", PROGRAMS / "loader.c"
WITH_ALL_LIBRARIES = "-Wl,--no-as-needed"


def compile_to(path, compiler, *arguments):
    subprocess.run([compiler, WITH_ALL_LIBRARIES, *arguments, "-o", path], check=True)
    return path


def same_with_preload(*command, cwd, env=None):
    alone = run(command, cwd=cwd, env=env)
    traced = run(command, cwd=cwd, env={**(env or {}), **preload(cwd / "job.db")})
    assert (alone.returncode, alone.stderr) == (0, "")
    assert (traced.returncode, traced.stdout, traced.stderr) == (0, alone.stdout, "")
    return alone.stdout


@pytest.mark.parametrize("flags", ["-pie -Wl,-z,now", "-no-pie -Wl,-z,lazy"])
def test_weak_references_of_a_program_and_its_library(mpi, tmp_path, flags):
    library = compile_to(tmp_path / "libweak.so", mpi.cc, "-shared", "-fPIC", flags.split()[1], WEAK)
    program = compile_to(tmp_path / "program", mpi.cc, "-fPIC", *flags.split(), LOADER, WEAK, library)
    output = same_with_preload(program, cwd=tmp_path)
    assert output.count("\nPMPI_Barrier: in code 1, in data 1, by name 1") == 2
    assert output.count("ncclAllReduce: in code 0, in data 0, by name 0") == 2


def test_functions_appear_with_the_library_that_has_them(mpi, tmp_path):
    (tmp_path / "nccl.c").write_text("void ncclAllReduce(void) {}\n")
    nccl = compile_to(
        tmp_path / "nccl.so", "cc", "-shared", "-fPIC", "-Wl,--hash-style=sysv", tmp_path / "nccl.c", WEAK
    )
    with_mpi = compile_to(tmp_path / "with_mpi.so", mpi.cc, "-shared", "-fPIC", WEAK)
    program = compile_to(tmp_path / "program", "cc", LOADER, WEAK)
    lines = same_with_preload(program, with_mpi, nccl, cwd=tmp_path).splitlines()
    assert [line[-1] for line in lines if line.startswith("MPI_Barrier")] == ["0", "1", "1"]
    assert [line[-1] for line in lines if line.startswith("nccl")] == ["0", "0", "1"]


def test_a_profiled_program_sees_what_its_mpi_has(mpi, tmp_path):
    program = compile_to(tmp_path / "program", mpi.cc, "-pg", LOADER, WEAK)
    alone, traced = (output_of(program, cwd=tmp_path, env=env) for env in ({}, preload("job.db")))
    assert traced.partition("nccl")[0] == alone.partition("nccl")[0] != ""


def test_a_process_without_mpi_finds_no_hook(tmp_path):
    names = hook_names()
    script = "import ctypes, sys; own = ctypes.CDLL(None); print([name for name in sys.argv if hasattr(own, name)])"
    assert len(names) > 1000
    assert same_with_preload(sys.executable, "-c", script, *names, "exit", cwd=tmp_path) == "['exit']\n"


def test_only_repair_supplies_a_function(mpi, tmp_path):
    program = compile_to(tmp_path / "program", mpi.cc, LOADER, WEAK)
    alone = output_of(program).splitlines()
    repaired = output_of(program, env=preload("job.db", LOCKSTEP_REPAIR=1)).splitlines()
    assert set(repaired) == {line for line in alone if "Allreduce_c" not in line} | {
        "MPI_Allreduce_c: in code 1, in data 1, by name 1"
    }


def test_mpi4py_takes_the_same_path(mpi, trace):
    script = """
from mpi4py import MPI
try:
    MPI.COMM_WORLD.Barrier_init().Free()
    print("native")
except NotImplementedError:
    print("fallback")
MPI.COMM_WORLD.Barrier()
"""
    alone = output_of(*mpi.command(1, sys.executable, "-c", script), env=environment_for(mpi))
    traced = mpi.record(trace, 1, sys.executable, "-c", script, env=environment_for(mpi))
    assert (traced.returncode, traced.stdout) == (0, alone), traced.stderr
    assert alarms(trace) == []
    assert query(trace, "SELECT count(*) FROM calls WHERE op = 'barrier'") == [(1,)]
