"""OTF2 archives as `otf2-print` reads them, held against the SQL views."""

import collections
import re
import resource
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from formats import pages
from formats.written_logs import dump, entry, ragged_detail_log, write_dumps, write_lines
from support import jobs
from support.jobs import query

pytestmark = pytest.mark.skipif(not shutil.which("otf2-print"), reason="needs otf2-tools")

EXCHANGES = Path(__file__).with_name("exchanges.c")
SENDS, RECEIVES = ("MPI_SEND", "MPI_ISEND"), ("MPI_RECV", "MPI_IRECV")
ENDS = ("MPI_COLLECTIVE_END", "NON_BLOCKING_COLLECTIVE_COMPLETE")


@dataclass
class Event:
    kind: str
    location: int
    time: int
    text: str
    regions: tuple  # those that it lies in, outermost first

    def field(self, name):
        found = re.search(rf'{name}(?:: |" <\d+>; \w+; )("(.*?)" <\d+>|\w+)', self.text)
        return found and (found[2] if found[2] is not None else found[1])

    def peer(self):
        """The location that the archive's groups make of the peer's rank."""
        return int(re.search(r'(?:Receiver|Sender): \d+ \(".*?" <(\d+)>\)', self.text)[1])


def printed(anchor, *flags):
    result = jobs.run(["otf2-print", "--warnings-as-errors", *flags, anchor], yielding=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout[-2000:]
    assert "INVALID" not in result.stdout
    return result.stdout


def events_of(anchor):
    """Checks what every tool counts on: regions nest, time goes on, and all members see the same collectives."""
    events, regions, times = [], collections.defaultdict(list), {}
    for kind, location, time, text in re.findall(r"^([A-Z_]+) +(\d+) +(\d+) *(.*(?:\n  .*)?)", printed(anchor), re.M):
        event = Event(kind, int(location), int(time), text, tuple(regions[location]))
        assert event.time >= times.get(location, 0)
        times[location] = event.time
        if kind == "ENTER":
            regions[location].append(event.field("Region"))
        elif kind == "LEAVE":
            assert regions[location].pop() == event.field("Region")
        events.append(event)
    assert not any(regions.values())
    counts = collections.Counter(event.kind for event in events)
    assert counts["MPI_COLLECTIVE_BEGIN"] == counts["MPI_COLLECTIVE_END"]
    assert counts["NON_BLOCKING_COLLECTIVE_REQUEST"] == counts["NON_BLOCKING_COLLECTIVE_COMPLETE"]
    assert counts["MPI_IRECV_REQUEST"] == counts["MPI_IRECV"]
    operations = collections.defaultdict(lambda: collections.defaultdict(list))
    for event in of_kind(events, *ENDS):
        operations[event.field("Communicator")][event.location & 0xFFFFFFFF].append(event.field("Operation"))
    assert all(len(set(map(tuple, members.values()))) == 1 for members in operations.values())
    return events


def of_kind(events, *kinds):
    return [event for event in events if event.kind in kinds]


def entries(events, region):
    return [event for event in of_kind(events, "ENTER") if event.field("Region") == region]


@pytest.fixture
def exported(tmp_path):
    def export(path):
        result = jobs.lockstep("export", path, "--to", "otf2", "-o", tmp_path / "archive")
        if "this build cannot" in result.stderr:
            pytest.skip(result.stderr)
        assert result.returncode == 0, result.stderr
        return tmp_path / "archive/traces.otf2"

    return export


def test_collectives_have_their_times_sizes_and_lines(recorded, exported):
    trace, anchor = recorded(), exported(recorded())
    events = events_of(anchor)
    assert [(len(of_kind(events, *ENDS)),)] == query(trace, "SELECT count(*) FROM calls")

    sums = [event for event in of_kind(events, "MPI_COLLECTIVE_END") if event.field("Operation") == "ALLREDUCE"]
    found = [
        (rank, int(begin.field("seq")), end.time - begin.time)
        for rank in range(3)
        for begin, end in zip(
            *([each for each in some if each.location == rank] for some in (entries(events, "MPI_Allreduce"), sums)),
            strict=True,
        )
    ]
    assert found == query(trace, "SELECT rank, seq, exit_ns - enter_ns FROM calls WHERE op = 'allreduce' ORDER BY 1, 2")
    site = jobs.line_of(Path(__file__).with_name("two_runs.c"), "the sum")
    assert {(each.regions, each.field("Sent"), each.field("Received")) for each in sums} == {
        ((f"{site} in main", "MPI_Allreduce"), "16", "16")
    }
    assert {each.field("label") for each in entries(events, "MPI_Allreduce")} == {"@loss"}
    assert re.search(
        rf'Name: "{site} in main".* File: "/.*/two_runs.c" <\d+>, Begin: {site.split(":")[1]},', printed(anchor, "-G")
    )

    def sizes(operation):
        ends = [each for each in of_kind(events, *ENDS) if each.field("Operation") == operation]
        return sorted((each.location, each.field("Root"), each.field("Sent"), each.field("Received")) for each in ends)

    assert sizes("BCAST") == [(0, "0", "16", "0"), (1, "0", "0", "16"), (2, "0", "0", "16")]
    assert sizes("GATHERV") == [(0, "0", "4", "16"), (1, "0", "8", "0"), (2, "0", "4", "0")]
    assert {(each.regions, each.field("Communicator")) for each in of_kind(events, ENDS[1])} == {
        (("MPI_Wait",), '=cmd|"a,b"\\x0a%s é')
    }


@pytest.mark.parametrize(("steps", "flags"), [(5, ["--messages"]), (300, [])], ids=["all", "tail"])
def test_each_send_has_its_receive(trace, exported, steps, flags):
    jobs.MPIS[0].record(trace, 2, jobs.MPIS[0].compile(EXCHANGES), steps, flags=flags)
    events = events_of(exported(trace))

    def by_route(kinds, ends):
        routes = {
            (*ends(each), each.field("Communicator"), each.field("Tag")): each for each in of_kind(events, *kinds)
        }
        assert len(routes) == len(of_kind(events, *kinds))
        return routes

    sends = by_route(SENDS, lambda each: (each.location, each.peer()))
    receives = by_route(RECEIVES, lambda each: (each.peer(), each.location))
    assert sends.keys() == receives.keys()
    for route, send in sends.items():
        assert send.time < receives[route].time and send.field("Length") == receives[route].field("Length")
    rows = query(trace, "SELECT peer, rank, tag, bytes FROM messages WHERE direction = 'receive' AND state = 'done'")
    found = sorted((route[0], route[1], int(route[3]), int(each.field("Length"))) for route, each in receives.items())
    assert found == sorted(rows) if flags else set(found) <= set(rows) and len(found) > len(rows) / 2
    assert len(entries(events, "MPI_Isend")) == query(trace, "SELECT count(*) FROM messages WHERE op = 'isend'")[0][0]
    assert {each.regions[-1] for each in of_kind(events, "MPI_RECV")} == {"MPI_Recv", "MPI_Sendrecv"}


def test_a_hang_has_open_regions_and_a_marker(tmp_path, exported):
    trace = pages.record(tmp_path, "hang", pages.AWKWARD)
    anchor = exported(trace)
    events = events_of(anchor)
    unfinished = {(each.location, each.field("Region")) for each in events if each.field("unfinished")}
    assert unfinished == {(0, "MPI_Allreduce"), (1, "MPI_Recv")}
    assert len(entries(events, "MPI_Recv")) == 1
    assert sum(each.field("Operation") == "ALLREDUCE" for each in of_kind(events, *ENDS)) == 2 * 5
    assert "\x1b" not in printed(anchor, "-A")
    assert jobs.alarms(trace)[0]["title"][:8] in jobs.output_of("otf2-marker", anchor)


def test_halves_and_many_ranks(trace, exported):
    jobs.output_of(jobs.BUILD / "tests/bin/generate_spool", trace, 70, 20, "pattern=nonblocking")
    anchor = exported(trace)
    assert [(len(of_kind(events_of(anchor), *ENDS)),)] == query(trace, "SELECT count(*) FROM calls")
    definitions = printed(anchor, "-G")
    groups = dict(re.findall(r"^GROUP +(\d+) .*COMM_GROUP.* Members?: (.*)", definitions, re.M))
    comms = re.findall(r'^COMM +\d+ +Name: "(.*?)" <\d+>, Group: "" <(\d+)>', definitions, re.M)
    members = {name: "[" + ",".join(re.findall(r"<(\d+)>", groups[group])) + "]" for name, group in comms}
    assert members == dict(query(trace, "SELECT name, ranks FROM comms"))


def test_a_log_without_exits(tmp_path, exported):
    events = events_of(exported(write_lines(tmp_path / "job.log", ragged_detail_log())))
    assert len(entries(events, "Allreduce")) == len(of_kind(events, *ENDS)) == 39 * 4


def test_dumps_with_calls_that_overlap_and_a_rank_missing(tmp_path, exported):
    late = {"time_discovered_completed_ns": 1_700_000_001_000_000_000}
    events = events_of(exported(write_dumps(tmp_path / "dumps", [dump([entry(1, **late), entry(2, **late)])] * 3)))
    steps = [each.kind.rpartition("_")[2] for each in events if each.location == 2 and "COLLECTIVE" in each.kind]
    assert steps == ["REQUEST", "REQUEST", "COMPLETE", "COMPLETE"]


def allow_only_tiny_files():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def test_the_output_is_whole_or_absent(recorded, exported, tmp_path):
    anchor = exported(recorded())

    def refusal(*flags, **options):
        result = jobs.lockstep("export", recorded(), "--to", "otf2", *flags, **options)
        assert result.returncode == 2, result.stderr
        return result.stderr

    assert "-o" in refusal()
    assert "exists" in refusal("-o", anchor.parent)
    assert "No such" in refusal("-o", tmp_path / "absent/job.otf2")
    assert "too large" in refusal("-o", tmp_path / "small", preexec_fn=allow_only_tiny_files)
    assert list(tmp_path.iterdir()) == [anchor.parent]
    jobs.output_of(jobs.LOCKSTEP, "export", recorded(), "--to", "otf2", "-o", "job.otf2", cwd=tmp_path)
    assert printed(tmp_path / "job.otf2") == printed(anchor)
