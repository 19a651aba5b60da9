"""What the hooks make of a back end like NCCL's. tests/nccl has the jobs that reach NCCL itself."""

import pytest
from python_hooks.pythons import PROGRAMS, calls, record
from support.jobs import alarms, check, query

QUEUED = PROGRAMS / "torch_queued.py"
KERNELS = pytest.mark.parametrize(
    "flags", [pytest.param([], id="native"), pytest.param(["--payload", "hash"], id="python", marks=pytest.mark.slow)]
)


@KERNELS
def test_collectives_of_no_elements_take_no_place(trace, flags):
    result = record(trace, QUEUED, "empty_calls", flags=flags)
    assert (result.returncode, alarms(trace)) == (0, []), result.stderr
    assert [(call["seq"], call["op"]) for call in calls(trace)] == 2 * [(0, "allreduce"), (1, "alltoallv")]


@KERNELS
def test_a_refusal_is_reported_whatever_its_message_and_a_failure_is_none(trace, flags):
    record(trace, QUEUED, "errors", flags=flags)
    refusals = [finding for finding in alarms(trace) if finding["kind"] == "invalid_argument"]
    assert {tuple(finding["suspects"]) for finding in refusals} == {(1,)}
    assert sum(1 + finding["repeats"] for finding in refusals) == 3, refusals
    assert "Tensors must be contiguous" in str(refusals)


@pytest.mark.parametrize(
    "scenario", ["symmetric_operator", pytest.param("symmetric_rendezvous", marks=pytest.mark.slow)]
)
@KERNELS
def test_symmetric_memory_is_a_gap(trace, scenario, flags):
    result = record(trace, QUEUED, scenario, flags=flags)
    assert result.returncode == 0, result.stderr
    (finding,) = [finding for finding in check(trace)["findings"] if finding["kind"] != "straggler"]
    assert finding["kind"] == "coverage_gap" and "symm_mem" in finding["message"]


def test_the_guard_names_a_rank_that_stays_away(trace):
    result = record(trace, QUEUED, "absent", flags=["--guard", "--hang-after", "2"], cwd=trace.parent)
    assert result.returncode != 0 and "got past the guard" not in result.stdout
    assert "rank 0 waited 2 s for rank 1 to reach Allreduce #0 on default_pg. It goes on" in result.stderr
    assert "stops the job: rank 0 waited 2 s for rank 1 to reach Allreduce #1 on default_pg" in result.stderr
    assert [finding["suspects"] for finding in alarms(trace)] == [[1]]


def test_messages_stay_queued_and_pair_whatever_their_tags(trace):
    record(trace, QUEUED, "messages")
    assert query(trace, "SELECT op, shape, tag, state FROM messages ORDER BY rank, id") == [
        ("isend", "[2, 3]", 0, "queued"),
        ("send", "[4]", 0, "queued"),
        ("irecv", "[2, 3]", 0, "queued"),
        ("recv", "[5]", 0, "queued"),
    ]
    (finding,) = alarms(trace)
    assert finding["kind"] == "message_mismatch"
    assert finding["message"].startswith("Rank 0 sends float32[4], but rank 1 expects float32[5]. NCCL then hangs")


@pytest.mark.slow
def test_a_queued_message_ends_when_the_program_sees_that_it_has(trace):
    result = record(trace, QUEUED, "completed_message")
    assert result.returncode == 0, result.stderr
    assert query(trace, "SELECT op, state FROM messages ORDER BY rank") == [("isend", "queued"), ("irecv", "done")]
