"""Small programs after faults in public bug reports. The answers are model-labelled."""

from pathlib import Path

import pytest
from support import jobs

HERE = Path(__file__).parent
STOP_HANGS = ["--hang-after", "2", "--on-hang", "kill"]
CORRECT = sorted(path.stem for path in HERE.glob("ok_*.c"))

# The first finding's kind, severity and suspects, and a piece of the line that it must name.
FAULTY = {
    "count_empty_rank": ("count_mismatch", "error", [3], "MPI_Allreduce(part"),
    "dtype_same_width": ("dtype_mismatch", "error", [2], "MPI_Allreduce(&in"),
    "stray_broadcast": ("extra_call", "error", [0], "only rank 0 gets here"),
    "missing_rank_error_path": ("missing_rank", "error", [0], "MPI_Allreduce(&part"),
    "comm_create_subset": ("op_mismatch", "error", [0, 1, 2, 3], "MPI_Barrier(MPI"),
    "p2p_collective_cycle": ("deadlock", "error", [1, 2], "MPI_Allgather(&me"),
    "displs_overflow": ("count_overflow", "error", [0], "MPI_Gatherv(head"),
    "inflight_buffer_reuse": ("buffer_modified", "error", [2], "MPI_Ialltoall(scratch"),
    "order_same_signature": ("site_mismatch", "warning", [1], "&hits, 1"),
}


def record(mpi, trace, name, *flags):
    return mpi.record(trace, 4, mpi.compile(HERE / f"{name}.c"), flags=flags)


@pytest.mark.every_mpi
@pytest.mark.parametrize("name", FAULTY)
def test_the_only_finding_names_the_fault_the_rank_and_the_line(mpi, trace, name):
    kind, severity, suspects, code = FAULTY[name]
    result = record(mpi, trace, name, *STOP_HANGS, *(["--payload", "hash"] if kind == "buffer_modified" else []))
    found = [(each["kind"], each["severity"], each["suspects"], each["site"]) for each in jobs.alarms(trace)]
    line = jobs.line_of(HERE / f"{name}.c", code)
    # On some processors Intel MPI's stray call blocks, and then nothing shows that it was one too many.
    if kind == "extra_call" and jobs.query(trace, "SELECT 1 FROM calls WHERE site = ? AND exit_ns IS NULL", line):
        kind = "op_mismatch" if mpi.name.startswith("intel") else kind
    assert found == [(kind, severity, suspects, line)], result.stderr
    assert line in result.stderr
    assert (result.returncode != 0) == (severity == "error")
    assert jobs.lockstep("check", trace, "--strict").returncode == 1


@pytest.mark.parametrize("name", ["count_empty_rank", "dtype_same_width", "displs_overflow"])
@pytest.mark.every_mpi
def test_the_guard_stops_the_job_before_the_call(mpi, trace, name):
    result = record(mpi, trace, name, "--guard")
    first = jobs.alarms(trace)[0]
    assert (first["kind"], first["suspects"]) == (FAULTY[name][0], FAULTY[name][2])
    assert result.returncode != 0
    assert "wanted" not in result.stdout


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize(
    "flags",
    [
        pytest.param([], marks=pytest.mark.slow),
        pytest.param(["--payload", "full", "--repair"], marks=pytest.mark.slow),
        ["--guard", "--payload", "hash", "--stacks"],
    ],
    ids=" ".join,
)
def test_a_correct_program_raises_no_alarm(mpi, trace, name, flags):
    result = record(mpi, trace, name, *flags)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(": ok") == 4
    assert jobs.alarms(trace) == []


def test_stacks_name_the_caller_too(mpi, trace):
    result = record(mpi, trace, "missing_rank_error_path", "--stacks", *STOP_HANGS)
    caller = jobs.line_of(HERE / "missing_rank_error_path.c", "solver status")
    assert f"in solve, from {caller}\n" in result.stderr
    assert jobs.alarms(trace)[0]["groups"][0]["callers"][0] == f"{caller} in main"


def test_a_wrong_maximum_from_the_library_is_not_blamed_on_the_program(mpi, trace):
    assert record(mpi, trace, "lib_unsigned_max", "--payload", "hash").returncode == 0
    assert jobs.alarms(trace) == []


def test_a_crash_on_a_valid_call_says_that_the_arguments_agree(mpi, trace):
    result = record(mpi, trace, "lib_inplace_nonzero_root")
    if "root: ok" in result.stdout:
        assert jobs.alarms(trace) == []
    else:
        (finding,) = jobs.alarms(trace)
        assert (finding["kind"], finding["suspects"]) == ("died_in_call", [1])
        assert finding["message"].startswith("Rank 1 crashed with SIGSEGV inside the call. The arguments agree")
