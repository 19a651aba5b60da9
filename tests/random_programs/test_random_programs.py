"""Random correct programs raise no alarm, and one injected fault is found first.

LOCKSTEP_RANDOM_PROGRAMS sets how many programs of each kind run under each MPI.
"""

import json
import os

import pytest
from support import jobs

from random_programs import generator

SIZES = [2, 3, 4, 5]
PROGRAMS = int(os.environ.get("LOCKSTEP_RANDOM_PROGRAMS", 240 if jobs.FULL else 60))
PER_JOB = min(50, PROGRAMS // len(SIZES))
BATCHES = range(PROGRAMS // PER_JOB)
MODES = [[], ["--guard"], ["--payload", "hash"], ["--guard", "--stacks", "--payload", "full"], []]


def first_seed(mpi):
    return 1_000_000 * jobs.MPIS.index(mpi)


def seeds_and_size(mpi, batch):
    first = first_seed(mpi) + batch * PER_JOB
    return range(first, first + PER_JOB), SIZES[batch % len(SIZES)]


def describe(findings):
    return [(finding["kind"], finding["suspects"], finding["site"], finding["message"]) for finding in findings]


@pytest.mark.parametrize("batch", BATCHES)
def test_correct_programs_raise_no_alarm(mpi, trace, batch):
    seeds, size = seeds_and_size(mpi, batch)
    program, _ = generator.build(mpi, trace.parent, seeds, size)
    result = mpi.record(trace, size, program, flags=MODES[batch % len(MODES)])
    assert describe(jobs.alarms(trace)) == []
    assert result.returncode == 0, result.stderr
    assert jobs.check(trace)["calls"] > 5 * size * len(seeds)


@pytest.mark.parametrize("batch", BATCHES)
def test_an_injected_fault_is_the_only_finding(mpi, trace, batch):
    seeds, size = seeds_and_size(mpi, batch)
    program, faults = generator.build(mpi, trace.parent, seeds, size, faulty=True, transport=False)
    mpi.record(trace, size, program)
    reports = json.loads(jobs.run([jobs.BUILD / "tests/bin/check_steps", trace]).stdout)
    misses = []
    for expected, report in zip(faults, reports, strict=True):
        found = [finding for finding in report["findings"] if finding["severity"] != "note"]
        fault = expected.fault
        right = len(found) == 1 and found[0]["kind"] in fault.kinds and found[0]["site"] in expected.sites
        if not (
            right and (found[0]["suspects"] == [fault.rank] if fault.alone else fault.rank in found[0]["suspects"])
        ):
            misses.append(
                f"seed {expected.seed}: wanted {fault.kinds} on {fault.rank} at {expected.sites}, got {describe(found)}"
            )
    assert not misses, "\n".join(misses)


@pytest.mark.parametrize("number", range(12 if jobs.FULL else 3))
def test_an_injected_fault_is_found_first_when_the_job_really_fails(mpi, trace, number):
    """A rank that hangs at once leaves no later calls to line up, so only the rank and the line are certain."""
    size = SIZES[number % len(SIZES)]
    program, (expected,) = generator.build(mpi, trace.parent, [first_seed(mpi) + 500_000 + number], size, faulty=True)
    result = mpi.record(trace, size, program, flags=["--guard", "--hang-after", "2", "--on-hang", "kill"])
    first = jobs.alarms(trace)[0]
    assert expected.fault.rank in first["suspects"], result.stderr
    assert {group["site"] for group in first["groups"]} & set(expected.sites), result.stderr
