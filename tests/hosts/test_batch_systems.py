"""What `lockstep run` does for launchers that are not installed here, going by their manuals."""

import shutil

import pytest
from support import jobs

NEEDED = {"LD_PRELOAD", "LOCKSTEP_TRACE", "LOCKSTEP_RUN_ID", "LOCKSTEP_GUARD", "PYTHONPATH"}


def seen_by_the_launcher(name, folder, **environment):
    return jobs.lockstep("run", "--guard", "--", "printenv", name, env=environment, cwd=folder).stdout.strip()


@pytest.mark.parametrize("name", ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"])
@pytest.mark.parametrize(("given", "kept"), [("NONE", ""), ("none", ""), ("NIL", ""), ("MINE,X=1", "MINE,X=1,")])
def test_the_tracers_variables_join_a_restricted_slurm_export_list(tmp_path, name, given, kept):
    exported = seen_by_the_launcher(name, tmp_path, **{name: given})
    assert exported.startswith(f"{kept}ASAN_OPTIONS,")
    assert set(exported.split(",")) >= NEEDED


@pytest.mark.parametrize("given", ["ALL", "all", "ALL,X=1", "X=1,ALL"])
def test_a_slurm_export_list_with_all_stays(tmp_path, given):
    assert seen_by_the_launcher("SLURM_EXPORT_ENV", tmp_path, SLURM_EXPORT_ENV=given) == given


def test_the_tracers_variables_join_the_list_of_pals_only_where_it_counts(tmp_path):
    assert set(seen_by_the_launcher("PALS_ENVLIST", tmp_path, PALS_ENVALL=0).split(",")) >= NEEDED
    assert set(seen_by_the_launcher("PALS_ENVLIST", tmp_path, PALS_ENVLIST="MINE").split(",")) >= {"MINE", *NEEDED}
    assert seen_by_the_launcher("PALS_ENVLIST", tmp_path, PALS_ENVALL=1) == ""


def test_under_lsf_the_tracer_comes_first_in_the_preloads_of_spectrum_mpi(tmp_path):
    name = "OMPI_LD_PRELOAD_PREPEND"
    preloads = seen_by_the_launcher(name, tmp_path, LSB_JOBID=7, **{name: "mine.so"}).split(":")
    assert (preloads[0], preloads[-1]) == (str(jobs.PRELOAD), "mine.so")
    assert seen_by_the_launcher(name, tmp_path, LSB_JOBID="") == ""


@pytest.mark.parametrize(
    ("parent", "environment", "is_rank"),
    [
        ("slurmstepd", {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2}, True),
        ("slurmstepd", {"SLURM_PROCID": 0}, False),
        ("flux-shell", {"FLUX_TASK_RANK": 0, "FLUX_JOB_SIZE": 2}, True),
        ("flux-shell", {"FLUX_TASK_RANK": 0, "FLUX_JOB_SIZE": 1}, False),
        ("palsd", {"PALS_RANKID": 0}, True),
        ("bash", {"PALS_RANKID": 0}, False),
        ("jsm", {"JSM_NAMESPACE_RANK": 0, "JSM_NAMESPACE_SIZE": 2}, True),
    ],
)
def test_run_knows_when_a_launcher_has_started_it_for_each_rank(tmp_path, parent, environment, is_rank):
    launcher = shutil.copy("/bin/sh", tmp_path / parent)
    result = jobs.run([launcher, "-c", '"$0" run -- true; exit', jobs.LOCKSTEP], env=environment, cwd=tmp_path)
    assert ("started once for each rank" in result.stderr) == is_rank
