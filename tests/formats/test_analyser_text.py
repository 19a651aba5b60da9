"""What fr_trace prints. The installed PyTorch's own analyser writes the text, from dumps that are written here."""

import contextlib
import logging

import pytest
from formats.written_logs import (
    alarms,
    dump,
    entry,
    gaps,
    queued,
    report,
    timed_out,
    verdict,
    write_dumps,
    write_lines,
)
from support.jobs import lockstep


def table(rows, headers):
    """As the package tabulate lays it out, which PyTorch does not bring."""
    rows = [headers, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@pytest.fixture
def analysed(tmp_path):
    fr_trace = pytest.importorskip("torch.distributed.flight_recorder.fr_trace")

    def analyse(calls_of, *options, groups=None):
        dumps = [dump([entry(1), *calls_of(rank)], groups and groups(rank)) | {"version": "2.9"} for rank in range(4)]
        for content in dumps:
            content["pg_config"]["0"]["desc"] = "default_pg"
        folder = write_dumps(tmp_path / "dumps", dumps)
        handler = logging.FileHandler(tmp_path / "printed.txt", "w")
        logger = logging.getLogger("Flight Recorder")
        logger.addHandler(handler)
        try:
            with pytest.MonkeyPatch.context() as patch, contextlib.suppress(SystemExit):
                patch.setattr("torch.distributed.flight_recorder.components.utils.tabulate", table, raising=False)
                patch.setattr("torch.distributed.flight_recorder.components.builder.tabulate", table, raising=False)
                patch.setenv("FR_TRACE_VERBOSE_OUTPUT", "0")
                fr_trace.main([str(folder), "-p", "nccl_trace_rank_", *options])
        finally:
            logger.removeHandler(handler)
            handler.close()
        return tmp_path / "printed.txt"

    return analyse


ODD_CALLS = {
    "shape_mismatch": {"shape": (77, 1)},
    "dtype_mismatch": {"dtype": "Half"},
    "op_mismatch": {"op": "broadcast"},
}


@pytest.mark.parametrize("kind", ODD_CALLS)
@pytest.mark.parametrize("odd", range(4))
def test_the_odd_rank_is_found_whichever_the_analyser_started_from(analysed, kind, odd):
    path = analysed(lambda rank: [queued(2, **ODD_CALLS[kind] if rank == odd else {}), queued(3)])
    assert verdict(path) == [(kind, 2, [odd])]


def test_missing_ranks(analysed):
    path = analysed(lambda rank: [queued(2), queued(3)] * (rank < 2))
    assert verdict(path) == [("missing_rank", 2, [2, 3])]
    assert "parallel.py:88" in report(path)
    lines = path.read_text().splitlines()
    assert verdict(write_lines(path, [f"2026-03-14 09:12:40 INFO > {line}\r" for line in lines])) == verdict(path) != []


def test_a_missing_rank_in_a_subgroup(analysed):
    def groups(rank):
        return {"0": [0, 1, 2, 3], str(1 + rank % 2): [rank % 2, rank % 2 + 2]}

    def calls(rank):
        return [queued(1, group=("2", "undefined"))] * (rank == 1)

    assert verdict(analysed(calls, groups=groups)) == [("missing_rank", 1, [3])]


def test_totals_of_an_all_to_all(analysed):
    path = analysed(lambda rank: [queued(2, "all_to_all", (8,), output_sizes=[[8 + rank]])])
    assert [(kind, seq) for kind, seq, _ in verdict(path)] == [("count_mismatch", 2)]
    assert "send 32 elements in all, and expect 38" in report(path)


def test_states_that_differ_accuse_nobody(analysed):
    path = analysed(lambda rank: [queued(2) if rank == 1 else entry(2)])
    assert alarms(path) == [("warning", "stuck_call", 2, [])]
    with path.open("a") as text:
        text.write("\n".join(timed_out(1, 2)))
    assert verdict(path) == [("stuck_call", 2, [])]


def test_the_analysers_complaint_about_a_scatter_is_not_believed(analysed):
    def calls(rank):
        return [entry(2, "scatter", (8,), output_sizes=[[8]] * 4 if rank == 0 else [[0]])]

    path = analysed(calls)
    assert "Culprit" in path.read_text()
    assert alarms(path) == []


def test_a_complaint_without_details_is_still_an_error(tmp_path):
    lines = [
        "Collective sequence number: 9 has errors",
        "group info: 0:default_pg",
        "collective: nccl:all_reduce",
        "input sizes: [[4]]",
        "world size: 3",
        "collective state: scheduled",
        "error msg: Culprit rank 1; Error type: SIZE_OR_SYNTAX_MISMATCH",
    ]
    assert verdict(write_lines(tmp_path / "printed.txt", lines)) == [("call_mismatch", 9, [1])]
    result = lockstep("check", write_lines(tmp_path / "printed.txt", lines[:3]))
    assert result.returncode == 2
    assert "import the dumps" in result.stderr


def test_the_table_of_entries(analysed):
    def ragged(rank):
        return [queued(2, shape=(77 if rank == 2 else 100, 1))]

    assert verdict(analysed(ragged, "-j", "-v")) == [("shape_mismatch", 2, [2])]
    assert verdict(analysed(lambda rank: [queued(2)] * (rank != 1), "-j", "-v")) == [("missing_rank", 2, [1])]
    ring = analysed(lambda rank: [queued(1, f"recv {rank}<-{(rank + 1) % 4}", is_p2p=True, p2p_seq_id=1)], "-j", "-v")
    assert verdict(ring) == [("deadlock", None, [0, 1, 2, 3])]
    brief = analysed(ragged, "-j")
    assert alarms(brief) == [("warning", "stuck_call", 2, [])]
    assert "fr_trace -j -v" in gaps(brief)


@pytest.mark.parametrize(("number", "expected"), [(1, [("message_mismatch", None, [0, 1])]), (7, [])])
def test_the_table_s_messages_are_paired_if_it_begins_with_the_first(analysed, number, expected):
    ends = [
        entry(1, title, (size,), is_p2p=True, p2p_seq_id=number) for title, size in (("send 0->1", 8), ("recv 1<-0", 6))
    ]
    assert verdict(analysed(lambda rank: ends[rank : rank + 1], "-j", "-v")) == expected
