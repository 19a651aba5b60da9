"""Large, foreign and untrustworthy traces; launchers, signals and bad usage."""

import contextlib
import signal
from pathlib import Path

import pytest
from replay.replaying import (
    HERE,
    emit,
    first_finding,
    outcomes,
    record,
    refusal,
    replay,
    run_reproducer,
    says,
    synthetic,
)
from support.jobs import BUILD, LOCKSTEP, MPIS, descendants, finish, kill, lockstep, start
from support.waiting import wait_until

MPI = MPIS[0]


@pytest.fixture(scope="module")
def correct(tmp_path_factory):
    return record(MPI, tmp_path_factory.mktemp("correct") / "job.db", HERE / "faults.c", "none")


@pytest.mark.parametrize(
    ("name", "needed", "kind"),
    [
        ("large_count_mismatch", {3001}, "count_mismatch"),
        ("large_pair_mismatch", {700, 3001}, "count_mismatch"),
        ("large_wrong_root", {2222, 4000}, "root_mismatch"),
    ],
)
def test_a_failure_on_4096_ranks_shrinks(name, needed, kind, trace):
    own = trace.with_name("own.db")
    result = replay(synthetic(name, trace), "--timeout", 2, "-o", own)
    assert needed < set(outcomes(result)) and len(result["ranks"]) <= 5
    assert result["outcome"] != "clean"
    assert says(result["notes"], "shrunk from 4096 ranks")
    assert first_finding(own)[0] == kind


def test_a_shrunk_job_has_the_size_asked_for_and_can_be_fixed(trace):
    result = replay(synthetic("large_wrong_root", trace), "--ranks", 3, "--fixed")
    assert outcomes(result) == {0: "clean", 2222: "clean", 4000: "clean"}
    assert outcomes(result["before"])[4000] == "wrong_result"


@pytest.mark.parametrize(("name", "message"), [("petabyte", "of memory"), ("overflowing_size", "more memory than")])
def test_sizes_are_checked_before_anything_starts(name, message, trace):
    assert message in refusal(synthetic(name, trace), "--all")


def test_text_from_a_trace_stays_text(trace, tmp_path):
    synthetic("odd_text", trace)
    report = lockstep("replay", trace, cwd=tmp_path)
    assert report.returncode == 1
    assert "\x1b" not in report.stdout and "{} %n" in report.stdout
    assert "$(touch marker)" in replay(trace, cwd=tmp_path)["title"]
    for name in ("odd.c", "odd.py"):
        _, again = run_reproducer(MPI, emit(trace, name), 3)
        assert first_finding(again) == ("dtype_mismatch", [1])
    assert not (tmp_path / "marker").exists() and not Path("marker").exists()


def test_nccl_calls_replay_on_the_host_without_a_gpu(mpi, trace):
    result = replay(synthetic("nccl_on_gpus", trace), "--all", "--mpi", mpi.name, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result["outcome"] == "clean"
    assert [rank["calls_done"] for rank in result["ranks"]] == [20] * 3
    for text in ("NCCL calls", "no GPU", "mean", "bfloat16"):
        assert says(result["notes"], text)


def test_device_buffers_go_to_a_gpu_if_there_is_one(trace, tmp_path):
    environment = {"LD_LIBRARY_PATH": BUILD / "tests/lib/replay_driver", "DRIVER_LOG": tmp_path / "copies"}
    result = replay(synthetic("nccl_on_gpus", trace), "--seq", 0, env=environment)
    assert result["outcome"] == "clean"
    assert says(result["notes"], "lay on a GPU")
    assert {"upload", "download"} == set((tmp_path / "copies").read_text().split())


def test_an_imported_log_replays(tmp_path):
    log = tmp_path / "job.log"
    calls = [
        f"Rank {rank} is running collective: CollectiveFingerPrint(SequenceNumber=38, OpType=ALLREDUCE, "
        f"TensorShape=[{rows}, 1], TensorDtypes=Float, TensorDeviceTypes=TensorOptions(dtype=float (default), "
        "device=cuda, layout=Strided (default), requires_grad=false (default), pinned_memory=false (default), "
        "memory_format=(nullopt)))"
        for rank, rows in enumerate([100, 100, 77])
    ]
    log.write_text("".join(f"[I ProcessGroupWrapper.cpp:587] [Rank {n}] {call}\n" for n, call in enumerate(calls)))
    result = replay(log, "--fixed")
    assert result["before"]["outcome"] != "clean"
    assert result["outcome"] == "clean"
    assert says(result["notes"], "imported")


def test_a_launcher_gets_its_options_and_the_rank_count(correct, tmp_path):
    launcher = tmp_path / "my launcher"
    launcher.write_text(f'#!/bin/sh\necho "$1 $2 $3" > seen\nshift\nexec {MPI.mpirun} "$@"\n')
    launcher.chmod(0o755)
    assert replay(correct, "--all", "--launcher", f"'{launcher}' --queue=debug", cwd=tmp_path)["outcome"] == "clean"
    assert (tmp_path / "seen").read_text() == "--queue=debug -n 4\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my launcher", "seen"]


def test_a_launcher_that_fails_is_no_outcome(correct, tmp_path):
    assert "ended with status 1" in refusal(correct, "--all", "--launcher", "false", cwd=tmp_path)
    assert "no such program" in refusal(correct, "--all", "--launcher", "no-such-launcher", cwd=tmp_path)
    if len(MPIS) > 1:
        message = refusal(correct, "--all", "--launcher", MPIS[1].mpirun, "--mpi", MPI.name, cwd=tmp_path)
        assert "1 ranks instead of 4" in message


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


@pytest.mark.parametrize("ending", ["watchdog", "SIGINT", pytest.param("SIGKILL", marks=pytest.mark.slow)])
def test_a_hang_leaves_no_process_behind(correct, ending, tmp_path):
    mpi = MPIS[-1] if ending == "watchdog" else MPI
    hang = ["--seq", 0, "--set", "rank=3,skip", "--mpi", mpi.name, "--timeout", 2 if ending == "watchdog" else 100]
    process = start([LOCKSTEP, "replay", correct, *hang], env={"TMPDIR": tmp_path})
    try:
        wait_until(lambda: len(list(tmp_path.glob("lockstep-replay-*/rank-*"))) == 4)
        job = descendants(process.pid)
        assert len(job) >= 5
        if ending != "watchdog":
            process.send_signal(getattr(signal, ending))
        result = finish(process)
    finally:
        kill(process)
    assert result.returncode == (1 if ending == "watchdog" else -getattr(signal, ending))
    if ending == "SIGKILL":
        wait_until(lambda: not any(map(is_running, job)))
    else:
        assert not any(map(is_running, job))
        assert not list(tmp_path.glob("lockstep-replay-*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no error to replay; choose calls with --all"),
        (["--finding", 7], "there is no finding 7"),
        (["--finding", 1, "--all"], "in one way"),
        (["--seq", 9], "there is no call #9 on MPI_COMM_WORLD; its calls are #0 to #1"),
        (["--seq", "3-1"], "neither a sequence number nor a range"),
        (["--seq", 1], "no call that can be replayed"),
        (["--comm", "rows"], "no communicator 'rows'"),
        (["--all", "--set", "rank=4,count=1"], "ranks 0 to 3"),
        (["--all", "--set", "colour=1"], "cannot set 'colour'"),
        (["--all", "--set", "count=many"], "count needs a whole number"),
        (["--all", "--set", "rank=1"], "sets nothing"),
        (["--all", "--set", "seq=5,count=1"], "not among those replayed"),
        (["--all", "--set", "count=99999999999999"], "of memory"),
        (["--all", "--mpi", "lam"], "cannot replay under 'lam'"),
        (["--all", "--timeout", 0], "above 0"),
        (["--all", "--emit", "out.f90"], "end its name with .c or .py"),
        (["--all", "--emit", "missing/out.c"], "cannot write missing/out.c"),
        (["--all", "-o", "job.db"], "is the trace being replayed"),
    ],
)
def test_bad_usage_names_the_cause(correct, flags, message):
    assert message in refusal(correct, *flags, cwd=correct.parent)


def test_the_replays_own_trace_does_not_replace_another_file(correct, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("keep me")
    assert "is not a trace" in refusal(correct, "--all", "-o", notes)
    assert notes.read_text() == "keep me"
