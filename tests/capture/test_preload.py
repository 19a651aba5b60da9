"""The library under plain LD_PRELOAD."""

import re
import shutil
import subprocess

import pytest
from capture.scenarios import PROGRAMS, build, column, endings, preloaded
from support import rounds
from support.jobs import PRELOAD, check, finish, run, start


def test_other_programs_notice_nothing(tmp_path):
    result = preloaded(["bash", "-c", "echo one | tr o O; (exit 3); echo $?; python3 -c 'print(2)'"], cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "One\n3\n2\n", "")
    assert list(tmp_path.iterdir()) == []


def test_two_jobs_at_once_leave_a_finished_trace_each(mpi, tmp_path):
    program = build(mpi, "details")
    jobs = {
        ranks: start(mpi.command(ranks, program, "stacks"), cwd=tmp_path, env={"LD_PRELOAD": PRELOAD})
        for ranks in (2, 3)
    }
    traces = []
    for ranks, job in jobs.items():
        result = finish(job)
        assert (result.returncode, result.stdout) == (0, "")
        (name,) = re.findall(r"^lockstep: recording to (.*/lockstep-details-\w+\.db)$", result.stderr, re.MULTILINE)
        assert (tmp_path / name).exists()
        assert check(name)["calls"] == 3 * ranks
        assert endings(name) == [("exited", 0)] * ranks
        traces.append(tmp_path / name)
    assert sorted(tmp_path.iterdir()) == sorted(traces)


def test_another_runs_trace_is_kept_and_bad_settings_are_named(mpi, trace):
    program = build(mpi, "details")
    preloaded(mpi.command(1, program, "stacks"), cwd=trace.parent, LOCKSTEP_TRACE=trace.name)
    before = trace.read_bytes()
    command = mpi.command(2, program, "stacks")
    result = preloaded(command, cwd=trace.parent, LOCKSTEP_TRACE=trace.name, LOCKSTEP_PAYLOAD="all")
    assert result.returncode == 0
    assert result.stderr.count("LOCKSTEP_PAYLOAD takes hash or full, so 'all' is ignored") == 1
    (other,) = re.findall(r"belongs to another run, so this one is recorded to (.*)", result.stderr)
    assert trace.read_bytes() == before
    assert column(other, "SELECT DISTINCT rank FROM calls ORDER BY 1") == [0, 1]


def test_a_trace_that_cannot_be_written_costs_one_warning(mpi, tmp_path):
    (tmp_path / "file").touch()
    command = mpi.command(3, build(mpi, "every_form"), "every_form")
    result = preloaded(command, cwd=tmp_path, LOCKSTEP_TRACE="file/job.db", LOCKSTEP_PAYLOAD="full")
    assert result.returncode == 0, result.stderr
    (warning,) = result.stderr.splitlines()
    assert "file/job.db" in warning


@pytest.mark.every_mpi
def test_a_job_whose_back_end_was_not_built_runs_on_with_one_warning(mpi, tmp_path):
    alone = shutil.copy(PRELOAD, tmp_path)
    result = run(mpi.command(2, rounds.program(mpi)), env={"LD_PRELOAD": alone}, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, rounds.output(2)), result.stderr
    (warning,) = result.stderr.splitlines()
    assert f"liblockstep_mpi_{mpi.abi}.so" in warning and "-DLOCKSTEP_MPICC" in warning
    assert warning.endswith("MPI calls are not recorded.")


def test_an_unknown_abi_passes_through_with_one_warning(tmp_path):
    source = PROGRAMS / "other_mpi.c"
    library, program = tmp_path / "libother.so", tmp_path / "program"
    subprocess.run(["cc", "-shared", "-fPIC", "-DLIBRARY", source, "-o", library], check=True)
    subprocess.run(["cc", source, library, "-o", program], check=True)
    result = preloaded([program], cwd=tmp_path)
    assert result.returncode == sum(range(1, 9))
    unknown = "has neither Open MPI's ABI, nor MPICH's, nor MPI 5's"
    assert result.stderr == f"lockstep: {library} {unknown}. MPI calls are not recorded.\n"
    assert sorted(tmp_path.iterdir()) == [library, program]
