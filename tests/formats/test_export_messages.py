"""Messages in the exports and in `show`, held against the SQL view."""

import collections
import contextlib
import csv
import functools
import io
import itertools
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from support.jobs import MPIS, line_of, lockstep, query

SOURCE = Path(__file__).with_name("exchanges.c")
ODD_NAME = '=cmd|"a,b"\n%s é'
# The checker takes 65,536 messages in a round, and a tail has 256.
STEPS = {"short": 5, "tail": 300, "long": 17_000}
LENGTHS = ["short", "tail", pytest.param("long", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def exchanged(tmp_path_factory):
    @functools.cache
    def record(length):
        trace = tmp_path_factory.mktemp("run") / "job.db"
        flags = [] if length == "tail" else ["--messages"]
        result = MPIS[0].record(trace, 2, MPIS[0].compile(SOURCE), STEPS[length], flags=flags)
        assert trace.exists(), result.stderr
        return trace

    return record


def output_of(*arguments):
    result = lockstep(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def events_by_category(trace):
    events = collections.defaultdict(list)
    for event in json.loads(output_of("export", trace, "--to", "perfetto"))["traceEvents"]:
        events[event.get("cat")].append(event)
    return events


def receives_by_send(trace):
    """No route of exchanges.c uses a tag twice."""
    rows = query(trace, "SELECT id, direction, comm_id, rank, peer, tag FROM messages WHERE state = 'done'")
    sends = {(comm, rank, peer, tag): id_ for id_, way, comm, rank, peer, tag in rows if way == "send"}
    receives = {(comm, peer, rank, tag): id_ for id_, way, comm, rank, peer, tag in rows if way == "receive"}
    return {sends[key]: receives[key] for key in sends.keys() & receives.keys()}


def assert_right_pairs(found, trace, length):
    right = receives_by_send(trace)
    if length == "tail":
        # Pairing starts at the first moment at which both tails are known to be in step.
        assert found.items() <= right.items() and len(found) > len(right) / 2
    else:
        assert found == right


def nanoseconds(micros):
    return round(micros * 1000)


@pytest.mark.parametrize("length", LENGTHS)
def test_csv_is_the_messages_view_with_partners(exchanged, length):
    trace = exchanged(length)
    header, *rows = csv.reader(io.StringIO(output_of("export", trace, "--to", "csv", "--messages")))
    assert header == [column[1] for column in query(trace, "PRAGMA table_info(messages)")] + ["partner"]
    expected = [
        ["" if value is None else "'" + value if str(value).startswith(("=", "@")) else str(value) for value in row]
        for row in query(trace, "SELECT * FROM messages")
    ]
    assert sorted(row[:-1] for row in rows) == sorted(expected)
    assert {"'" + ODD_NAME, "'@odd, file.c:2", "cancelled", "failed"} <= set(itertools.chain(*rows))
    assert (len(rows) > 65_536) == (length == "long")

    partners = {int(row[0]): int(row[-1]) for row in rows if row[-1]}
    assert all(partners[partner] == id_ for id_, partner in partners.items())
    sends = {int(row[0]) for row in rows if row[header.index("direction")] == "send"}
    assert_right_pairs({id_: partners[id_] for id_ in sends & partners.keys()}, trace, length)


def test_the_calls_exports_hold_no_message(exchanged):
    trace = exchanged("short")
    ((calls,),) = query(trace, "SELECT count(*) FROM calls")
    assert len(list(csv.reader(io.StringIO(output_of("export", trace, "--to", "csv"))))) == 1 + calls
    events = events_by_category(trace)
    assert len(events["collective"]) == calls
    tracks_of_messages = {event["tid"] for event in events["message"] + events["blocked"]}
    assert not tracks_of_messages & {event["tid"] for event in events["collective"]}


@pytest.mark.parametrize("length", LENGTHS)
def test_perfetto_has_each_message_once_and_a_flow_for_each_pair(exchanged, length):
    trace = exchanged(length)
    events = events_by_category(trace)
    columns = ["id", "rank", "direction", "peer", "tag", "comm", "bytes", "state"]
    found = collections.Counter(tuple(event["args"].get(name) for name in columns) for event in events["message"])
    assert found == collections.Counter(query(trace, f"SELECT {', '.join(columns)} FROM messages"))

    marks = collections.defaultdict(set)
    for event in events["message"]:
        marks[event["tid"], event["ts"]].add(event["args"]["id"])
    starts, ends = ({each["id"]: each for each in events["flow"] if each["ph"] == phase} for phase in "sf")
    assert starts.keys() == ends.keys() and len(events["flow"]) == 2 * len(starts)
    right = receives_by_send(trace)
    for flow, start in starts.items():
        end, send = ends[flow], int(flow, 16)
        assert start["ts"] < end["ts"]
        assert send in marks[start["tid"], start["ts"]] and right[send] in marks[end["tid"], end["ts"]]
    assert_right_pairs({int(flow, 16): right[int(flow, 16)] for flow in starts}, trace, length)


@pytest.mark.parametrize("length", LENGTHS)
def test_perfetto_has_each_wait_once(exchanged, length):
    trace = exchanged(length)
    waits = [event for event in events_by_category(trace)["blocked"] if event["name"] == "Waitall"]
    assert all(event["args"]["site"].startswith(line_of(SOURCE, "the wait")) for event in waits)
    steps = "SELECT wait_ns, exit_ns FROM messages WHERE comm = 'MPI_COMM_WORLD' AND rank = ? GROUP BY tag ORDER BY tag"
    for rank in (0, 1):
        found = sorted((each["ts"], each["ts"] + each["dur"]) for each in waits if each["args"]["rank"] == rank)
        # The trace may round each message's times by up to a microsecond.
        for (start, end), (wait_ns, exit_ns) in zip(found, query(trace, steps, rank), strict=True):
            assert abs(nanoseconds(start) - wait_ns) <= 1000 and abs(nanoseconds(end) - exit_ns) <= 1000


def test_an_unmatched_send_is_told_apart_and_has_its_finding_beside_it(exchanged):
    events = events_by_category(exchanged("short"))
    (stray,) = [event for event in events["message"] if "unmatched" in event["args"]]
    assert stray["args"]["site"].startswith(line_of(SOURCE, "the stray"))
    (finding,) = [event for event in events["finding"] if "never received" in event["name"]]
    assert (finding["pid"], finding["ts"]) == (stray["pid"], stray["ts"])


def test_messages_of_a_host_whose_clock_is_an_hour_behind_are_aligned(exchanged, tmp_path):
    trace = shutil.copy(exchanged("short"), tmp_path / "job.db")
    with contextlib.closing(sqlite3.connect(trace)) as database, database:
        database.execute(
            "UPDATE processes SET clock = 7, clock_offset_ns = clock_offset_ns - 3600000000000 WHERE rank = 1"
        )
    events = events_by_category(trace)
    for pid in (1, 2):
        calls = [event["ts"] for event in events["collective"] if event["pid"] == pid]
        times = [event["ts"] for event in events["message"] + events["blocked"] + events["flow"] if event["pid"] == pid]
        assert 0 <= min(calls) <= min(times) < max(times) < 600e6


@pytest.mark.parametrize("length", LENGTHS)
def test_show_lists_each_message_once(exchanged, length):
    trace = exchanged(length)
    listing = output_of("show", trace, "--messages")
    lines = [line for line in listing.splitlines() if " rank " in line]
    assert [(len(lines),)] == query(trace, "SELECT count(*) FROM messages")
    assert ("Earlier messages are not in the trace" in listing) == (length == "tail")
    (stray,) = [" ".join(line.split()) for line in lines if " tag 9 " in line and "dup1" in line]
    assert f"s rank 1 Send float64[1] to rank 0 tag 9 MPI_COMM_WORLD/dup1 {line_of(SOURCE, 'the stray')}" in stray
    # A message whose partner has left the tail is not unmatched, and a tail may not prove that the stray is.
    assert all(" tag 9 " in line and "dup1" in line for line in lines if "(no " in line)
    assert stray.endswith("(no receive)") or length == "tail"


def test_show_orders_and_filters_messages(exchanged):
    trace = exchanged("short")
    lines = output_of("show", trace, "--messages").splitlines()
    times = [float(line.split()[0]) for line in lines]
    assert times == sorted(times) and times[0] == 0
    assert sum("(got 24 B)" in line for line in lines) == 1
    chosen = output_of("show", trace, "--messages", "--rank", "1", "--comm", ODD_NAME).splitlines()
    assert len(chosen) == 2 and all("s  rank 1  Sendrecv" in line and '"a,b"\\x0a%s' in line for line in chosen)
    for flags, complaint in ((["--seq", "1"], "no sequence numbers"), (["--comm", "absent"], "no communicator")):
        result = lockstep("show", trace, "--messages", *flags)
        assert result.returncode == 2 and complaint in result.stderr


def test_a_trace_without_messages(recorded):
    assert output_of("export", recorded(), "--to", "csv", "--messages").count("\n") == 1
    assert output_of("show", recorded(), "--messages") == "The trace holds no messages.\n"
