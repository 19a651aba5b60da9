"""The report of each broken sample says what went wrong, on which rank, and at which line."""

import pytest
from python_hooks.pythons import record, record_mpi, summary, torchrun
from support.jobs import ROOT, alarms, line_of, lockstep


def broken(story):
    return ROOT / "samples" / story / "broken.py"


def test_ragged_all_reduce(trace):
    program = broken("ragged_all_reduce")
    assert record(trace, *torchrun(4), program).returncode != 0
    (finding,) = alarms(trace)
    assert summary([finding]) == [("shape_mismatch", "error", [2])]
    assert (finding["op"], finding["seq"]) == ("allreduce", 38)
    site = line_of(program, "dist.all_reduce(")
    groups = [(group["ranks"], group["dtype"], group["shape"], group["site"]) for group in finding["groups"]]
    assert sorted(groups) == [([0, 1, 3], "float32", [100, 1], site), ([2], "float32", [77, 1], site)]
    assert "all_reduce_indexed" in lockstep("check", trace).stdout


def test_stale_broadcast(mpi, trace):
    program = broken("stale_broadcast")
    result = record_mpi(mpi, trace, 4, program)
    assert "rank 1 holds [455, 0, 0, 0," in result.stdout
    finding = alarms(trace)[0]
    assert summary([finding]) == [("extra_call", "error", [0])]
    (stray,) = [group for group in finding["groups"] if group["ranks"] == [0]]
    assert (stray["site"], stray["shape"]) == (line_of(program, "comm.bcast("), [455])


@pytest.mark.slow
def test_not_in_group(trace):
    program = broken("not_in_group")
    result = record(trace, *torchrun(4), program)
    assert "rank 1 gathered [0.0, 0.0]" in result.stdout
    assert "distributed_c10d.py" in next(line for line in result.stderr.splitlines() if "does not belong" in line)
    assert summary(alarms(trace)) == [("not_member", "warning", [1, 3])]
    report = lockstep("check", trace).stdout
    for text in ("0,2", line_of(program, "dist.new_group("), line_of(program, "dist.all_gather(")):
        assert text in report


def test_halo_grid(mpi, trace):
    program = broken("halo_grid")
    result = record_mpi(mpi, trace, 4, program)
    assert "238 of 240 cells are wrong" in result.stdout
    assert summary(alarms(trace)) == [("layout_mismatch", "error", [0, 1, 2, 3])]
    report = lockstep("check", trace).stdout
    for text in ("Fortran order", "C order", line_of(program, "comm.Allreduce(")):
        assert text in report


def test_large_count(mpi, trace):
    program = broken("large_count")
    record_mpi(mpi, trace, 2, program)
    assert [(finding["kind"], finding["groups"][0]["site"]) for finding in alarms(trace)] == [
        ("op_on_derived_type", line_of(program, "[tensor, rows, row]")),
        ("count_overflow", line_of(program, "int(count)")),
    ]
