import json
from pathlib import Path

import pytest
from formats.written_logs import dump, entry, ragged_detail_log, ragged_dumps, write_dumps, write_lines
from support.jobs import MPIS, line_of, lockstep

SUM = line_of(Path(__file__).with_name("two_runs.c"), "the sum")


def diff(a, b):
    result = lockstep("diff", a, b, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["same"] else 1)
    return report


def test_the_same_run_under_another_mpi_is_the_same(recorded):
    report = diff(recorded(), recorded("again", MPIS[-1]))
    assert (report["same"], report["calls"], report["first"], report["notes"]) == (True, 33, None, [])
    assert report["checksummed_calls"] >= 21


@pytest.mark.parametrize(
    ("change", "ranks", "op", "seq", "field"),
    [
        ("count", [0, 1, 2], "allreduce", 4, {"field": "count", "a": "4", "b": "3"}),
        ("root", [0, 1, 2], "ibcast", 0, {"field": "root", "a": "0", "b": "1"}),
        ("comm", [0, 1, 2], "barrier", 1, {"field": "comm", "a": "MPI_COMM_WORLD"}),
        ("counts", [0, 1], "gatherv", 7, {"field": "recv_counts", "b": "3 items at 4 for block 1"}),
        ("data", [2], "allreduce", 5, {"field": "input_checksum"}),
    ],
)
def test_the_first_difference(recorded, change, ranks, op, seq, field):
    first = diff(recorded(), recorded(change))["first"]
    assert (first["rank"], first["ranks"], first["op"], first["seq"]) == (ranks[0], ranks, op, seq)
    assert field.items() <= first["fields"][0].items()


def test_the_text_names_rank_and_line(recorded):
    result = lockstep("diff", recorded(), recorded("data"))
    assert result.returncode == 1
    assert "Allreduce #5 on MPI_COMM_WORLD, on rank 2" in result.stdout
    assert SUM in result.stdout


def test_an_ignored_line_gives_way_to_the_next_difference(recorded):
    a, b = recorded("counts"), recorded("data")
    assert lockstep("diff", a, b).stdout.endswith(f"For the next difference, add --ignore {SUM}\n")
    report = json.loads(lockstep("diff", "--ignore", SUM, a, b, "--json").stdout)
    assert (report["first"]["op"], report["first"]["ranks"]) == ("gatherv", [0, 1])
    assert report["notes"] == [f"The calls at {SUM} were left out."]
    assert lockstep("diff", a, b, "--ignore", SUM, "--ignore", report["first"]["site"]).returncode == 0
    result = lockstep("diff", a, b, "--ignore", "two_runs.c:1")
    assert result.returncode == 2 and "neither run has a call at 'two_runs.c:1'" in result.stderr


def test_runs_are_in_step_again_after_an_ignored_line_that_only_one_of_them_calls(recorded):
    extra = line_of(Path(__file__).with_name("two_runs.c"), "the extra call")
    assert not diff(recorded(), recorded("extra"))["same"]
    assert lockstep("diff", recorded(), recorded("extra"), "--ignore", extra).returncode == 0


def test_data_is_compared_only_if_both_runs_have_checksums(recorded):
    report = diff(recorded(), recorded("data", flags=()))
    assert report["same"]
    assert "--payload hash" in report["notes"][0]


def test_a_run_that_ends_early(tmp_path):
    lines = ragged_detail_log()
    first = diff(write_lines(tmp_path / "a.log", lines[:-4]), write_lines(tmp_path / "b.log", lines))["first"]
    assert (first["seq"], first["a"], first["b"]["shape"]) == (38, None, [100, 1])


def test_another_number_of_ranks(tmp_path):
    lines = ragged_detail_log()
    fewer = [line for line in lines if "[rank3]" not in line]
    report = diff(write_lines(tmp_path / "a.log", lines), write_lines(tmp_path / "b.log", fewer))
    assert (report["same"], report["notes"][0]) == (False, "The first run has 4 ranks and the second 3.")


def test_dropped_history_is_no_difference(tmp_path):
    report = diff(write_dumps(tmp_path / "a", ragged_dumps()), write_dumps(tmp_path / "b", ragged_dumps(keep=5)))
    assert (report["same"], report["calls"]) == (True, 20)
    assert "dropped" in report["notes"][0]


@pytest.mark.parametrize(("threads", "same"), [("11", False), ("12", True)])
def test_the_order_across_communicators_counts_only_within_one_thread(tmp_path, threads, same):
    calls = [entry(1, thread_id=threads[0]), entry(1, group=("1", ""), thread_id=threads[1])]
    groups = {"0": [0], "1": [0]}
    a, b = write_dumps(tmp_path / "a", [dump(calls, groups)]), write_dumps(tmp_path / "b", [dump(calls[::-1], groups)])
    assert diff(a, b)["same"] == same


def test_trouble(recorded, tmp_path):
    result = lockstep("diff", recorded(), tmp_path / "absent.db")
    assert result.returncode == 2
    assert "absent.db" in result.stderr
