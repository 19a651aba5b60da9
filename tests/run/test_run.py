"""What `lockstep run` does around a job that ends by itself."""

import re
import shlex

import pytest
from support import jobs, rounds

MPI = jobs.MPIS[-1]


def environment_of_job(*options, env=None, cwd):
    result = jobs.lockstep("run", *options, "--", "env", "-0", env=env, cwd=cwd, yielding=False)
    assert result.returncode == 0, result.stderr
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def test_a_correct_job_leaves_one_file_named_after_its_program(mpi, tmp_path):
    result = jobs.lockstep("run", "--", *mpi.command(3, rounds.program(mpi)), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, rounds.output(3)), result.stderr
    (trace,) = tmp_path.iterdir()
    assert re.fullmatch(r"lockstep-rounds-[0-9a-f]{8}\.db", trace.name)
    assert trace.name in result.stderr
    assert rounds.recorded(trace) == {0: 20, 1: 20, 2: 20}


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--error-exitcode", 42], 42), (["--error-exitcode", 0], 0)])
def test_errors_in_a_job_that_succeeded_are_reported_and_saved(trace, flags, status):
    result = MPI.record(trace, 3, rounds.program(MPI), "wrong=2", flags=flags)
    assert result.returncode == status
    assert "error: dtype mismatch in Allreduce #7 on MPI_COMM_WORLD" in result.stderr
    assert rounds.ALLREDUCE in result.stderr
    assert "mismatch" not in result.stdout
    assert jobs.query(trace, "SELECT kind, seq FROM findings WHERE severity = 'error'") == [("dtype_mismatch", 7)]


def test_a_program_built_with_address_sanitizer_is_recorded(trace):
    program = MPI.compile(rounds.SOURCE, rounds.INCLUDE, "-fsanitize=address")
    # GCC 12's sanitizers cannot start under the wider address randomisation of some newer kernels.
    fixed_addresses = ["setarch", "--addr-no-randomize"]
    if jobs.run([*fixed_addresses, "true"]).returncode != 0:
        pytest.skip("address randomisation cannot be turned off here")
    result = MPI.record(trace, 2, *fixed_addresses, program, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.returncode, result.stdout) == (0, rounds.output(2)), result.stderr
    assert rounds.recorded(trace) == {0: 20, 1: 20}


def test_a_failed_job_keeps_its_status_and_gets_its_report(trace):
    script = shlex.join(map(str, MPI.command(3, rounds.program(MPI), "wrong=2"))) + "; exit 9"
    result = jobs.lockstep("run", "-o", trace, "--", "sh", "-c", script)
    assert result.returncode == 9
    assert "dtype mismatch" in result.stderr


def test_a_script_may_change_folder_and_launch_twice(tmp_path):
    launch = shlex.join(map(str, MPI.command(2, rounds.program(MPI))))
    result = jobs.lockstep("run", "-o", "job.db", "sh", "-c", f"cd /; {launch}; sleep 0.6; {launch}", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    worlds = jobs.query(tmp_path / "job.db", "SELECT count(*) FROM calls WHERE op = 'allreduce' GROUP BY world")
    assert worlds == [(40,), (40,)]


@pytest.mark.every_mpi
def test_behind_the_launcher_the_ranks_still_record_one_trace(mpi, trace):
    result = jobs.run(mpi.command(3, jobs.LOCKSTEP, "run", "-o", trace, "--", rounds.program(mpi), "wrong=2"))
    assert result.stderr.count("in front of the launcher") == 1
    assert rounds.verdicts(trace) == [("dtype_mismatch", [2], 7)]


def test_a_run_id_is_not_launched_into_one_trace_twice(trace):
    statuses = [MPI.record(trace, 1, rounds.program(MPI), flags=["--run-id", "7"]).returncode for _ in range(2)]
    assert statuses == [0, 125]


def test_the_guard_stops_the_job_with_one_report(mpi, trace):
    result = mpi.record(trace, 3, rounds.program(mpi), "wrong=2", flags=["--guard"])
    assert result.returncode != 0
    assert "total" not in result.stdout
    assert result.stderr.count("error: dtype mismatch") == 1


def test_input_arguments_and_signal_status_pass_through(tmp_path):
    words = ["[a,b]", "--", "--force", "", "a b", "-o"]
    script = 'cat; printf "<%s>" "$@"; kill -USR1 $$'
    result = jobs.lockstep("run", "--", "sh", "-c", script, "sh", *words, stdin_text="typed\n", cwd=tmp_path)
    assert result.stdout == "typed\n" + "".join(f"<{word}>" for word in words)
    assert result.returncode == 128 + 10


def test_options_reach_the_job_and_the_users_lists_are_kept(tmp_path):
    options = ["--payload-only", "seq=3-5", "--stacks", "--guard", "--repair=pad", "--max-size", "1.5M"]
    mine = {"LD_PRELOAD": "libm.so.6", "PYTHONPATH": "/mine", "LOCKSTEP_HANG_AFTER": "9", "LOCKSTEP_MAX_SIZE": "1G"}
    seen = environment_of_job("-o", "job.db", "--run-id", "night-7", *options, env=mine, cwd=tmp_path)
    expected = {
        "LD_PRELOAD": f"{jobs.PRELOAD}:libm.so.6",
        "PYTHONPATH": f"{jobs.BUILD}/python/site:{jobs.BUILD}/python:/mine",
        "LOCKSTEP_TRACE": str(tmp_path / "job.db"),
        "LOCKSTEP_RUN_ID": "night-7",
        "LOCKSTEP_PAYLOAD": "full",
        "LOCKSTEP_PAYLOAD_ONLY": "seq=3-5",
        "LOCKSTEP_STACKS": "1",
        "LOCKSTEP_GUARD": "1",
        "LOCKSTEP_REPAIR": "pad",
        "LOCKSTEP_MAX_SIZE": "1.5M",
        "LOCKSTEP_HANG_AFTER": "9",
    }
    assert {name: seen.get(name) for name in expected} == expected


def test_a_bare_repair_does_not_take_the_command_as_its_list(tmp_path):
    result = jobs.lockstep("run", "--repair", "printenv", "LOCKSTEP_REPAIR", cwd=tmp_path)
    assert result.stdout == "1\n"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--payload", "some"], "some"),
        (["--payload-only", "line=3"], "line=3"),
        (["--payload-only", "seq=9-x"], "seq=9-x"),
        (["--payload-only", "seq=1", "--payload", "hash"], "--payload full"),
        (["--repair=everything"], "everything"),
        (["--max-size", "big"], "big"),
        (["--max-size", "1K"], "1K"),
        (["--hang-after", "0"], "--hang-after"),
        (["--hang-after", "nan"], "--hang-after"),
        (["--hang-after", "5m"], "5m"),
        (["--on-hang", "explode"], "explode"),
        (["--error-exitcode", "256"], "256"),
        (["--run-id", "a/b"], "a/b"),
        (["--gaurd"], "--gaurd"),
        (["-o", "nowhere/job.db"], "no folder nowhere"),
        (["-o", "."], "is a folder"),
    ],
)
def test_a_bad_option_is_refused_before_the_job_starts(tmp_path, options, complaint):
    result = jobs.lockstep("run", *options, "--", "touch", "started", cwd=tmp_path)
    assert result.returncode == 125
    assert complaint in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_no_command_is_refused():
    result = jobs.lockstep("run")
    assert result.returncode == 125
    assert "no command" in result.stderr


def test_an_earlier_trace_goes_only_with_force_and_a_command_that_exists(trace, tmp_path):
    MPI.record(trace, 2, rounds.program(MPI))
    before = trace.read_bytes()

    refused = MPI.record(trace, 3, rounds.program(MPI))
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "--force" in refused.stderr and str(trace) in refused.stderr
    for command, status in [("no-such-launcher", 127), (rounds.SOURCE, 126)]:
        mistyped = jobs.lockstep("run", "-o", trace, "--force", "--", command)
        assert mistyped.returncode == status
        assert str(command) in mistyped.stderr
    assert trace.read_bytes() == before

    assert MPI.record(trace, 3, rounds.program(MPI), "rounds=5", flags=["--force"]).returncode == 0
    assert rounds.recorded(trace) == {0: 5, 1: 5, 2: 5}


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_file_that_is_no_trace_is_never_replaced(tmp_path, flags):
    notes = tmp_path / "notes.txt"
    notes.write_text("a week of results\n")
    result = jobs.lockstep("run", "-o", notes, *flags, "--", "true")
    assert result.returncode == 125
    assert notes.read_text() == "a week of results\n"


def test_a_job_without_collectives_is_told_so_and_leaves_nothing(tmp_path):
    result = jobs.lockstep("run", "--", "true", cwd=tmp_path)
    assert result.returncode == 0
    assert "nothing was recorded" in result.stderr and "lockstep doctor true" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_an_empty_recording_is_traced_to_its_cause(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(f"export LD_PRELOAD=libm.so.6\n{shlex.join(map(str, MPI.command(1, rounds.program(MPI))))}\n")
    result = jobs.lockstep("run", "--", "sh", "job.sh", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, rounds.output(1))
    assert "job.sh:1 replaces LD_PRELOAD" in result.stderr


def test_the_lines_of_env_record_a_job(mpi, trace, tmp_path):
    lines = jobs.lockstep("env", "-o", trace, "--stacks").stdout
    launch = shlex.join(map(str, mpi.command(2, rounds.program(mpi))))
    script = f'set -eu\n{lines}{launch}\necho "$PYTHONPATH $LOCKSTEP_STACKS"'
    result = jobs.run(["sh", "-c", script], env={"PYTHONPATH": "/mine"}, cwd=tmp_path)
    assert result.stdout == rounds.output(2) + f"{jobs.BUILD}/python/site:{jobs.BUILD}/python:/mine 1\n", result.stderr
    assert jobs.alarms(trace) == []
    assert rounds.recorded(trace) == {0: 20, 1: 20}
