"""Random correct programs with messages raise no alarm, and an injected fault is named with both its lines.

LOCKSTEP_RANDOM_PROGRAMS sets how many correct programs run under each MPI, and about how many faulty ones.
LOCKSTEP_RANDOM_JOBS sets how many of each fault run in a job of their own, and how many tails are cut.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import jobs

from random_programs import messages

PROGRAMS = int(os.environ.get("LOCKSTEP_RANDOM_PROGRAMS", 150 if jobs.FULL else 50))
JOBS = int(os.environ.get("LOCKSTEP_RANDOM_JOBS", 3 if jobs.FULL else 1))
PER_JOB = 25
SHARE_A_JOB = list(messages.FAULTS)[:5]
MODES = [["--messages"], ["--messages", "--payload", "hash"], ["--messages", "--max-size", "1M"]]


def seeds_from(mpi, first, count):
    first += 1_000_000 * jobs.EVERY_MPI.index(mpi)
    return range(first, first + count)


def describe(findings):
    return [(each["kind"], each["suspects"], each["title"], each["message"]) for each in findings]


def names(finding, fault, expected):
    shown = {group["site"] for group in finding["groups"]}
    return (
        finding["kind"] == messages.FAULTS[fault]
        and expected.rank in finding["suspects"]
        and shown == {*expected.sites}
    )


@pytest.mark.parametrize("batch", range(PROGRAMS // PER_JOB))
def test_correct_programs_raise_no_alarm(mpi, trace, batch):
    size = 2 + (batch + 1) % 4
    program, _ = messages.build(mpi, trace.parent, seeds_from(mpi, batch * PER_JOB, PER_JOB), size)
    flags = MODES[batch % len(MODES)]
    result = mpi.record(trace, size, program, flags=flags)
    is_capped = "--max-size" in flags
    alarms = [each for each in jobs.alarms(trace) if not (is_capped and "calls were dropped" in each["title"])]
    assert describe(alarms) == []
    assert result.returncode == 0, result.stderr
    ends = dict(jobs.query(trace, "SELECT direction, count(*) FROM messages WHERE state = 'done' GROUP BY 1"))
    assert ends["send"] > 5 * PER_JOB
    assert ends["send"] == ends["receive"] or is_capped


def test_tails_that_are_cut_anywhere_raise_no_alarm(mpi, tmp_path):
    seeds = seeds_from(mpi, 100_000, 8 + 2 * JOBS)
    program, _ = messages.build(mpi, tmp_path, seeds, 3)
    for seed in seeds[8:]:
        trace = tmp_path / f"{seed}.db"
        assert mpi.record(trace, 3, program, seed).returncode == 0
        assert describe(jobs.alarms(trace)) == []
        assert jobs.query(trace, "SELECT count(*) FROM messages GROUP BY rank") == [(256,)] * 3


@pytest.mark.parametrize("batch", range(max(PROGRAMS // PER_JOB, len(SHARE_A_JOB))))
def test_injected_faults_are_the_only_findings(mpi, trace, batch):
    fault, size = SHARE_A_JOB[batch % len(SHARE_A_JOB)], 2 + batch % 3
    seeds = seeds_from(mpi, 200_000 + batch * PER_JOB, min(PER_JOB, PROGRAMS // len(SHARE_A_JOB)))
    program, faults = messages.build(mpi, trace.parent, seeds, size, fault)
    mpi.record(trace, size, program, flags=["--messages"])
    found = jobs.alarms(trace)
    assert [each for each in faults if not any(names(finding, fault, each) for finding in found)] == [], describe(found)
    assert len(found) == len(faults), describe(found)


@pytest.mark.parametrize("fault", list(messages.FAULTS)[5:])
def test_a_fault_with_a_job_of_its_own_is_the_only_finding(mpi, tmp_path, fault):
    seeds = seeds_from(mpi, 300_000 + 1000 * list(messages.FAULTS).index(fault), JOBS)
    program, faults = messages.build(mpi, tmp_path, seeds, 3, fault)

    def alarms_of(seed):
        trace = tmp_path / f"{seed}.db"
        mpi.record(
            trace, 3, program, seed, flags=["--hang-after", "2", "--on-hang", "kill", *["--messages"] * (seed % 2)]
        )
        return jobs.alarms(trace)

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(alarms_of, seeds))
    misses = [
        (expected, describe(alarms))
        for expected, alarms in zip(faults, found, strict=True)
        if len(alarms) != 1 or not names(alarms[0], fault, expected)
    ]
    assert misses == []
