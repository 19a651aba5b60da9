"""PyTorch's sends and receives over gloo."""

import json
import sys

import pytest
from python_hooks.pythons import ENVIRONMENT, PROGRAMS, TORCH_LIMIT_S, record, record_mpi, summary
from support.jobs import MPIS, alarms, line_of, lockstep, query, run

MESSAGES = PROGRAMS / "torch_messages.py"
PIPELINE = PROGRAMS / "torch_pipeline.py"
LAUNCHED = PROGRAMS / "torch_launched.py"
KILL_AT_HANG = ["--hang-after", "2", "--on-hang", "kill"]
SCHEDULES = ["GPipe", "1F1B", "Interleaved1F1B"]


def line(marker):
    return line_of(MESSAGES, f"# {marker}")


def sites_in(finding):
    return [group["site"] for group in finding["groups"]]


def slowest_rank(trace):
    return json.loads(lockstep("stats", trace, "--json").stdout)["ranks"][0]["rank"]


@pytest.fixture(
    scope="module",
    params=[pytest.param([], id="plain"), pytest.param(["--payload", "full"], id="payload", marks=pytest.mark.slow)],
)
def correct(request, tmp_path_factory):
    trace = tmp_path_factory.mktemp("torch") / "job.db"
    result = record(trace, MESSAGES, "correct", 3, flags=request.param)
    assert result.returncode == 0, result.stdout + result.stderr
    return trace


def test_a_correct_program_raises_no_alarm_and_completes_every_message(correct):
    assert alarms(correct) == []
    ends = query(correct, "SELECT state, device, count(*), count(wait_ns) FROM messages GROUP BY 1, 2")
    assert ends == [("done", "cpu", 18, 18)]
    assert query(correct, "SELECT DISTINCT op FROM calls") == [("barrier",)]


@pytest.mark.parametrize(
    ("marker", "rank", "expected"),
    [
        ("blocking send", 0, [("send", 1, 7, "[2, 3]", "float32")]),
        ("blocking receive", 1, [("recv", 0, 7, "[6]", "float32")]),
        ("nonblocking send", 0, [("isend", 2, 0, "[1, 3]", "int64")]),
        ("nonblocking receive", 2, [("irecv", 0, 0, "[1, 3]", "int64")]),
        ("wildcard", 0, [("recv", 2, 3, "[5]", "bfloat16")]),
        ("method", 2, [("isend", 0, 3, "[5]", "bfloat16")]),
        ("batch", 1, [("isend", 2, 0, "[2, 3]", "float32"), ("irecv", 0, 0, "[2, 3]", "float32")]),
        ("subgroup", 1, [("send", 2, 0, "[0, 4]", "float32")]),
    ],
)
def test_a_message_is_recorded_as_it_was_made(correct, marker, rank, expected):
    sql = "SELECT op, peer, tag, shape, dtype FROM messages WHERE site = ? AND rank = ? ORDER BY id"
    assert query(correct, sql, line(marker), rank) == expected


def test_objects_travel_as_their_sizes_and_their_pickles(correct):
    sql = "SELECT dtype, bytes FROM messages WHERE site = ? ORDER BY id"
    sent = query(correct, sql, line("sent objects"))
    assert [dtype for dtype, _ in sent] == ["int64", "uint8"]
    assert query(correct, sql, line("received objects")) == sent


def test_a_wildcard_and_a_subgroup_show_how_they_named_the_peer(correct):
    assert query(correct, "SELECT site FROM messages WHERE any_source") == [(line("wildcard"),)]
    assert query(correct, "SELECT comm, comm_peer FROM messages WHERE site = ?", line("subgroup")) == [("pg_1", 1)]


@pytest.fixture(scope="module")
def misfits(tmp_path_factory):
    trace = tmp_path_factory.mktemp("torch") / "job.db"
    record(trace, MESSAGES, "misfits", 2)
    return alarms(trace)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("type", "Rank 0 sends float32[4], but rank 1 receives it as int32[4]."),
        ("shape", "Rank 0 sends float32[2, 3], but rank 1 receives it as float32[3, 2]."),
        ("short", "Rank 0 sends float32[4, 6], but rank 1 expects float32[4, 8]."),
    ],
)
def test_a_misfit_that_gloo_survives_is_shown_with_both_lines(misfits, fault, words):
    (finding,) = [each for each in misfits if sites_in(each) == [line(f"sent {fault}"), line(f"received {fault}")]]
    assert (finding["kind"], finding["severity"], len(misfits)) == ("message_mismatch", "error", 3)
    assert finding["message"].startswith(words)


@pytest.mark.parametrize(
    ("scenario", "fault", "words"),
    [
        ("too_long", "long", "Rank 0 sends float32[9], but rank 1 has room only for float32[8]."),
        ("wrong_tag", "tag", "Rank 1 waits for tag 2, but rank 0 sent tag 1, so the two never meet."),
    ],
)
def test_a_misfit_that_ends_or_hangs_the_job_is_its_cause(trace, scenario, fault, words):
    record(trace, MESSAGES, scenario, 2, flags=KILL_AT_HANG if scenario == "wrong_tag" else [])
    (finding,) = alarms(trace)
    assert (finding["kind"], finding["message"]) == ("message_mismatch", words)
    assert sites_in(finding) == [line(f"sent {fault}"), line(f"received {fault}")]


def test_a_refused_send_takes_no_place_in_the_pairing(trace):
    assert record(trace, MESSAGES, "refused", 2).returncode == 0
    findings = alarms(trace)
    assert summary(findings) == 2 * [("invalid_argument", "warning", [0])]
    assert {finding["site"] for finding in findings} == {line("strided"), line("negative tag")}


@pytest.mark.slow
def test_payload_finds_a_buffer_that_changes_under_a_send(trace):
    record(trace, MESSAGES, "changed_buffer", 2, flags=["--payload", "hash"])
    (finding,) = alarms(trace)
    assert (finding["kind"], finding["site"]) == ("buffer_modified", line("changed"))


@pytest.mark.slow
def test_a_dropped_work_is_named_as_the_cause_of_the_hang(trace):
    record(trace, MESSAGES, "dropped", 2, flags=KILL_AT_HANG)
    (finding,) = alarms(trace)
    assert finding["kind"] == "deadlock" and "Rank 0 dropped the Work of its isend" in finding["message"]
    assert query(trace, "SELECT state FROM messages WHERE site = ?", line("dropped send")) == [("released",)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "marker"),
    [("group_timeout", "receive without a timeout"), ("fatal_timeout", "receive with a timeout")],
)
def test_a_deadlock_is_still_reported_after_its_timeout(trace, scenario, marker):
    record(trace, MESSAGES, scenario, 2)
    assert summary(alarms(trace)) == [("deadlock", "error", [0, 1])]
    report = lockstep("check", trace).stdout
    assert line(marker) in report and "timed out after" in report
    assert query(trace, "SELECT state FROM messages") == 2 * [("failed",)]


@pytest.mark.slow
def test_a_timeout_that_the_program_sets_and_survives_is_no_alarm(trace):
    assert record(trace, MESSAGES, "survived_timeout", 2).returncode == 0
    assert alarms(trace) == []
    assert query(trace, "SELECT state FROM messages") == [("failed",)]


@pytest.mark.slow
def test_a_lost_connection_is_blamed_on_the_rank_that_raised(trace):
    record(trace, MESSAGES, "sender_raises", 2)
    assert summary(alarms(trace)) == [("rank_failed", "error", [1])]


@pytest.mark.slow
def test_a_receive_from_a_rank_that_has_finished_shows_what_it_lacks(trace):
    record(trace, MESSAGES, "sender_leaves", 2)
    assert ("deadlock", "error", [0, 1]) in summary(alarms(trace))
    shortfall = "rank 0 has asked for 2 messages of float32[2] from rank 1, but only 1 was sent."
    assert shortfall in lockstep("check", trace).stdout


@pytest.fixture(scope="module")
def untraced_weights():
    result = run([sys.executable, PIPELINE, *SCHEDULES], env=ENVIRONMENT, timeout=TORCH_LIMIT_S)
    assert result.stdout.startswith("weights ["), result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--messages", "--payload", "hash"]], ids=["plain", "messages"])
def test_pipelines_train_to_the_same_weights_without_alarm(trace, untraced_weights, flags):
    result = record(trace, PIPELINE, *SCHEDULES, flags=flags)
    assert result.returncode == 0 and untraced_weights in result.stdout, result.stderr
    assert alarms(trace) == []
    assert query(trace, "SELECT DISTINCT state, site FROM messages") == [("done", line_of(PIPELINE, "step line"))]
    # The first stage's output for each microbatch, step and schedule.
    assert query(trace, "SELECT count(*) FROM messages WHERE rank = 0 AND op = 'isend' AND shape = '[2, 5]'") == [(54,)]


@pytest.mark.slow
def test_a_slow_stage_is_named(trace):
    record(trace, PIPELINE, "1F1B", "slow")
    assert slowest_rank(trace) == 1
    stats = lockstep("stats", trace).stdout
    assert "The others waited most for rank 1" in stats
    assert not stats.startswith("0 calls")


@pytest.mark.slow
@pytest.mark.skipif(not MPIS, reason="needs an MPI")
def test_messages_have_world_ranks_where_mpi_numbers_the_processes_otherwise(trace, tmp_path):
    assert record_mpi(MPIS[0], trace, 2, LAUNCHED, "messages_with_mpi", tmp_path).returncode == 0
    assert alarms(trace) == []
    sql = "SELECT DISTINCT comm, peer, comm_peer FROM messages WHERE rank = 0 AND direction = 'receive' ORDER BY 1"
    assert query(trace, sql) == [("MPI_COMM_WORLD", 1, 1), ("default_pg", 1, 0)]
    assert "The others waited most for rank 1" in lockstep("stats", trace).stdout


@pytest.mark.slow
@pytest.mark.skipif(not MPIS, reason="needs an MPI")
def test_a_deadlock_may_pass_through_mpi_and_pytorch(trace, tmp_path):
    record_mpi(MPIS[0], trace, 2, LAUNCHED, "receives_with_mpi", tmp_path, flags=KILL_AT_HANG)
    assert summary(alarms(trace)) == [("deadlock", "error", [0, 1])]
    report = lockstep("check", trace).stdout
    assert "Rank 0 waits for float32[3] from rank 1" in report and "Rank 1 waits for float32[4] from rank 0" in report
