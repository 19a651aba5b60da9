"""Random correct programs raise no alarm, and one injected fault is found first.

LOCKSTEP_RANDOM_PROGRAMS sets how many programs of each kind run under each MPI. Those that crash or stall need a job
each: LOCKSTEP_RANDOM_CRASHES and LOCKSTEP_RANDOM_STALLS set how many run for each MPI and number of ranks.
"""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import jobs
from support.waiting import wait_until

from random_programs import generator

SIZES = [2, 3, 4, 5]
PROGRAMS = int(os.environ.get("LOCKSTEP_RANDOM_PROGRAMS", 240 if jobs.FULL else 60))
PER_JOB = min(50, PROGRAMS // len(SIZES))
BATCHES = range(PROGRAMS // PER_JOB)
MODES = [[], ["--guard"], ["--payload", "hash"], ["--guard", "--stacks", "--payload", "full"], []]


def first_seed(mpi):
    return 1_000_000 * jobs.EVERY_MPI.index(mpi)


def seeds_and_size(mpi, batch):
    first = first_seed(mpi) + batch * PER_JOB
    return range(first, first + PER_JOB), SIZES[batch % len(SIZES)]


def describe(findings):
    return [(finding["kind"], finding["suspects"], finding["site"], finding["message"]) for finding in findings]


def is_at(finding, expected):
    """Through a wrapper, the site is the wrapper's line, and the path has the guilty one."""
    return any(group["site"] == finding["site"] and expected.is_on(group["path"]) for group in finding["groups"])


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
        right = len(found) == 1 and found[0]["kind"] in fault.kinds and is_at(found[0], expected)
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
    assert any(expected.is_on(group["path"]) for group in first["groups"]), result.stderr


def first_alarm_of_a_crash(mpi, trace, size, program, seed):
    mpi.record(trace, size, program, seed, flags=["--hang-after", "2", "--on-hang", "kill"])
    return jobs.alarms(trace)[0]


def first_alarm_of_a_stall(mpi, trace, size, program, seed):
    def has_its_stack():
        time.sleep(0.5)
        report = jobs.lockstep("check", trace, "--json")
        findings = json.loads(report.stdout)["findings"] if report.returncode in (0, 1) else []
        return [each for each in findings[:1] if any(group["stack"] for group in each["groups"])]

    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, "--", *mpi.command(size, program, seed)])
    try:
        wait_until(has_its_stack)
    finally:
        job.terminate()
        jobs.finish(job)
    return jobs.alarms(trace)[0]


ENDINGS = {
    "rank_failed": (first_alarm_of_a_crash, int(os.environ.get("LOCKSTEP_RANDOM_CRASHES", 4))),
    "stalled_rank": (first_alarm_of_a_stall, int(os.environ.get("LOCKSTEP_RANDOM_STALLS", 3))),
}


@pytest.mark.parametrize("size", SIZES if jobs.FULL else SIZES[1:2])
@pytest.mark.parametrize("kind", ENDINGS)
def test_a_rank_that_crashes_or_stalls_is_named_first_with_its_line(mpi, tmp_path, kind, size):
    first_alarm, count = ENDINGS[kind]
    first = first_seed(mpi) + 600_000 + 10_000 * size
    seeds = range(first, first + count)
    program, endings = generator.build(mpi, tmp_path, seeds, size, ending=kind)
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda seed: first_alarm(mpi, tmp_path / f"{seed}.db", size, program, seed), seeds)
    misses = [
        f"seed {expected.seed}: wanted {expected.fault.lines} at {expected.sites}, got {describe([finding])}"
        for expected, finding in zip(endings, found, strict=True)
        if (finding["kind"], finding["suspects"], [finding["site"]]) != (kind, [expected.fault.rank], expected.sites)
    ]
    assert not misses, "\n".join(misses)
