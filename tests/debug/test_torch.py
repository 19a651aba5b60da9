"""One rank of a torch.distributed job, alone."""

import sys
from pathlib import Path

import pytest
from debug.rerunning import FOLLOWED, FULL_DATA, lines_of_rank, rerun
from python_hooks.pythons import ENVIRONMENT, TORCH_LIMIT_S, record, torchrun
from support.jobs import ROOT, alarms, line_of, lockstep, query

PROGRAMS = Path(__file__).parent / "programs"
EVERY_CALL = PROGRAMS / "torch_every_call.py"


def rerun_python(trace, rank, *arguments, env=None):
    return rerun(trace, rank, sys.executable, *arguments, env={**ENVIRONMENT, **(env or {})}, timeout=TORCH_LIMIT_S)


def assert_prints_the_same(job, trace, rank, *arguments, env=None):
    alone = rerun_python(trace, rank, *arguments, env=env)
    assert alone.returncode == 0, alone.stderr
    assert FOLLOWED in alone.stderr
    assert "lockstep/hooks" not in alone.stderr
    expected = [line for line in job.stdout.splitlines() if line.startswith(f"rank {rank} ")]
    assert expected
    assert alone.stdout.splitlines() == expected


@pytest.fixture(scope="module")
def every_call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_call")
    trace = folder / "job.db"
    job = record(trace, EVERY_CALL, folder / "store", flags=[*FULL_DATA, "--payload-only", "rank=1"])
    assert job.returncode == 0, job.stderr
    return job, trace


def test_every_call_and_a_ddp_loop_get_their_results_bit_for_bit(every_call):
    job, trace = every_call
    assert "rank 1 impatient: Operation timed out!" in job.stdout
    assert "rank 1 loss 11: 0x" in job.stdout
    assert_prints_the_same(job, trace, 1, EVERY_CALL, "/no/such/store")


def test_the_rank_whose_data_is_kept_is_recorded_like_the_others(every_call):
    _, trace = every_call
    assert alarms(trace) == []
    sql = "SELECT seq, op, path FROM calls WHERE rank = ? AND comm = 'default_pg' AND parent IS NULL ORDER BY seq"
    assert query(trace, sql, 1) == query(trace, sql, 2) != []


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ("shape", 1, ["differs from the record of rank 1", "float32[8]", "float32[7]"]),
        pytest.param("data", 1, ["passes other data to Allreduce #0 on default_pg"], marks=pytest.mark.slow),
        pytest.param("store", 2, ["cannot feed Store.get"], marks=pytest.mark.slow),
        pytest.param("nccl", 2, ["cannot feed a PyTorch group on nccl"], marks=pytest.mark.slow),
    ],
)
def test_a_changed_program_stops_and_is_told_why(every_call, change, status, words):
    alone = rerun_python(every_call[1], 1, EVERY_CALL, "/no/such/store", change)
    assert (alone.returncode, alone.stdout) == (status, ""), alone.stderr
    assert [word for word in words if word not in alone.stderr] == [], alone.stderr


def test_a_rank_whose_data_was_not_kept_is_refused(every_call):
    alone = rerun_python(every_call[1], 2, EVERY_CALL, "/no/such/store")
    assert alone.returncode == 2
    assert "--payload-only rank=2" in alone.stderr


@pytest.mark.slow
def test_unseeded_ddp_fsdp_and_pipeline_ranks_reach_their_losses(trace):
    program = PROGRAMS / "torch_training.py"
    job = record(trace, *torchrun(3), program, flags=FULL_DATA)
    assert job.returncode == 0, job.stderr
    # PowerSGD makes its calls from gloo's threads.
    assert alarms(trace) == []
    for rank in (0, 1):
        assert_prints_the_same(job, trace, rank, program, env={"OMP_NUM_THREADS": 2})


@pytest.mark.slow
def test_a_wait_fails_as_it_did_in_the_job(trace, tmp_path):
    program = PROGRAMS / "torch_lost_peer.py"
    job = record(trace, program, tmp_path / "store", flags=FULL_DATA)
    assert job.returncode != 0
    alone = rerun_python(trace, 0, program, "/no/such/store")
    assert alone.stdout.splitlines() == lines_of_rank(job.stdout, 0)[:1] == ["rank 0 waits with 3"]
    (error,) = [line for line in alone.stderr.splitlines() if line.startswith("RuntimeError: ")]
    assert error in job.stderr
    assert f"line {line_of(program, 'work.wait()').partition(':')[2]}, in main" in alone.stderr


@pytest.mark.slow
def test_a_spawned_rank_runs_in_the_parent_and_ends_where_ddp_waited_in_vain(trace, tmp_path):
    program = PROGRAMS / "torch_spawned.py"
    switches = {"TORCH_DIST_INIT_BARRIER": 1}
    job = record(trace, program, tmp_path / "job", flags=FULL_DATA, env=switches)
    alone = rerun_python(trace, 0, program, tmp_path / "rerun", env={**switches, "TORCH_DISTRIBUTED_DEBUG": "DETAIL"})
    assert alone.stdout.splitlines() == lines_of_rank(job.stdout, 0), job.stderr + alone.stderr
    assert alone.stdout.endswith(" on cpu:gloo\nrank 0 has launched its bucket\n")
    assert alone.returncode == 1
    assert "the record ends in Allreduce" in alone.stderr


def test_pdb_shows_the_guilty_variable_of_ragged_all_reduce(trace):
    program = ROOT / "samples/ragged_all_reduce/broken.py"
    assert record(trace, *torchrun(3), program, flags=FULL_DATA).returncode != 0
    commands = "p 'rows', rows.shape\nup\np 'own', own_rows, len(indices)\nquit\n"
    debug = ["debug", trace, "--rank", 2, "--", sys.executable, program]
    alone = lockstep(*debug, stdin_text=commands, env=ENVIRONMENT, timeout=TORCH_LIMIT_S)
    assert "about to call Allreduce #38" in alone.stderr
    for text in ("-> dist.all_reduce(rows)", "('rows', torch.Size([77, 1]))", "('own', 3877, 77)"):
        assert text in alone.stdout


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["not_in_group/broken.py", "not_in_group/fixed.py", "ragged_all_reduce/fixed.py"])
def test_a_sample_prints_what_it_did_in_the_job(trace, sample):
    program = ROOT / "samples" / sample
    job = record(trace, *torchrun(3), program, flags=FULL_DATA)
    assert job.returncode == 0, job.stderr
    for rank in (1, 2):
        alone = rerun_python(trace, rank, program)
        assert alone.returncode == 0, alone.stderr
        # torchrun's workers write a line and its end apart, so the job's lines may run together.
        (line,) = alone.stdout.splitlines()
        assert line.startswith(f"rank {rank} ")
        assert line in job.stdout
