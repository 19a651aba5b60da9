"""Python's exceptions and frames."""

import sys

import pytest
from python_hooks.pythons import ENVIRONMENT, TORCH_LIMIT_S, environment_for, record
from stacks.rows import PROGRAMS, failure, running, site, stacks, wait_for_stack
from support import jobs
from support.waiting import wait_until

MPI = jobs.MPIS[0]
FATES = PROGRAMS / "fates.py"
LOOKUP = ("exception", "KeyError", "'secret'", site("fates.py", "looks up"), 0)
COLUMNS = ("failure", "what", "text", "site", "unwinding")


def fail(trace, *words):
    return MPI.record(trace, 1, sys.executable, *words, env=environment_for(MPI))


def standing(trace, scenario, ranks=1):
    return running(trace, MPI.command(ranks, sys.executable, FATES, scenario), env=environment_for(MPI))


@pytest.mark.parametrize(
    "words",
    [[FATES, "raises"], ["-m", "mpi4py", FATES, "raises"], [FATES, "replaces_the_hook"]],
    ids=["plain", "mpi4py", "hook"],
)
def test_an_uncaught_exception(trace, words):
    fail(trace, *words)
    assert failure(trace, *COLUMNS) == LOOKUP


@pytest.mark.parametrize("arguments", [["raises"], ["raises_in_a_worker", "fork"], ["raises_in_a_worker", "spawn"]])
def test_the_traceback_is_printed_as_without_the_tracer(trace, arguments):
    alone = jobs.run([sys.executable, FATES, *arguments], env=environment_for(MPI)).stderr
    traced = record(trace, FATES, *arguments, env=environment_for(MPI)).stderr
    assert "KeyError: 'secret'\n" in alone
    assert traced.startswith(alone)
    assert failure(trace, *COLUMNS) == LOOKUP
    assert site("fates.py", "calls look_up") in failure(trace, "path")[0]


@pytest.mark.slow
def test_an_exception_under_torch_multiprocessing(trace, tmp_path):
    command = [sys.executable, FATES, "raises_under_spawn", tmp_path / "store"]
    jobs.lockstep("run", "-o", trace, "--", *command, env=ENVIRONMENT, timeout=TORCH_LIMIT_S)
    assert failure(trace, *COLUMNS) == LOOKUP


@pytest.mark.parametrize("scenario", ["raises_in_a_thread", "gets_over_it"])
def test_an_exception_that_ends_no_process_is_no_failure(trace, scenario):
    fail(trace, FATES, scenario)
    assert jobs.check(trace)["calls"] > 0
    assert stacks(trace, "failure NOT NULL AND NOT unwinding") == []
    assert jobs.alarms(trace) == []


def test_an_exception_is_kept_when_a_call_hangs_on_its_way_out(trace):
    with standing(trace, "unwinds", ranks=2):
        row = wait_for_stack(trace, "failure NOT NULL")
    assert (row["rank"], row["what"], row["site"], row["unwinding"]) == (1, "KeyError", LOOKUP[3], 1)


def test_an_exception_is_kept_when_the_call_on_its_way_out_comes_from_an_extension(trace):
    with standing(trace, "unwinds_through_an_extension", ranks=2):
        row = wait_for_stack(trace, "failure NOT NULL")
    assert (row["rank"], row["what"], row["site"], row["unwinding"]) == (1, "KeyError", LOOKUP[3], 1)


def test_an_exception_that_was_handled_does_not_stand_in_for_a_later_one(trace):
    fail(trace, FATES, "fails_again_while_it_unwinds")
    assert failure(trace, "what", "unwinding") == ("ValueError", 0)


def test_a_stall_is_explained_by_the_thread_that_died(trace):
    with standing(trace, "waits_for_a_dead_thread", ranks=2):
        wait_for_stack(trace, "failure NOT NULL")
        wait_until(lambda: jobs.alarms(trace))
        (finding,) = jobs.alarms(trace)
    assert (finding["kind"], finding["suspects"]) == ("stalled_rank", [1])
    assert "KeyError: 'secret'" in [group["exception"] for group in finding["groups"]]


def test_a_crash_has_its_line_in_python(trace):
    fail(trace, FATES, "crashes")
    assert failure(trace, "what", "site") == ("SIGSEGV", site("fates.py", "crashes"))


def test_frames_are_read_while_another_thread_holds_the_gil(trace):
    with standing(trace, "blocks_while_the_gil_is_held"):
        wait_for_stack(trace, f"thread > 0 AND site = '{site('fates.py', 'holds the GIL')}'")
        main = wait_for_stack(trace, f"thread = 0 AND activity = 'lock' AND site = '{site('fates.py', 'waits')}'")
    assert main["path"].startswith(main["site"])


def test_the_threads_of_libraries_have_no_line_of_the_user(trace):
    with standing(trace, "computes"):
        wait_for_stack(trace, "thread = 0 AND samples > 1")
        assert {row["site"] for row in stacks(trace, "thread IS NULL AND stack NOT NULL")} == {None}


def test_a_loop_in_python(trace):
    with standing(trace, "computes"):
        wait_for_stack(trace, f"activity = 'computing' AND samples > 1 AND site = '{site('fates.py', 'computes')}'")


def test_strip_removes_the_text_from_every_page(trace):
    fail(trace, FATES, "raises")
    jobs.check(trace)
    assert b"secret" in trace.read_bytes()
    assert jobs.lockstep("strip", trace).stdout.endswith(", and 1 error text\n")
    assert b"secret" not in trace.read_bytes()
    assert "secret" not in jobs.lockstep("check", trace).stdout
    assert failure(trace, "what", "text", "site") == ("KeyError", None, LOOKUP[3])
