"""mpi4py programs alone, with and without pdb."""

import sys
from pathlib import Path

import pytest
from debug.rerunning import FOLLOWED, FULL_DATA, rerun
from python_hooks.pythons import environment_for, record_mpi
from support.jobs import MPIS, ROOT, line_of, lockstep

STEPS = Path(__file__).parent / "programs/mpi4py_steps.py"
MPI = MPIS[0]


def in_pdb(trace, *arguments, commands):
    debug = ["debug", trace, "--rank", 1, "--", sys.executable, STEPS, *arguments]
    return lockstep(*debug, stdin_text="".join(f"{each}\n" for each in commands), env=environment_for(MPI))


def assert_in_order(output, *texts):
    rest = output
    for text in texts:
        _, found, rest = rest.partition(text)
        assert found, f"{text!r} is missing or out of place in:\n{output}"


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    trace = tmp_path_factory.mktemp("steps") / "job.db"
    assert record_mpi(MPI, trace, 2, STEPS, "succeeds", flags=FULL_DATA).returncode == 0
    return trace


def test_pdb_stops_before_the_call_and_steps_over_it(steps):
    commands = ["p 'before', total", "next", "p 'after', total", f"break {line_of(STEPS, 'return doubled')}"]
    commands += ["continue", "continue", "up", "p 'step', step", "clear 1", "continue"]
    result = in_pdb(steps, "succeeds", commands=commands)
    assert_in_order(
        result.stdout,
        "-> MPI.COMM_WORLD.Allreduce(",
        "('before', array([0]))",
        "-> doubled = ",
        "('after', array([2]))",
        "-> return doubled",
        "[4]",
        "-> result = add_up(step)",
        "('step', 1)",
        "[8][12]",
    )
    assert result.returncode == 0
    assert FOLLOWED in result.stderr


def test_the_stack_is_the_programs_own_and_quit_ends_it_there(steps):
    result = in_pdb(steps, "succeeds", commands=["where", "quit"])
    assert_in_order(result.stdout, "<module>()", "main()", "add_up()")
    assert "lockstep/hooks" not in result.stdout
    assert "[4]" not in result.stdout
    assert "Traceback" not in result.stderr


def test_step_passes_over_the_hooks(steps):
    result = in_pdb(steps, "succeeds", commands=["step"] * 12)
    assert_in_order(result.stdout, "-> doubled = ", "-> return doubled", "[4]", "-> MPI.COMM_WORLD.Allreduce(")
    assert all(STEPS.name in line for line in result.stdout.splitlines() if "> " in line and "-> " not in line)


def test_an_assignment_takes_effect(steps):
    result = in_pdb(steps, "succeeds", commands=["!total = np.array([50])", "continue"])
    assert "[100][8][12]" in result.stdout


def test_an_unfinished_line_shows_when_a_rerun_ends_early(steps):
    result = rerun(steps, 1, sys.executable, STEPS, "changed", env=environment_for(MPI))
    assert (result.returncode, result.stdout) == (1, "[4]")
    assert "passes other data" in result.stderr


def test_an_uncaught_exception_opens_pdb_where_it_was_raised(trace):
    assert record_mpi(MPI, trace, 2, STEPS, "fails", flags=FULL_DATA).returncode != 0
    result = in_pdb(trace, "fails", commands=["p 'divisor', divisor", "continue"])
    assert_in_order(result.stdout, "[4][8][12]", "ZeroDivisionError", "-> result //= divisor", "('divisor', 0)")


@pytest.mark.parametrize(
    "sample",
    [
        "halo_grid/broken.py",
        "large_count/broken.py",
        "stale_broadcast/broken.py",
        pytest.param("halo_grid/fixed.py", marks=pytest.mark.slow),
        pytest.param("stale_broadcast/fixed.py", marks=pytest.mark.slow),
    ],
)
def test_a_sample_prints_what_it_did_in_the_job(trace, tmp_path, sample):
    program = ROOT / "samples" / sample
    ranks = 2 if "large_count" in sample else 4
    # Each rank has a file for its output, and all reach their end before the launcher sees one fail.
    script = '"$0" "$1" > "$2/$(printenv OMPI_COMM_WORLD_RANK PMI_RANK).txt"; true'
    job = MPI.record(
        trace, ranks, "sh", "-c", script, sys.executable, program, tmp_path, flags=FULL_DATA, env=environment_for(MPI)
    )
    expected = (tmp_path / "0.txt").read_text()
    assert expected, job.stderr
    alone = rerun(trace, 0, sys.executable, program, env=environment_for(MPI))
    assert alone.stdout == expected
    assert FOLLOWED in alone.stderr
