"""A page of a spool file that reads as zeros, as after a host's crash, is a gap and nobody's fault."""

import shutil
from pathlib import Path

import pytest
from support import jobs, rounds
from support.file_systems import stand_in
from support.waiting import wait_until

MPI = jobs.MPIS[0]
PAGE = 4096
LOG_START = (8 + 3 * 16 + 14) * PAGE  # after the header, and the room for stacks and messages


def recording(trace):
    return {"LD_PRELOAD": jobs.PRELOAD, "LOCKSTEP_TRACE": trace, "LOCKSTEP_SUPERVISED": 1}


@pytest.fixture(scope="module")
def saved_spool(tmp_path_factory):
    trace = tmp_path_factory.mktemp("saved") / "job.db"
    jobs.output_of(*MPI.command(3, rounds.program(MPI), "rounds=500"), env=recording(trace))
    return f"{trace}.spool"


def lose_page(trace, rank, page):
    """Page -1 is the last that the log uses. Returns the file and what it held."""
    (file,) = Path(f"{trace}.spool").glob(f"{rank}-*.calls")
    whole = file.read_bytes()
    start = range(LOG_START, len(whole.rstrip(b"\0")), PAGE)[page]
    file.write_bytes(whole[:start] + bytes(PAGE) + whole[start + PAGE :])
    return file, whole


def expect_only_a_gap(trace, file):
    for _ in range(2):
        (finding,) = jobs.alarms(trace)
        assert (finding["kind"], finding["suspects"]) == ("coverage_gap", [])
        assert file.name in finding["message"]
        assert file.exists()


@pytest.mark.parametrize("page", [0, 2, -2, -1])
def test_a_lost_page_is_a_gap_until_a_whole_copy_comes(trace, saved_spool, page):
    shutil.copytree(saved_spool, f"{trace}.spool")
    file, whole = lose_page(trace, 2, page)
    expect_only_a_gap(trace, file)
    file.write_bytes(whole)
    assert jobs.alarms(trace) == []
    assert rounds.recorded(trace) == dict.fromkeys(range(3), 500)


def test_a_lost_page_is_seen_where_no_lock_says_that_the_rank_is_gone(trace, saved_spool):
    shutil.copytree(saved_spool, f"{trace}.spool")
    file, _ = lose_page(trace, 2, -1)
    result = jobs.lockstep("check", trace, env=stand_in("noflock"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert file.name in result.stdout


def test_fold_says_that_a_page_is_lost(trace, saved_spool):
    shutil.copytree(saved_spool, f"{trace}.spool")
    file, _ = lose_page(trace, 0, -1)
    result = jobs.lockstep("fold", trace)
    assert result.returncode == 2
    assert f"{file} is damaged" in result.stderr


def test_the_last_page_of_a_killed_rank_is_missed_too(trace, tmp_path):
    job = jobs.start(MPI.command(2, rounds.program(MPI), f"gate={tmp_path}/gate"), env=recording(trace))
    try:
        wait_until((tmp_path / "gate.reached").exists)
        (file,) = Path(f"{trace}.spool").glob("1-*.calls")
        # A whole heartbeat has passed once its word has changed twice.
        beats = set()
        wait_until(lambda: beats.add(file.read_bytes()[40:48]) or len(beats) > 2)
        processes = jobs.descendants(job.pid)
    finally:
        jobs.kill(job)
        jobs.finish(job)
    wait_until(lambda: not any(map(rounds.is_alive, processes)))
    lose_page(trace, 1, -1)
    expect_only_a_gap(trace, file)
