"""Signals, _exit and fork work as they do without the tracer."""

import signal
import sys

import pytest
from capture.scenarios import endings
from guest.habits import habit, preload
from python_hooks.pythons import PACKAGE_PATH, environment_for
from support.jobs import check, lockstep, run


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        (["restored_handler", int(signal.SIGTERM)], ("killed", signal.SIGTERM)),
        (["restored_handler", int(signal.SIGFPE)], ("crashed", signal.SIGFPE)),
        (["chained_handler"], ("killed", signal.SIGTERM)),
        (["one_time_handler"], ("crashed", signal.SIGSEGV)),
        (["recovered_fault"], ("exited", 3)),
        (["quick_ending"], ("exited", 5)),
    ],
    ids=lambda value: value[0],
)
def test_a_rank_ends_as_its_handlers_say(mpi, trace, arguments, ending):
    result = lockstep("run", "-o", trace, "--", *habit(mpi, *arguments), cwd=trace.parent)
    assert result.returncode != 0
    assert "survived" not in result.stdout
    assert endings(trace) == [ending]


SA_ONSTACK, SA_NODEFER = 0x08000000, 0x40000000


@pytest.mark.parametrize(
    "variables",
    [
        {"HANDLER_FLAGS": 0},
        {"HANDLER_FLAGS": SA_ONSTACK},
        {"HANDLER_FLAGS": 0, "OWN_STACK": 1},
        {"HANDLER_FLAGS": SA_NODEFER, "OWN_STACK": 1},
    ],
    ids=["plain", "on no stack", "own stack", "not deferred"],
)
def test_an_early_crash_handler_has_as_much_stack_as_untraced(mpi, trace, variables):
    # UCX would set a small alternate stack of its own.
    untraced = {**variables, "UCX_HANDLE_ERRORS": "none"}
    for env in (untraced, preload(trace, **untraced)):
        result = run(habit(mpi, "early_handlers"), env=env)
        assert (result.returncode, result.stdout) == (0, "handled\n" * 3), result.stderr


def test_a_stack_overflow_is_recorded_and_runs_no_ordinary_handler(mpi, trace):
    result = lockstep("run", "-o", trace, "--", *habit(mpi, "overflowed_stack"), env={"HANDLER_FLAGS": 0})
    assert "handled" not in result.stdout
    assert endings(trace) == [("crashed", signal.SIGSEGV)]


def test_a_restored_handler_without_a_preload(mpi, trace):
    script = """
import lockstep.hooks, ctypes, signal
from mpi4py import MPI
set_handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("signal", ctypes.CDLL(None)))
set_handler(signal.SIGTERM, set_handler(signal.SIGTERM, int(signal.SIG_IGN)))
MPI.COMM_WORLD.Barrier()
signal.raise_signal(signal.SIGTERM)
print("survived")
"""
    env = {**environment_for(mpi), "PYTHONPATH": PACKAGE_PATH, "LOCKSTEP_TRACE": trace}
    result = run(mpi.command(1, sys.executable, "-c", script), env=env)
    assert "survived" not in result.stdout
    assert check(trace)["calls"] == 1
    assert endings(trace) == [("killed", signal.SIGTERM)]


def test_exit_from_a_handler_only_notes_the_ending(mpi, trace):
    result = run(habit(mpi, "exit_from_handler"), env=preload(trace))
    assert (result.returncode, result.stdout) == (6, "")
    assert not trace.exists(), "the fold is not safe in a handler"
    check(trace)
    assert endings(trace) == [("exited", 6)]


def test_a_child_does_not_wait_for_a_lock_of_another_thread(mpi, trace):
    result = lockstep("run", "-o", trace, "--", *habit(mpi, "fork_while_a_thread_warns"), env={"CLOG": 1})
    assert result.returncode == 0, result.stderr
    assert endings(trace) == [("exited", 0)]


@pytest.mark.parametrize("flags", [[], ["--guard"]], ids=["plain", "guard"])
def test_the_process_ends_with_the_programs_last_thread(mpi, trace, flags):
    result = lockstep("run", "-o", trace, *flags, "--", *habit(mpi, "main_thread_leaves"))
    assert (result.returncode, result.stdout) == (0, "still in the buffer\n"), result.stderr
