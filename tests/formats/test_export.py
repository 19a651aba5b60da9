import contextlib
import csv
import io
import json
import shutil
import sqlite3

import pytest
from formats.written_logs import dump, entry, ragged_detail_log, write_dumps, write_lines
from support.jobs import lockstep, query

ODD_NAME = '=cmd|"a,b"\n%s é'


def exported(path, form):
    result = lockstep("export", path, "--to", form)
    assert result.returncode == 0, result.stderr
    return result.stdout


def events(path, **wanted):
    return [each for each in json.loads(exported(path, "perfetto"))["traceEvents"] if wanted.items() <= each.items()]


@pytest.mark.parametrize("change", ["none", "exit"])
def test_csv_is_the_calls_view(recorded, change):
    header, *rows = csv.reader(io.StringIO(exported(recorded(change), "csv")))
    assert header == [column[1] for column in query(recorded(change), "PRAGMA table_info(calls)")]
    expected = [
        ["" if value is None else "'" + value if value in (ODD_NAME, "@loss") else str(value) for value in row]
        for row in query(recorded(change), "SELECT * FROM calls")
    ]
    assert sorted(rows) == sorted(expected)
    assert any(row[5] == "'" + ODD_NAME for row in rows)


def test_blocking_calls_are_slices_with_the_recorded_times(recorded):
    slices = events(recorded(), ph="X", name="Allreduce")
    found = {(each["args"]["rank"], each["args"]["seq"], round(each["dur"] * 1000)) for each in slices}
    assert found == set(query(recorded(), "SELECT rank, seq, exit_ns - enter_ns FROM calls WHERE op = 'allreduce'"))
    assert slices[0]["args"]["data"] == "int32[4]"
    assert "two_runs.c:" in slices[0]["args"]["site"]
    names = {each["pid"]: each["args"]["name"] for each in events(recorded(), name="process_name")}
    assert all(names[each["pid"]].startswith(f"rank {each['args']['rank']} ") for each in slices)


def test_a_host_whose_clock_is_an_hour_behind_is_aligned(recorded, tmp_path):
    trace = shutil.copy(recorded(), tmp_path / "job.db")
    with contextlib.closing(sqlite3.connect(trace)) as database, database:
        database.execute(
            "UPDATE processes SET clock = 7, clock_offset_ns = clock_offset_ns - 3600000000000 WHERE rank = 1"
        )
    assert query(trace, "SELECT max(enter_ns) - min(enter_ns) FROM calls")[0][0] > 3e12
    starts_us = [each["ts"] for each in events(trace, ph="X")]
    assert 0 <= min(starts_us) <= max(starts_us) < 600e6


def test_steps_stand_before_their_calls(recorded):
    steps, sums = events(recorded(), cat="step", pid=2), events(recorded(), name="Allreduce", pid=2)
    times = [each["ts"] for pair in zip(steps, sums, strict=True) for each in pair]
    assert times == sorted(times)
    assert [each["args"]["step"] for each in steps] == [1, 2, 3, 4, 5]
    assert sums[0]["args"]["label"] == "@loss"


def test_a_nonblocking_call_spans_to_its_completion(recorded):
    (barrier,) = events(recorded(), name="Barrier", pid=1)
    begin, end = events(recorded(), name="Ibcast", pid=1)
    assert (begin["ph"], end["ph"], begin["id2"], begin["args"]["comm"]) == ("b", "e", end["id2"], ODD_NAME)
    assert begin["ts"] <= barrier["ts"] <= barrier["ts"] + barrier["dur"] <= end["ts"]


def test_unfinished_calls_and_findings(recorded):
    unfinished = [each for each in events(recorded("exit"), ph="X") if "unfinished" in each["args"]]
    assert len(unfinished) == query(recorded("exit"), "SELECT count(*) FROM calls WHERE exit_ns IS NULL")[0][0] > 0
    finding = events(recorded("exit"), cat="finding")[0]
    assert finding["args"]["kind"] == "invalid_argument"
    assert finding["ts"] in {each["ts"] for each in events(recorded("exit"), name="Allreduce")}


def test_overlapping_calls_get_tracks_of_their_own(tmp_path):
    late = {"time_discovered_completed_ns": 1_700_000_001_000_000_000}
    folder = write_dumps(tmp_path, [dump([entry(1, **late), entry(2, **late)], {"0": [0]})])
    assert [each["ph"] for each in events(folder, name="Allreduce")] == ["X", "b", "e"]


def test_a_log_without_exits_gives_instants(tmp_path):
    assert len(events(write_lines(tmp_path / "job.log", ragged_detail_log()), ph="i", name="Allreduce")) == 39 * 4


def test_bytes_that_are_not_utf8_still_give_json(tmp_path):
    folder = write_dumps(tmp_path, [dump([entry(1, group=("1", "a??b"))], {})])
    path = folder / "nccl_trace_rank_0"
    path.write_bytes(path.read_bytes().replace(b"a??b", b"a\xff\x00b"))
    assert events(folder, name="Allreduce")[0]["args"]["comm"] == "a\ufffd\x00b (group 1)"


def test_the_output_file(recorded, tmp_path):
    trace = shutil.copy(recorded(), tmp_path / "job.db")
    assert lockstep("export", trace, "--to", "csv", "-o", tmp_path / "calls.csv").returncode == 0
    assert (tmp_path / "calls.csv").read_text() == exported(trace, "csv")
    for output, cause in ((trace, "replace"), (tmp_path / "absent/calls.csv", "No such"), ("/dev/full", "No space")):
        result = lockstep("export", trace, "--to", "csv", "-o", output)
        assert result.returncode == 2
        assert cause in result.stderr
    assert exported(trace, "csv") == exported(recorded(), "csv")
