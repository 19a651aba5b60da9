"""Jobs that outlast the size cap: errors are told while they run and are never lost, and a drop accuses nobody."""

import json
from pathlib import Path

import pytest
from support import jobs
from support.waiting import wait_until

SOURCE = Path(__file__).with_name("long_job.c")
WRONG_TYPE = jobs.line_of(SOURCE, "the wrong type")
PHASES = 12
MPI = jobs.MPIS[0]


def errors(trace):
    return [finding for finding in jobs.alarms(trace) if finding["severity"] == "error"]


def record_unfolded(trace, scenario):
    """Leaves only a spool, whose ring has overwritten the oldest calls."""
    settings = {"LOCKSTEP_TRACE": trace, "LOCKSTEP_MAX_SIZE": "64K", "LOCKSTEP_SUPERVISED": 1}
    jobs.output_of(*MPI.command(3, MPI.compile(SOURCE), scenario), env={"LD_PRELOAD": jobs.PRELOAD, **settings})


def test_an_early_error_is_told_at_once_and_outlives_its_history(mpi, trace, background, tmp_path):
    run = background(
        "-o", trace, "--max-size", "256K", "--", *mpi.command(3, mpi.compile(SOURCE), "early_error", tmp_path)
    )
    run.wait_to_say("error: dtype mismatch in Allreduce #20")
    assert "the job is still running" in run.said()
    for phase in range(PHASES):
        wait_until((tmp_path / f"{phase}.reached").exists)
        jobs.output_of(jobs.LOCKSTEP, "fold", trace)
        (tmp_path / str(phase)).touch()
    result = run.finish()

    assert result.returncode == 1
    assert result.stderr.count("error: dtype mismatch") == 2, "once while it ran, and once in the report"
    assert "checked before" in result.stderr
    assert [(error["kind"], error["suspects"], error["site"]) for error in errors(trace)] == [
        ("dtype_mismatch", [2], WRONG_TYPE)
    ]
    joined = "SELECT rank, dtype FROM calls JOIN findings USING (comm_id, seq) WHERE findings.id = 1 ORDER BY rank"
    assert jobs.query(trace, joined) == [(0, "int32"), (1, "int32"), (2, "float32")]
    assert jobs.query(trace, "SELECT count(*) FROM calls WHERE seq = 3000") == [(0,)]
    assert "<- dtype_mismatch" in jobs.output_of(jobs.LOCKSTEP, "show", trace, "--seq", 20)
    assert "dtype" in jobs.lockstep("replay", trace, "--fixed").stdout


def test_a_skip_that_was_overwritten_unread_is_not_pinned_on_another_call(trace):
    record_unfolded(trace, "skip")
    (error,) = errors(trace)
    assert (error["suspects"], error["site"], error["seq"]) == ([2], None, None)
    assert "out of step" in error["title"] and "--max-size" in error["help"]


def test_a_rank_whose_history_was_overwritten_has_missed_no_call(trace):
    record_unfolded(trace, "one_busy_rank")
    (gap,) = jobs.alarms(trace)
    assert gap["kind"] == "coverage_gap" and "(rank 0)" in gap["title"]
    assert "before they could be checked" in gap["message"]


def test_a_correct_job_that_lost_calls_is_listed_and_replayed_as_correct(trace):
    record_unfolded(trace, "one_busy_rank")
    listing = jobs.output_of(jobs.LOCKSTEP, "show", trace)
    assert "not in the trace" in listing and "no call" not in listing and "never returned" not in listing
    replay = json.loads(jobs.output_of(jobs.LOCKSTEP, "replay", trace, "--all", "--json"))
    assert replay["outcome"] == "clean"


@pytest.fixture(scope="module")
def paged(tmp_path_factory):
    """Several pages of calls, in which rank 1 keeps passing a wrong count."""
    trace = tmp_path_factory.mktemp("paged") / "job.db"
    jobs.output_of(jobs.BUILD / "tests/bin/generate_spool", trace, 4, 200_000, "fault=1", "fault_every=1000")
    jobs.output_of(jobs.LOCKSTEP, "fold", trace)
    assert jobs.query(trace, "SELECT count(*) FROM pages")[0][0] >= 2
    return trace


def test_a_paged_trace_counts_every_repeat(paged):
    ((occurrences,),) = jobs.query(paged, "SELECT count(*) FROM calls WHERE rank = 1 AND site = 'solver.c:29'")
    assert (errors(paged)[0]["suspects"], errors(paged)[0]["repeats"]) == ([1], occurrences - 1)


def test_statistics_of_a_paged_trace_are_of_all_its_calls(paged):
    stats = json.loads(jobs.output_of(jobs.LOCKSTEP, "stats", paged, "--json"))
    sums = jobs.query(paged, "SELECT site || ' in solve', count(*), sum(exit_ns - enter_ns) FROM calls GROUP BY site")
    assert sorted((row["name"], row["calls"], row["total_ns"]) for row in stats["sites"]) == sorted(sums)


def test_exports_of_a_paged_trace_have_each_call_once(paged, tmp_path):
    jobs.output_of(jobs.LOCKSTEP, "export", paged, "--to", "csv", "-o", tmp_path / "calls.csv")
    with (tmp_path / "calls.csv").open() as rows:
        ids = sorted(int(row.partition(",")[0]) for row in list(rows)[1:])
    assert ids == [(rank << 40) + call for rank in range(4) for call in range(200_000)]


def test_show_finds_a_call_on_a_later_page(paged):
    ((op, site),) = jobs.query(paged, "SELECT op, site FROM calls WHERE rank = 0 AND comm_id = 0 AND seq = 90001")
    listing = jobs.output_of(jobs.LOCKSTEP, "show", paged, "--comm", "MPI_COMM_WORLD", "--seq", 90001)
    (row,) = [line for line in listing.splitlines() if line.startswith("  ")]
    assert row.split()[:4] == ["#90001", "ranks", "0-3", op.capitalize()] and site in row
