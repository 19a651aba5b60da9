"""`lockstep doctor` names what would go untraced. Where an MPI or NCCL is linked in, a few symbols stand in for it."""

import re
import shutil
import subprocess
import sys

import pytest
from support import jobs, rounds

STAND_IN_MPI = "int MPI_Init(void) { return 0; } int PMPI_Init(void) { return 0; }"
MAIN = "int main(void) { return 0; }"


def build(path, source, *flags):
    subprocess.run(["cc", "-x", "c", "-", "-x", "none", "-o", path, *flags], input=source, text=True, check=True)
    return path


def problems(*command, **options):
    result = jobs.lockstep("doctor", *command, **options)
    found = [line for line in result.stdout.splitlines() if line.startswith("  problem: ")]
    assert result.returncode == (1 if found else 0), result.stderr
    return "\n".join(found)


def test_the_build_is_sound():
    result = jobs.lockstep("doctor")
    assert result.returncode == 0, result.stdout
    assert str(jobs.PRELOAD) in result.stdout
    assert result.stdout.count(": yes") == len(jobs.ABIS)


@pytest.mark.every_mpi
def test_a_program_is_found_behind_its_launcher_and_is_not_run(mpi):
    result = jobs.lockstep("doctor", *mpi.command(2, rounds.program(mpi)))
    assert result.returncode == 0, result.stdout
    assert f"traced by the {mpi.abi} back end" in result.stdout
    assert "total" not in result.stdout


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        (MAIN, ["-static"], "is statically linked"),
        (STAND_IN_MPI + MAIN, [], "MPI is linked statically"),
        ('const char* name = "MPIR_CVAR_DEBUG";' + MAIN, ["-s"], "MPI is linked statically"),
        ("int ncclAllReduce(void) { return 0; }" + MAIN, [], "NCCL is linked statically"),
    ],
)
def test_static_linking_is_a_problem(tmp_path, source, flags, expected):
    assert expected in problems(build(tmp_path / "app", source, *flags))


def test_an_unknown_abi_and_a_missing_library_are_problems(tmp_path):
    build(tmp_path / "libother.so", STAND_IN_MPI, "-shared", "-fPIC")
    app = build(tmp_path / "app", MAIN, "-Wl,--no-as-needed", f"-L{tmp_path}", "-lother")
    assert "unknown ABI" in problems(app, env={"LD_LIBRARY_PATH": tmp_path})
    assert "needs libother.so" in problems(app)


def test_a_missing_back_end_is_a_problem(mpi, tmp_path):
    for part in ["bin/lockstep", "lib/liblockstep.so"]:
        (tmp_path / part).parent.mkdir()
        shutil.copy(jobs.BUILD / part, tmp_path / part)
    result = jobs.run([tmp_path / "bin/lockstep", "doctor", rounds.program(mpi)])
    assert result.returncode == 1
    assert f"has the {mpi.abi} ABI, for which this Lockstep has no back end" in result.stdout
    assert "Python hooks are missing" in result.stdout


@pytest.mark.parametrize(
    ("options", "culprit"),
    [(["-I"], "-I"), (["-uE"], "-E"), (["-X", "dev", "-S"], "-S"), (["-u"], None), (["-Wignore::ImportWarning"], None)],
)
def test_python_options_that_skip_the_hooks(tmp_path, options, culprit):
    (tmp_path / "train.py").write_text("raise SystemExit(3)\n")
    found = problems(sys.executable, *options, "train.py", "-I", cwd=tmp_path)
    assert f"runs python {culprit}," in found if culprit else found == ""


def test_a_python_script_shows_its_interpreters_packages(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"#!{sys.executable} -I\n")
    result = jobs.lockstep("doctor", script)
    assert "train.py:1 runs python -I" in result.stdout
    assert "mpi4py in " in result.stdout and "traced by the" in result.stdout


def test_a_script_that_keeps_the_preload_is_no_problem(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text('# LD_PRELOAD=x\nexport LD_PRELOAD="$LD_PRELOAD:x.so"\nexport PYTHONPATH=src\n')
    assert problems(script).splitlines() == [
        f'  problem: {script}:3 replaces PYTHONPATH, which drops Lockstep from it. Write PYTHONPATH="$PYTHONPATH:...".'
    ]


def test_launcher_options_that_hold_back_variables_are_problems(tmp_path):
    script = tmp_path / "job.sh"
    harmless = ["srun --export=ALL,A=1", "mpiexec --envall", "mpiexec -genvlist LD_PRELOAD,A", "flux run --env=A=1"]
    harmful = ["srun --export=NONE", "mpiexec -genvnone", "mpiexec --envnone", "mpiexec -genvlist A", "env -i"]
    harmful += ["flux run --env=-*", "pbsdsh --"]
    script.write_text("".join(f"{launcher} ./app\n" for launcher in harmful + harmless))
    assert re.findall(r"job.sh:(\d+)", problems(script)) == [str(line + 1) for line in range(len(harmful))]


def test_bad_settings_are_problems():
    assert "LOCKSTEP_PAYLOAD" in problems(env={"LOCKSTEP_PAYLOAD": "all"})
    assert "/no/such/" in problems(env={"LOCKSTEP_TRACE": "/no/such/job.db"})


def test_a_program_that_does_not_exist_is_refused():
    result = jobs.lockstep("doctor", "./no-such-program")
    assert result.returncode == 2
    assert "no-such-program" in result.stderr
