"""--repair, on programs that know nothing of Lockstep."""

import pytest
from support.jobs import BUILD, MPIS, ROOT, alarms, line_of, query

# A repair, how it is asked for, and a comment on one of the lines that it mends.
REPAIRS = [
    ("derived-type", "--repair", "// repaired twice"),
    ("aliased", "--repair", "// same buffer"),
    ("unsigned-min-max", "--repair", "// top bit set"),
    ("in-place-reduce", "--repair", "// root 1"),
    ("device", "--repair", "// on the device"),
    ("non-member", "--repair=non-member", "// by every rank"),
    ("pad", "--repair=pad", "// ragged"),
]


def sites_of(findings):
    return [site for finding in findings for site in {group["site"] for group in finding["groups"]}]


@pytest.mark.parametrize(("name", "flag", "comment"), REPAIRS, ids=[row[0] for row in REPAIRS])
@pytest.mark.every_mpi(abi="mpiabi")
def test_the_result_is_right_and_each_site_is_reported_once(programs, mpi, trace, name, flag, comment):
    environment = programs.environment(mpi, stand_in=name == "device")
    job = mpi.record(trace, 3, programs.native("repairable", mpi), name, flags=[flag, "--guard"], env=environment)
    assert job.returncode == 0 and job.stdout.count("right on rank") == 3, job.stdout + job.stderr
    findings = alarms(trace)
    assert {finding["kind"] for finding in findings} == {"repaired"}
    sites = sites_of(findings)
    assert len(sites) == len(set(sites))
    mended = findings[sites.index(line_of(programs.folder / "repairable.c", comment))]
    assert name in mended["message"]
    if name == "pad":
        assert len(findings) == 1, "a call whose counts agree needs no repair"


@pytest.mark.parametrize(
    ("case", "flag", "kind"),
    [
        ("non-member", "--repair", "not_member"),
        ("pad", "--repair", "count_mismatch"),
        ("derived-type", "--repair=aliased", "op_on_derived_type"),
    ],
)
def test_a_repair_that_was_not_asked_for_is_not_made(programs, trace, case, flag, kind):
    job = MPIS[0].record(trace, 3, programs.native("repairable", MPIS[0]), case, flags=[flag, "--guard"])
    assert job.returncode != 0 and alarms(trace)[0]["kind"] == kind


def test_a_cuda_aware_mpi_gets_device_buffers_as_they_are(programs, trace):
    environment = programs.environment(stand_in=True, STAND_IN_CUDA_AWARE=1)
    job = MPIS[0].record(
        trace, 3, programs.native("repairable", MPIS[0]), "device", flags=["--repair"], env=environment
    )
    assert job.stdout.count("right on rank") == 3
    assert not [finding for finding in alarms(trace) if '"device"' in finding["message"]]


def test_the_broken_large_count_sample(mpi, trace):
    job = mpi.record(trace, 2, BUILD / "samples" / mpi.abi / "large_count/broken", flags=["--repair"])
    assert job.stdout.count("permuted: right") == 2
    assert sorted(finding["kind"] for finding in alarms(trace)) == ["count_overflow", "repaired"]


@pytest.mark.parametrize(("case", "right"), [("lib_unsigned_max", 4), ("lib_inplace_nonzero_root", 1)])
@pytest.mark.every_mpi
def test_faults_of_the_mpi_libraries(mpi, trace, case, right):
    job = mpi.record(trace, 4, mpi.compile(ROOT / f"tests/cases/{case}.c"), flags=["--repair"])
    assert job.returncode == 0 and job.stdout.count(" ok") == right, job.stdout + job.stderr


@pytest.mark.slow
def test_a_derived_type_of_over_2_to_the_31_elements(programs, mpi, trace):
    job = mpi.record(trace, 2, programs.native("repairable", mpi), "huge", flags=["--repair"])
    assert job.stdout.count("right on rank") == 2, job.stdout + job.stderr
    assert query(trace, "SELECT op FROM calls WHERE rank = 0 ORDER BY enter_ns") == [("allreduce",), ("finalize",)]
