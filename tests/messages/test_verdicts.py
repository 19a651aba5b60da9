"""Faults of messages are named with both ends, and their legal look-alikes are not."""

import json
from pathlib import Path

import pytest
from support.jobs import alarms, check, line_of, lockstep, query

PROGRAMS = Path(__file__).parent / "programs"
RING, ORDERS, FARM = PROGRAMS / "ring.c", PROGRAMS / "orders.c", PROGRAMS / "farm.c"
KILL_WHEN_HUNG = ["--hang-after", "2", "--on-hang", "kill"]
RIGHTWARD = [line_of(RING, "// to the right"), line_of(RING, "// from the left")]
LEFTWARD = [line_of(RING, "// to the left"), line_of(RING, "// from the right")]


def only_alarm(mpi, trace, source, *arguments, flags=(), **options):
    mpi.record(trace, 3, mpi.compile(source), *arguments, flags=[*KILL_WHEN_HUNG, *flags], **options)
    (finding,) = alarms(trace)
    return finding


def sites(finding):
    return [group["site"] for group in finding["groups"]]


@pytest.mark.parametrize(
    ("fault", "ends", "message"),
    [
        ("tag", RIGHTWARD, "Rank 2 waits for tag 1, but rank 1 sent tag 9, so the two never meet."),
        ("awaited_tag", LEFTWARD, "Rank 1 waits for tag 9, but rank 2 sent tag 2, so the two never meet."),
        pytest.param(
            "length",
            RIGHTWARD,
            "Rank 1 sends float64[3], but rank 2 has room only for float64[2].",
            marks=pytest.mark.every_mpi,
        ),
        ("type", RIGHTWARD, "Rank 1 sends int64[2], but rank 2 receives it as float64[2]."),
    ],
)
def test_a_late_mismatch_is_found_in_the_tails(mpi, trace, fault, ends, message):
    finding = only_alarm(mpi, trace, RING, fault, 500)
    assert (finding["kind"], finding["severity"], finding["suspects"]) == ("message_mismatch", "error", [1])
    assert (sites(finding), finding["message"]) == (ends, message)
    assert all(end in lockstep("check", trace).stdout for end in ends)


def test_a_fatal_length_is_found_on_a_network_file_system(mpi, trace):
    finding = only_alarm(mpi, trace, RING, "length", 500, env={"LOCKSTEP_SPOOL_MODE": "write"})
    assert (finding["kind"], sites(finding)) == ("message_mismatch", RIGHTWARD)


def test_an_early_mismatch_outlasts_the_rounds(mpi, trace):
    finding = only_alarm(mpi, trace, RING, "type", 20_000, 7, flags=["--messages"])
    assert (finding["suspects"], sites(finding), finding["repeats"]) == ([1], RIGHTWARD, 0)
    assert [(group["op"], group["peer"], group["tag"]) for group in finding["groups"]] == [
        ("isend", 2, 1),
        ("irecv", 1, 1),
    ]


def test_pairing_goes_on_after_messages_were_lost(mpi, trace):
    flags = ["--messages", "--max-size", "256K"]
    mpi.record(trace, 3, mpi.compile(RING), "type", 30_000, flags=flags)
    errors = [each for each in alarms(trace) if each["kind"] != "coverage_gap"]
    assert [(each["kind"], sites(each)) for each in errors] == [("message_mismatch", RIGHTWARD)]
    assert query(trace, "SELECT count(*) < 30000 FROM messages GROUP BY rank") == [(1,)] * 3


def test_a_message_that_is_never_received_is_a_warning(mpi, trace):
    finding = only_alarm(mpi, trace, RING, "leftover", 500)
    assert (finding["kind"], finding["severity"], finding["suspects"]) == ("message_mismatch", "warning", [1])
    assert (finding["site"], finding["message"]) == (
        line_of(RING, "one more"),
        "Rank 2 reached MPI_Finalize without a receive for it.",
    )


def test_a_finding_about_a_message_can_be_suppressed_by_its_function(mpi, trace, tmp_path):
    only_alarm(mpi, trace, RING, "type", 2)
    rules = tmp_path / "rules"
    rules.write_text("message_mismatch function=exchange\n")
    assert check(trace, "--suppress", rules)["suppressed"] == 1


def test_a_skipped_send_is_a_deadlock_and_no_wrong_tag(mpi, trace):
    finding = only_alarm(mpi, trace, RING, "skip", 100)
    assert finding["kind"] == "deadlock"
    assert any(
        note.startswith("Rank 2 waits for float64[2] from rank 1 with tag 1 (Irecv at") for note in finding["notes"]
    )


def test_a_deadlock_shows_what_each_rank_sent_and_waits_for(mpi, trace):
    finding = only_alarm(mpi, trace, ORDERS, "all_receive_first")
    assert (finding["kind"], finding["suspects"]) == ("deadlock", [0, 1, 2])
    notes = {note[:6]: note for note in finding["notes"]}
    assert f"sent int32[1] to rank 2 with tag 4 (Send at {line_of(ORDERS, '// astray')}" in notes["Rank 0"]
    assert notes["Rank 0"].endswith("which no receive has taken.")
    assert notes["Rank 1"].startswith("Rank 1 waits for int32[1] from rank 0 with tag 0")
    assert notes["Rank 1"].endswith("which has not been sent. It has sent nothing.")


@pytest.mark.parametrize("flags", [[], ["--messages"]])
@pytest.mark.every_mpi
def test_a_task_farm_raises_no_alarm(mpi, trace, flags):
    assert mpi.record(trace, 3, mpi.compile(FARM), "none", flags=flags).returncode == 0
    assert alarms(trace) == []


def test_a_wait_for_any_worker_is_no_second_error_after_one_has_crashed(mpi, trace):
    finding = only_alarm(mpi, trace, FARM, "crash")
    assert (finding["kind"], finding["suspects"]) == ("rank_failed", [2])


def test_a_deadlock_shows_the_worker_whose_result_went_astray(mpi, trace):
    notes = only_alarm(mpi, trace, FARM, "tag", flags=["--messages"])["notes"]
    (told,) = (note for note in notes if note.startswith("Rank 2"))
    assert told.endswith(
        f"(Send at {line_of(FARM, '// result')}, from {line_of(FARM, 'rank == 0 ?')}), which no receive has taken."
    )


def test_a_deadlock_says_when_more_messages_would_help(mpi, trace):
    assert any("--messages" in note for note in only_alarm(mpi, trace, FARM, "tag")["notes"])


@pytest.mark.parametrize(
    ("order", "suspects"),
    [
        ("all_send_first", [0, 1, 2]),
        ("wait_before_receive", [0, 1, 2]),
        ("send_across_barrier", [0, 1]),
        ("receive_before_broadcast", [0, 1]),
    ],
)
def test_an_order_that_needs_buffering_is_a_possible_deadlock(mpi, trace, order, suspects):
    finding = only_alarm(mpi, trace, ORDERS, order, flags=["--messages"])
    assert (finding["kind"], finding["severity"], finding["suspects"]) == ("possible_deadlock", "warning", suspects)
    assert order != "send_across_barrier" or "  rank 1   Barrier " in lockstep("check", trace).stdout


@pytest.mark.parametrize(
    "order", ["wait_after_receive", "buffered_on_purpose", "signal_across_barrier", "served_in_another_order"]
)
def test_an_order_that_only_seems_to_is_not(mpi, trace, order):
    assert mpi.record(trace, 3, mpi.compile(ORDERS), order, flags=["--messages"]).returncode == 0
    assert alarms(trace) == []


@pytest.mark.parametrize("fault", ["slow", pytest.param("slow_polled", marks=pytest.mark.slow)])
def test_a_slow_rank_is_found_through_more_messages_than_are_kept(mpi, trace, fault):
    mpi.record(trace, 4, mpi.compile(RING), fault, 100)
    slowest, *others = json.loads(lockstep("stats", trace, "--json").stdout)["ranks"]
    assert slowest["rank"] == 1
    assert slowest["lost"]["from"].startswith(line_of(RING, "MPI_Allreduce"))
    assert slowest["lost"]["to"].startswith(line_of(RING, "// from the left"))
    awaited = [[peer["rank"] for peer in each["blocked_on"][:1]] for each in others if each["rank"] in (0, 2)]
    assert awaited == ([[1], [1]] if fault == "slow" else [[], []])
    assert "The others waited most for rank 1" in lockstep("stats", trace).stdout


@pytest.mark.slow
def test_a_slow_stretch_may_end_in_the_start_of_persistent_requests(mpi, trace):
    mpi.record(trace, 3, mpi.compile(RING), "slow_persistent", 100)
    slowest = json.loads(lockstep("stats", trace, "--json").stdout)["ranks"][0]
    assert slowest["rank"] == 1 and slowest["lost"]["to"].startswith(line_of(RING, "MPI_Startall"))
