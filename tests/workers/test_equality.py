"""Workers make the trace that the serial fold makes."""

import sys

import pytest
from nccl.gpus import LIMIT_S, STAND_IN
from python_hooks.pythons import ENVIRONMENT, PROGRAMS, TORCH_LIMIT_S
from random_programs import generator, messages
from support import jobs, rounds
from support.waiting import wait_until
from workers.folds import assert_same, fold, generate, spool_of, twin_of, unfolded

FIRST_MPI = jobs.MPIS[:1]
PATTERNS = ["nonblocking", "alltoallv", "experts", "varying", "comms", "datatypes", "outstanding"]


def fold_and_compare(mpi, trace, workers):
    twin = twin_of(trace)
    files = len(list(spool_of(trace).glob("*.calls")))
    report = fold(mpi, trace, workers, "--ended")
    assert report["finished"]
    assert sum(report["files_by_worker"]) == files > 0
    assert_same(trace, twin)
    return report


@pytest.mark.every_mpi
@pytest.mark.parametrize("workers", [1, 3])
def test_on_a_generated_job_with_a_fault(mpi, trace, workers):
    generate(trace, 96, 1500, "fault=37")
    report = fold_and_compare(mpi, trace, workers)
    assert [(each["kind"], each["suspects"]) for each in jobs.alarms(trace)] == [("count_mismatch", [37])]
    assert all(report["files_by_worker"])
    assert report["calls_checked_by_digest"] > 96 * 1500 * 0.8
    assert report["bytes"]["digests"] <= report["bytes"]["rows"] / 4


@pytest.mark.slow
@pytest.mark.parametrize("mpi", FIRST_MPI, ids=lambda mpi: mpi.name)
@pytest.mark.parametrize(
    "options", [*([f"pattern={each}"] for each in PATTERNS), ["fault=3", "fault_every=2500"]], ids=str
)
def test_on_generated_jobs_of_every_pattern(mpi, trace, options):
    """On so few ranks, the serial fold uses no digests."""
    generate(trace, 12, 6000, *options)
    report = fold_and_compare(mpi, trace, 2)
    assert report["calls_checked_by_digest"] > 0 or options[0] in ("pattern=comms", "fault=3")


@pytest.mark.parametrize("mpi", FIRST_MPI, ids=lambda mpi: mpi.name)
def test_when_the_size_cap_has_dropped_calls(mpi, trace):
    generate(trace, 4, 30_000, "max_size=256K", "fault=2")
    fold_and_compare(mpi, trace, 3)
    assert jobs.query(trace, "SELECT min(seq) > 0 FROM calls WHERE op = 'barrier'") == [(1,)]


@pytest.mark.parametrize("batch", range(4 if jobs.FULL else 1))
def test_on_random_programs_with_faults(mpi, trace, batch):
    size, seeds = 3 + batch % 2, range(700_000 + 10 * batch, 700_010 + 10 * batch)
    program, _ = generator.build(mpi, trace.parent, seeds, size, faulty=True, transport=False)
    jobs.run(unfolded(trace, mpi.command(size, program), ["--payload", "full"] if batch % 2 == 0 else []))
    fold_and_compare(mpi, trace, 4)
    assert len(jobs.alarms(trace)) > 1


def test_on_random_programs_with_messages(mpi, trace):
    program, _ = messages.build(mpi, trace.parent, range(700_000, 700_008), 3)
    jobs.output_of(*unfolded(trace, mpi.command(3, program), ["--messages", "--payload", "hash"]))
    fold_and_compare(mpi, trace, 4)
    assert jobs.query(trace, "SELECT count(*) > 20 FROM messages") == [(1,)]


def test_on_a_long_job_with_checksums(mpi, trace):
    jobs.output_of(*unfolded(trace, mpi.command(2, rounds.program(mpi), "rounds=12000"), ["--payload", "hash"]))
    assert fold_and_compare(mpi, trace, 2)["calls_checked_by_digest"] > 20_000


def test_on_a_crash(mpi, trace):
    program, _ = generator.build(mpi, trace.parent, [700_000], 3, ending="rank_failed")
    jobs.run(unfolded(trace, mpi.command(3, program, 700_000)))
    fold_and_compare(mpi, trace, 4)
    assert jobs.alarms(trace)[0]["kind"] == "rank_failed"
    assert jobs.query(trace, "SELECT count(*) > 0 FROM stacks WHERE failure NOT NULL") == [(1,)]


def test_on_a_job_that_hangs_with_serial_folds_in_between(mpi, trace):
    gate = trace.with_name("gate")
    job = jobs.start(unfolded(trace, mpi.command(3, rounds.program(mpi), f"gate={gate}", "absent=2", "late=300")))
    try:
        wait_until(gate.with_suffix(".reached").exists)
        twin = twin_of(trace)
        assert not fold(mpi, trace, 4)["finished"]
        gate.touch()
        wait_until(lambda: fold(mpi, trace, 4) and [each["kind"] for each in jobs.alarms(trace)] == ["deadlock"])
    finally:
        jobs.kill(job)
        jobs.finish(job)
    assert fold(mpi, trace, 2, "--wait", jobs.PATIENCE_S)["finished"]
    jobs.output_of(jobs.LOCKSTEP, "fold", twin)
    assert rounds.verdicts(trace) == rounds.verdicts(twin) == [("deadlock", [0, 2], 307)]
    # A live fold knows the counter's rate less well, so the times differ a little.
    for columns in ["id, comm, seq, op, count, path, exit_ns NOT NULL FROM calls", "rank, op, state FROM messages"]:
        assert jobs.query(trace, f"SELECT {columns} ORDER BY id") == jobs.query(twin, f"SELECT {columns} ORDER BY id")


@pytest.mark.parametrize("mpi", FIRST_MPI, ids=lambda mpi: mpi.name)
@pytest.mark.parametrize("scenario", ["messages", "graph"])
def test_on_nccl(mpi, trace, scenario):
    job = STAND_IN.job("linked", scenario)
    jobs.output_of(*unfolded(trace, job.command), env=job.environment, cwd=trace.parent, timeout=LIMIT_S)
    fold_and_compare(mpi, trace, 4)
    assert jobs.query(trace, "SELECT count(*) > 0 FROM calls WHERE finished_ns NOT NULL") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize("mpi", FIRST_MPI, ids=lambda mpi: mpi.name)
def test_on_pytorch(mpi, trace):
    command = unfolded(trace, [sys.executable, PROGRAMS.parents[1] / "workers/training.py"])
    jobs.output_of(*command, env=ENVIRONMENT, cwd=trace.parent, timeout=TORCH_LIMIT_S)
    assert fold_and_compare(mpi, trace, 2)["calls_checked_by_digest"] > 0
    assert [each["kind"] for each in jobs.alarms(trace)] == ["shape_mismatch"]
