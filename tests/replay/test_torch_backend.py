"""`--backend torch`: replays and reproducers through torch.distributed, over gloo."""

import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from formats.written_logs import dump, entry, queued, ragged_dumps, write_dumps
from python_hooks import pythons
from replay import replaying
from replay.replaying import (
    END_HANGS,
    HERE,
    emit,
    first_call,
    first_finding,
    outcomes,
    refusal,
    says,
    synthetic,
    total,
)
from support.jobs import BUILD, LOCKSTEP, MPIS, ROOT, alarms, finish, kill, lockstep, query, run, start
from support.waiting import wait_until

TORCH = ("--backend", "torch", "--python", sys.executable)
ENVIRONMENT = {**pythons.ENVIRONMENT, "CUDA_VISIBLE_DEVICES": ""}
LIMIT_S = pythons.TORCH_LIMIT_S
# A collective of objects is replayed as its parts.
CALLS = """SELECT rank, op, count, dtype, shape, recv_shape, root, reduce_op FROM calls
           WHERE id NOT IN (SELECT parent FROM calls WHERE parent IS NOT NULL) ORDER BY rank, enter_ns"""


def replay(trace, *flags, **options):
    """Unless a hang is expected, the timeout is long, so that a loaded machine is not taken for one."""
    patience = () if "--timeout" in flags else ("--timeout", 60)
    result = replaying.replay(trace, *TORCH, *patience, *flags, env=ENVIRONMENT, timeout=2 * LIMIT_S, **options)
    assert (result["backend"], result["library"].split()[::2]) == ("torch", ["PyTorch", "with"])
    return result


def record(trace, case, ranks=3, flags=()):
    pythons.record(trace, HERE / "torch_jobs.py", case, ranks, flags=("--payload", "full", "--messages", *flags))
    return trace


def run_script(source, ranks, flags=()):
    again = source.with_suffix(".db")
    return pythons.record(again, *pythons.torchrun(ranks), source, flags=flags, env=ENVIRONMENT), again


def details(result):
    return "\n".join(call["detail"] for rank in result["ranks"] for call in rank["calls"])


@pytest.fixture(scope="module")
def correct(tmp_path_factory):
    trace = record(tmp_path_factory.mktemp("correct") / "job.db", "correct")
    assert alarms(trace) == []
    return trace


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    """On two ranks, both are in the call before gloo can end either."""
    return record(tmp_path_factory.mktemp("ragged") / "job.db", "ragged", 2)


@pytest.fixture(scope="module")
def without_mpi(tmp_path_factory):
    """The program of an installation that has none of the files that need an MPI."""
    prefix = tmp_path_factory.mktemp("without_mpi")
    (prefix / "bin").mkdir()
    (prefix / "lib/lockstep").mkdir(parents=True)
    for name in ("python", "lib/lockstep/replay_torch.so"):
        (prefix / name).symlink_to(BUILD / name)
    return shutil.copy(LOCKSTEP, prefix / "bin")


def test_every_kind_of_call_gives_its_recorded_result_and_is_made_as_recorded(correct, tmp_path):
    own = tmp_path / "own.db"
    result = replay(correct, "--all", "-o", own)
    assert (result["outcome"], details(result), total(result, "calls_unlike_recorded")) == ("clean", "", 0)
    assert total(result, "calls_like_recorded") >= 3 * 30
    assert [rank["messages_done"] for rank in result["ranks"]] == [2, 3, 3]
    assert not says(result["notes"], "MPI")
    assert query(own, CALLS) == query(correct, CALLS)


def test_gloo_aborts_on_ragged_arrays_and_the_fix_is_clean(ragged):
    result = replay(ragged, "--fixed")
    before = result["before"]
    assert (before["outcome"], before["cause"], outcomes(before)[1]) == ("crash", "program", "crash")
    assert "SIGABRT" in first_call(before, 1)["detail"] and "op.nbytes" in first_call(before, 1)["detail"]
    assert outcomes(before)[0] in ("error", "hang")
    assert result["outcome"] == "clean" and says(result["changes"], "all_reduce_indexed")
    assert [row["replayed"] for row in first_call(result, 1)["values"]][:2] == ["2", "2"]


def test_the_script_needs_only_torch_and_gets_the_same_finding(ragged):
    source = emit(ragged, "again.py", "--backend", "torch")
    text = source.read_text()
    assert len(text.splitlines()) < 60 and "dist.all_reduce(tensor1" in text
    assert "mpi4py" not in text and "import lockstep" not in text
    job, again = run_script(source, 2)
    assert job.returncode != 0
    assert first_finding(again) == first_finding(ragged)
    assert first_finding(again)[0] == "shape_mismatch"


def test_without_an_mpi_the_calls_of_nccl_go_over_gloo_unasked(without_mpi, trace):
    environment = {**ENVIRONMENT, "PATH": Path(sys.executable).parent}
    command = [without_mpi, "replay", synthetic("nccl_on_gpus", trace), "--all", "--timeout", 60]
    result = json.loads(run([*command, "--json"], env=environment, timeout=LIMIT_S).stdout)
    assert (result["backend"], result["outcome"]) == ("torch", "clean")
    assert [rank["calls_done"] for rank in result["ranks"]] == [20] * 3
    for text in ("NCCL calls", "gloo stood in for NCCL", "mean", "gloo lacks float8_e4m3fn"):
        assert says(result["notes"], text)
    assert run([*command, "--emit", trace.with_name("again.py")], env=environment).returncode == 0
    assert "import torch" in trace.with_name("again.py").read_text()


def test_mpi_is_the_default_where_there_is_one_and_for_its_own_traces(without_mpi, ragged, trace):
    assert "mpi4py" in emit(ragged, "default.py").read_text()
    result = run([without_mpi, "replay", synthetic("odd_text", trace)])
    assert result.returncode == 2 and "built without MPI" in result.stderr


def test_text_from_a_trace_reaches_the_script_only_in_comments(trace):
    text = emit(synthetic("odd_text", trace), "odd.py", "--backend", "torch").read_text()
    compile(text, "odd.py", "exec")
    lines = [line.strip() for line in text.splitlines() if "marker" in line]
    assert lines and all(line.startswith("# ") for line in lines)


def test_a_python_without_torch_is_named(without_mpi, ragged, tmp_path):
    bare = tmp_path / "bin/python3"
    bare.parent.mkdir()
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    # What lies in the working directory is not PyTorch.
    (tmp_path / "torch.py").touch()
    assert f"{bare} cannot import torch" in refusal(ragged, "--python", bare, cwd=tmp_path)
    assert f"{bare} cannot import torch" in run([without_mpi, "replay", ragged], env={"PATH": bare.parent}).stderr
    assert "no python3 on PATH" in run([without_mpi, "replay", ragged], env={"PATH": tmp_path}).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--backend", "gloo"], "gloo"),
        (["--backend", "torch", "--mpi", "mpich"], "--mpi chooses the library of --backend mpi"),
        (["--backend", "mpi", "--python", "python3"], "--python chooses the Python of --backend torch"),
        (["--backend", "torch", "--emit", "out.c"], "end its name with .py"),
        (["--python", "no-such-python"], "no such program"),
        ([*TORCH, "--set", "op=maxloc"], "has no reduction 'maxloc'"),
        ([*TORCH, "--set", "dtype=float128"], "has no float128"),
        ([*TORCH, "--set", "count=-1"], "has no negative counts"),
        ([*TORCH, "--launcher", "false"], "ended with status 1"),
    ],
)
def test_bad_usage_names_the_cause(ragged, flags, message):
    assert message in refusal(ragged, *flags, cwd=ragged.parent)


def test_an_mpi_call_without_an_equivalent_is_refused_by_name(trace):
    replaying.record(MPIS[0], trace, HERE / "faults.c", "substitutes")
    for flags in ((), ("--emit", trace.with_name("again.py"))):
        message = refusal(trace, "--all", *TORCH, *flags)
        assert "cannot make Bcast #" in message and "has no derived datatypes" in message
    assert not trace.with_name("again.py").exists()


def processes_in(folder):
    """Those of a replay whose own folder lies in this one, with the files that they have open."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(folder / "lockstep-replay-") in (process / "cmdline").read_bytes():
                found[int(process.name)] = [os.path.realpath(link) for link in (process / "fd").iterdir()]
    return found


def test_a_hang_stays_a_hang_and_leaves_no_process_behind(correct, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    result = replay(correct, "--seq", 0, "--set", "rank=2,skip", "--timeout", 2)
    assert (result["outcome"], outcomes(result)[0], outcomes(result)[1]) == ("hang", "hang", "hang")
    assert not processes_in(tmp_path) and not list(tmp_path.glob("lockstep-replay-*"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL", "a rank is killed"])
def test_no_process_outlives_a_replay_that_is_cut_short(correct, ending, tmp_path):
    hang = ["--seq", 0, "--set", "rank=2,skip", "--json", "--timeout", 1000]
    process = start([LOCKSTEP, "replay", correct, *TORCH, *hang], env={**ENVIRONMENT, "TMPDIR": tmp_path})

    def logbooks():
        return sorted(tmp_path.glob("lockstep-replay-*/rank-*"))

    try:
        # The first byte of a logbook is its phase: in a call, or done.
        wait_until(lambda: [log.read_bytes()[:1] for log in logbooks()] == [b"\3", b"\3", b"\4"], timeout=LIMIT_S)
        job = processes_in(tmp_path)
        assert len(job) == 4
        if ending.startswith("SIG"):
            process.send_signal(getattr(signal, ending))
        else:
            errors = str(logbooks()[0].with_name("errors-0").resolve())
            os.kill(next(pid for pid, files in job.items() if errors in files), signal.SIGKILL)
        result = finish(process, LIMIT_S)
    finally:
        kill(process)
    if ending == "SIGKILL":
        wait_until(lambda: not processes_in(tmp_path), timeout=LIMIT_S)
    assert not processes_in(tmp_path)
    if not ending.startswith("SIG"):
        assert "SIGKILL" in first_call(json.loads(result.stdout), 0)["detail"]


@pytest.mark.slow
def test_a_call_from_outside_a_group_does_nothing(trace):
    own = trace.with_name("own.db")
    result = replay(record(trace, "outsider"), "-o", own)
    assert outcomes(result) == {0: "clean", 1: "wrong_result", 2: "clean"}
    assert [row["replayed"] for row in first_call(result, 1)["values"]] == ["untouched"] * 2
    _, again = run_script(emit(trace, "again.py", *TORCH), 3)
    assert first_finding(trace) == first_finding(own) == first_finding(again) == ("not_member", [1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "kind", "outcome", "has_fix"),
    [
        ("transposed", "layout_mismatch", "wrong_result", True),
        ("other_operation", "reduce_op_mismatch", "wrong_result", True),
        ("skipped_call", "missing_rank", "hang", False),
        ("other_dtype_in_message", "message_mismatch", "wrong_result", False),
        ("wrong_tag", "message_mismatch", "hang", False),
    ],
)
def test_a_fault_comes_again_in_the_replay_and_in_the_script(case, kind, outcome, has_fix, trace):
    hangs = END_HANGS if case == "wrong_tag" else ()
    assert first_finding(record(trace, case, flags=hangs))[0] == kind
    result = replay(trace, *replaying.patience_for({outcome}), *(["--fixed"] if has_fix else []))
    before = result.get("before", result)
    assert (before["outcome"], before["cause"]) == (outcome, "program")
    assert (result["outcome"] == "clean") == has_fix
    _, again = run_script(emit(trace, "again.py", *TORCH), 3, hangs)
    assert first_finding(again) == first_finding(trace)


@pytest.mark.slow
def test_the_script_of_a_correct_run_makes_the_same_calls(correct):
    job, again = run_script(emit(correct, "all.py", "--all", *TORCH), 3)
    assert (job.returncode, alarms(again)) == (0, []), job.stderr
    assert query(again, CALLS) == query(correct, CALLS)


@pytest.mark.slow
def test_what_gloo_never_offered_is_the_programs_fault(trace):
    result = replay(record(trace, "unequal_all_gather"), "--all")
    assert (result["outcome"], result["cause"]) == ("error", "program")
    assert "all_gather of unequal sizes, which gloo lacks" in result["verdict"]


@pytest.mark.slow
def test_arguments_set_by_hand_and_a_shrunk_job(ragged, trace):
    assert replay(ragged, "--set", "count=77")["outcome"] == "clean"
    result = replay(synthetic("large_wrong_root", trace), "--ranks", 3, "--set", "root=2222")
    assert outcomes(result) == {0: "clean", 2222: "clean", 4000: "clean"}


@pytest.mark.slow
def test_flight_recorder_dumps_replay(tmp_path):
    result = replay(write_dumps(tmp_path / "ragged", ragged_dumps()), "--fixed")
    assert (result["before"]["outcome"], result["outcome"]) == ("crash", "clean")
    assert says(result["notes"], "imported")
    hung = write_dumps(tmp_path / "hung", [dump([entry(1), *[queued(2)] * (rank != 2)]) for rank in range(3)])
    result = replay(hung, "--timeout", 2)
    assert result["outcome"] == "hang" and says(result["notes"], "gloo stood in for NCCL")


@pytest.mark.slow
def test_mpi_calls_that_have_an_equivalent_give_their_recorded_results(trace):
    replaying.record(MPIS[0], trace, HERE / "like_torch.c", flags=("--payload", "full"))
    result = replay(trace, "--all")
    assert (result["outcome"], details(result), total(result, "calls_unlike_recorded")) == ("clean", "", 0)
    assert total(result, "calls_like_recorded") >= 4 * 20
    for text in ("equivalent torch.distributed calls", "new_group", "all_to_all_single stood in", "lacks int16"):
        assert says(result["notes"], text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchrun", "mpirun"])
def test_a_launcher_starts_the_ranks(correct, name, tmp_path):
    torchrun = [Path(sys.executable).with_name("torchrun"), *pythons.torchrun(0)[2:-1]]
    launcher = " ".join(map(str, torchrun)) if name == "torchrun" else MPIS[0].mpirun
    assert replay(correct, "--seq", "0-3", "--launcher", launcher, cwd=tmp_path)["outcome"] == "clean"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_sample_prints_what_gloo_said(trace):
    pythons.record(trace, *pythons.torchrun(4), ROOT / "samples/ragged_all_reduce/broken.py", flags=END_HANGS)
    report = lockstep("replay", trace, *TORCH, "--timeout", 60, env=ENVIRONMENT, timeout=LIMIT_S).stdout
    assert "4 ranks under PyTorch" in report and "op.nbytes" in report
    assert "outcome: crash. The fault is the program's (shape mismatch)." in report
