"""What Perfetto's trace processor makes of the export, held against the SQL views."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from formats import pages
from formats.trace_processor import TraceProcessor
from replay import replaying
from support.jobs import LOCKSTEP, MPIS, check, output_of, query

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]


def arguments(table, *names):
    return ", ".join(f"extract_arg({table}.arg_set_id, 'args.{name}') AS {table}_{name}" for name in names)


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    started = TraceProcessor(tmp_path_factory.mktemp("profile"))
    yield started
    started.browser.close()


def load(processor, trace):
    processor.load(output_of(LOCKSTEP, "export", trace, "--to", "perfetto"))
    assert processor.query("SELECT name, value FROM stats WHERE severity != 'info' AND value > 0") == []
    assert processor.query("SELECT name FROM slice WHERE dur < 0") == []


def assert_every_call_is_a_slice(processor, trace):
    slices = f"SELECT {arguments('slice', 'rank', 'comm', 'seq', 'label')} FROM slice WHERE slice_seq IS NOT NULL"
    calls = query(trace, "SELECT rank, comm, seq, label FROM calls WHERE seq IS NOT NULL")
    assert calls and Counter(processor.query(slices)) == Counter(calls)


@pytest.mark.parametrize(
    ("story", "text"), [("clean", ""), ("hang", ""), ("crash", ""), ("mismatch", pages.AWKWARD)], ids=lambda x: x[:8]
)
def test_calls_and_findings_are_slices(processor, tmp_path, story, text):
    trace = pages.record(tmp_path, story, *([text] if text else []))
    load(processor, trace)
    assert_every_call_is_a_slice(processor, trace)
    findings = processor.query(f"SELECT {arguments('slice', 'kind')} FROM slice WHERE category = 'finding'")
    assert Counter(findings) == Counter((finding["kind"],) for finding in check(trace, "--all")["findings"])
    on_threads = f"""SELECT DISTINCT {arguments("slice", "rank")}, process.name FROM slice
        JOIN thread_track ON track_id = thread_track.id JOIN thread USING (utid) JOIN process USING (upid)"""
    places = processor.query(on_threads)
    assert places and all(name.startswith(f"rank {rank} on ") for rank, name in places)


def test_nonblocking_calls_are_slices_too(processor, trace):
    replaying.record(MPIS[0], trace, replaying.HERE / "every_call.c")
    load(processor, trace)
    assert_every_call_is_a_slice(processor, trace)
    assert processor.query("SELECT count(*) > 0 AS found FROM slice WHERE category = 'pending'") == [(1,)]


def test_a_flow_leads_from_each_send_to_its_receive(processor, trace):
    MPIS[0].record(trace, 2, MPIS[0].compile(Path(__file__).with_name("exchanges.c")), 50, flags=["--messages"])
    load(processor, trace)
    messages = processor.query(f"SELECT {arguments('slice', 'id')} FROM slice WHERE category = 'message'")
    assert Counter(messages) == Counter(query(trace, "SELECT id FROM messages"))
    flows = f"""SELECT {arguments("send", "id")}, {arguments("receive", "id")} FROM flow
        JOIN slice send ON send.id = slice_out JOIN slice receive ON receive.id = slice_in"""
    # No route of exchanges.c uses a tag twice.
    pairs = """SELECT s.id, r.id FROM messages s JOIN messages r
        ON (s.comm_id, s.rank, s.peer, s.tag) = (r.comm_id, r.peer, r.rank, r.tag)
        WHERE s.direction = 'send' AND r.direction = 'receive' AND s.state = 'done' AND r.state = 'done'"""
    expected = query(trace, pairs)
    assert len(expected) >= 50 and Counter(processor.query(flows)) == Counter(expected)
