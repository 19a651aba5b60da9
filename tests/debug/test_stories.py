"""Where a rerun stops, and what it says of a changed program or a record that will not do."""

import shlex
import time
from pathlib import Path

import pytest
from debug.rerunning import FOLLOWED, FULL_DATA, STOP_HANGS, in_gdb, rerun
from support import jobs
from support.waiting import wait_until

SOURCE = Path(__file__).with_name("stories.c")
MPI = jobs.MPIS[0]


@pytest.fixture(scope="module")
def program():
    return MPI.compile(SOURCE)


def record_until_it_stalls(trace, program, story):
    def others_wait():
        time.sleep(0.3)
        return "stalled_rank" in jobs.lockstep("check", trace, "--json").stdout

    job = jobs.start([jobs.LOCKSTEP, "run", "-o", trace, *FULL_DATA, "--", *MPI.command(3, program, story)])
    try:
        wait_until(others_wait)
    finally:
        job.terminate()
        jobs.finish(job)


@pytest.fixture(scope="module")
def recorded(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")

    def trace_of(story, *flags):
        trace = folder / f"{story}{''.join(flags)}.db"
        if story in ("stall", "poll") and not trace.exists():
            record_until_it_stalls(trace, program, story)
        if not trace.exists():
            MPI.record(trace, 3, program, story, flags=[*(flags or FULL_DATA), *STOP_HANGS], cwd=folder)
        return trace

    return trace_of


def line(mark):
    return jobs.line_of(SOURCE, mark)


def test_a_correct_rank_runs_to_its_end_after_a_warning_about_its_files(recorded, program, tmp_path):
    result = rerun(recorded("fine"), 2, program, "fine", env={"TMPDIR": tmp_path})
    assert (result.returncode, result.stdout) == (0, "rank 2 has 4711\nrank 2 is done\n")
    assert "will write its files again" in result.stderr.splitlines()[0]
    assert f"{FOLLOWED}. Then it exited with status 0, as in the job." in result.stderr
    assert list(tmp_path.glob("lockstep*")) == []


def test_it_runs_alone_inside_an_allocation_too(recorded, program):
    variables = {"SLURM_PROCID": 5, "SLURM_JOB_ID": 9, "SLURM_STEP_ID": 0, "PMI_RANK": 5, "PMI_SIZE": 8, "PMI_FD": 99}
    assert rerun(recorded("fine"), 2, program, "fine", env=variables).returncode == 0


def test_a_crash_comes_again(recorded, program):
    result = rerun(recorded("crash"), 1, program, "crash")
    assert result.returncode == 128 + 11
    assert "Then it crashed with SIGSEGV, as in the job." in result.stderr


@pytest.mark.parametrize(
    ("story", "mark"),
    [("crash", "the crash"), ("exit", "the exit"), ("count", "the sum"), ("tag", "the receive")],
)
def test_gdb_stops_at_the_guilty_line(recorded, program, story, mark):
    output = in_gdb(recorded(story), 1, program, story, commands=["print secret", "info line"])
    assert "$1 = 4711" in output
    assert f'Line {line(mark).partition(":")[2]} of "{SOURCE}"' in output, output


def test_gdb_stops_at_the_last_message_before_a_skipped_call(recorded, program):
    output = in_gdb(recorded("skip"), 1, program, "skip", commands=["print round"])
    assert "about to call Sendrecv" in output and "$1 = 3" in output, output


def test_a_ranks_own_nan_comes_before_another_ranks_crash(recorded, program):
    trace = recorded("nan")
    assert "This is finding 2" in in_gdb(trace, 1, program, "nan", commands=[])
    report = jobs.lockstep("check", trace).stdout
    assert "--rank 1 --finding 2 -- PROGRAM" in report and "--to npy --finding 2" in report


def test_the_command_for_a_job_that_hung_ends_it(recorded, program):
    assert " --on-hang kill -o rank1.db" in rerun(recorded("tag", "--stacks"), 1, program, "tag").stderr


def test_gdb_stops_at_the_last_call_of_a_rank_that_stalled(recorded, program):
    output = in_gdb(recorded("stall"), 1, program, "stall", commands=["print secret"])
    assert "rank 1 is about to call Barrier" in output and "$1 = 4711" in output, output


def test_without_a_finding_gdb_stops_at_the_first_call_and_steps_on_from_there(recorded, program):
    output = in_gdb(recorded("fine"), 1, program, "fine", commands=["next", "next", "next", "print secret", "continue"])
    assert "$1 = 4711" in output, output
    assert "about to call Comm_split #0" in output and "rank 1 is done" in output and FOLLOWED in output


@pytest.mark.parametrize(("story", "function"), [("tag", " in Recv"), ("poll", "polling with MPI_Iprobe")])
def test_a_rerun_ends_where_the_rank_hung(recorded, program, story, function):
    result = rerun(recorded(story), 1, program, story)
    assert result.returncode == 1
    assert "the record ends here: in the job, rank 1 was" in result.stderr and function in result.stderr


@pytest.mark.parametrize(
    ("story", "change", "words"),
    [
        ("count", "mended", ["now  ", "float64[6]", "recorded  ", "float64[4]", "rank 1 now agrees with rank"]),
        ("crash", "mended", ["the record ends here", "crashed with SIGSEGV", line("the sum")]),
        ("tag", "mended", ["from 0  tag 7", "from 0  tag 8", "with tag 7", "rank 1 now agrees with rank 0"]),
        ("tag", "other tag", ["from 0  tag 9", "with tag 7"]),
        ("fine", "longer", ["float64[5]", "this is an error"]),
        ("fine", "color", ["calls MPI_Comm_split with other arguments"]),
        ("fine", "shorter", ["it exited with status 0, where the job's rank went on to Allreduce #3"]),
        ("fine", "file", ["File_open", "Finalize"]),
        ("fine", "data", ["other data to Allreduce #3", line("the sum"), "[4] of float64[6] differs: 2.5 against 0"]),
    ],
)
def test_a_changed_program_stops_at_the_first_difference(recorded, program, story, change, words):
    result = rerun(recorded(story), 1, program, story, change)
    assert result.returncode == 1
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert "is done" not in result.stdout
    assert change == "mended" or "now agrees" not in result.stderr


def test_a_long_run_is_followed_through_many_batches(recorded, program):
    result = rerun(recorded("long"), 1, program, "long")
    assert result.returncode == 0 and f"made all its 3005 calls {FOLLOWED}" in result.stderr, result.stderr
    result = rerun(recorded("long"), 1, program, "long", "late")
    assert "exited with status 0, where the job's rank went on to Bcast #2504" in result.stderr


def test_keep_going_gets_past_other_data(recorded, program):
    result = rerun(recorded("fine"), 1, program, "fine", "data", flags=["--keep-going"])
    assert result.returncode == 1
    assert "rank 1 is done" in result.stdout and "and 1 with other data" in result.stderr


@pytest.mark.parametrize(("story", "words"), [("file", "cannot feed MPI-IO"), ("window", "cannot feed one-sided")])
def test_what_cannot_be_fed_is_refused_by_name(recorded, program, story, words):
    result = rerun(recorded(story), 1, program, story)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize(("story", "words"), [("file", "MPI-IO"), ("window", "one-sided")])
def test_neither_a_rerun_nor_a_new_recording_is_advised_for_a_finding_beyond_what_can_be_fed(
    program, tmp_path, story, words
):
    trace = tmp_path / "job.db"
    MPI.record(trace, 3, program, story, "then abort", flags=STOP_HANGS, cwd=tmp_path)
    report = jobs.lockstep("check", trace).stdout
    assert "rank 2 failed" in report and "lockstep debug" not in report
    result = jobs.lockstep("debug", trace, "--rank", 2, "--finding", 1, "--", program, story)
    assert result.returncode == 2 and f"cannot feed {words}" in result.stderr
    assert "Record the job again" not in result.stderr


def test_both_are_advised_for_a_finding_before_what_cannot_be_fed(program, tmp_path):
    trace = tmp_path / "job.db"
    job = MPI.record(trace, 3, program, "file", "early nan", flags=["--payload", "hash"], cwd=tmp_path)
    assert "rank 1 is done" in job.stdout, job.stderr
    assert f"lockstep debug {trace} --rank 1 --finding 1" in jobs.lockstep("check", trace).stdout
    advice = jobs.lockstep("debug", trace, "--rank", 1, "--finding", 1, "--", program, "file").stderr
    assert "cannot feed MPI-IO" in advice and "Record the job again" in advice


def test_a_call_that_went_past_the_tracer_is_refused_and_not_run_on_one_rank(recorded, program):
    result = rerun(recorded("unseen"), 1, program, "unseen")
    assert result.returncode == 2
    assert "cannot feed PMPI_Bcast" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--stacks"],
        ["--payload", "full"],
        ["--payload", "hash", "--messages"],
        ["--payload-only", "rank=0,rank=2", "--messages"],
        ["--payload-only", "seq=0-1", "--messages"],
    ],
)
def test_a_record_without_the_data_is_refused_before_the_start(recorded, program, flags):
    result = rerun(recorded("fine", *flags), 1, program, "fine")
    assert (result.returncode, result.stdout) == (2, "")
    assert "\n  lockstep run --payload full --messages --payload-only rank=1 -o rank1.db -- " in result.stderr


def test_the_printed_command_records_what_is_needed_and_of_that_rank_alone(recorded, program, tmp_path):
    command = shlex.split(rerun(recorded("fine", "--stacks"), 1, program, "fine").stderr.splitlines()[-1])
    assert jobs.lockstep(*command[1:], cwd=tmp_path).returncode == 0
    assert [rerun(tmp_path / "rank1.db", rank, program, "fine").returncode for rank in range(3)] == [2, 0, 2]


def test_a_stripped_trace_and_one_that_has_lost_its_start_are_refused(recorded, program, trace):
    jobs.output_of(jobs.LOCKSTEP, "strip", recorded("fine"), "-o", trace)
    assert "lacks what rank 1 received in Bcast #1" in rerun(trace, 1, program, "fine").stderr
    result = rerun(recorded("long", *FULL_DATA, "--max-size", "256K"), 1, program, "long")
    assert (result.returncode, result.stdout) == (2, "")
    assert "dropped for the size cap" in result.stderr and "--max-size 20G" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--rank", "3", "--", "true"], "there is no rank 3; the job had 3 ranks, numbered 0 to 2"),
        (["--rank", "-1", "--", "true"], "there is no rank -1"),
        (["--", "true"], "--rank must say"),
        (["--rank", "1"], "no program to run"),
        (["--rank", "1", "--finding", "4", "--", "true"], "there is no finding 4"),
        (["--rank", "1", "--", "mpirun", "-n", "3", "true"], "without a launcher"),
        (["--rank", "1", "--", "./no-such-program"], "cannot run './no-such-program'"),
        (["--rank", "1", "--debugger", "pdb", "--", "true"], "pdb debugs Python"),
        (["--rank", "1", "--debugger", "none", "--", "true"], "exited with status 0 before it made any call"),
    ],
)
def test_a_bad_command_line_is_named(recorded, arguments, complaint):
    result = jobs.lockstep("debug", recorded("fine"), *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr
