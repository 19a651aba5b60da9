import csv
import json
import os
import pickle

import pytest
from formats.written_logs import as_json, as_pickle, dump, entry, gaps, ragged_dumps, verdict, write_dumps
from support.jobs import check, lockstep, query

RAGGED = [("shape_mismatch", 38, [2])]
PAIRS = {"0": [0, 1, 2, 3], "1": [0, 2], "2": [1, 3]}


def agreeing(last):
    return [entry(seq) for seq in range(1, last + 1)]


@pytest.mark.parametrize("protocol", range(2, 6))
def test_pickles_of_every_protocol(tmp_path, protocol):
    assert verdict(write_dumps(tmp_path, ragged_dumps(), encode=lambda each: pickle.dumps(each, protocol))) == RAGGED


def test_the_site_is_the_innermost_frame_outside_libraries(tmp_path):
    (finding,) = check(write_dumps(tmp_path, ragged_dumps()))["findings"]
    assert {group["site"] for group in finding["groups"]} == {"parallel.py:88"}


@pytest.mark.parametrize(
    "encode",
    [
        as_json,
        lambda each: json.dumps(each, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda each: json.dumps(each).encode("utf-16"),
        lambda each: as_json(json.loads(as_json(each), parse_int=float)),
        lambda each: as_json(json.loads(as_json(each), parse_int=str)),
        lambda each: b"```json\n// from the hung job\n" + as_json(each) + b"\n```\n",
    ],
    ids=["plain", "indented", "utf-16", "floats", "quoted numbers", "fenced"],
)
def test_json(tmp_path, encode):
    assert verdict(write_dumps(tmp_path, ragged_dumps(), "rank_{}.json", encode)) == RAGGED


@pytest.mark.parametrize(
    "name",
    [
        "comm_lib_trace_rank_{}",
        "trace_node02_{}",
        "Rank{}_of_4.pkl",
        "job_rank_7731_{}",
        "dump {} (1).json",
        "{}-2026-03-14.pickle",
        "rank_{}/trace.pkl",
        "attempt_0/{}/trace",
        "100% 'dümp'\n{}",
    ],
)
def test_the_rank_comes_from_the_name(tmp_path, name):
    assert verdict(write_dumps(tmp_path, ragged_dumps(), name)) == RAGGED


def test_names_without_ranks_are_counted_and_that_is_said(tmp_path):
    for name, content in zip("abcd", ragged_dumps(), strict=True):
        (tmp_path / name).write_bytes(as_pickle(content))
    assert verdict(tmp_path) == RAGGED
    assert "file names" in gaps(tmp_path)


def test_the_latest_dump_of_a_rank_counts(tmp_path):
    write_dumps(tmp_path / "early", [dump(agreeing(5 + rank)) for rank in range(4)])
    write_dumps(tmp_path / "late", ragged_dumps(), "rank_{}.json", as_json)
    assert verdict(tmp_path) == RAGGED


def test_two_runs_are_not_mixed(tmp_path):
    write_dumps(tmp_path / "monday", ragged_dumps())
    write_dumps(tmp_path / "tuesday", [dump([entry(1, time_created_ns=5)])] * 4)
    result = lockstep("check", tmp_path)
    assert result.returncode == 2
    assert "one run at a time" in result.stderr


def test_a_member_without_a_file_is_a_coverage_gap(tmp_path):
    write_dumps(tmp_path, [dump(agreeing(5))] * 3)
    assert verdict(tmp_path) == []
    assert "ank 3" in gaps(tmp_path)
    assert check(tmp_path)["ranks"] == 4


def test_a_dump_that_was_cut_off_is_named(tmp_path):
    write_dumps(tmp_path, ragged_dumps())
    os.truncate(tmp_path / "nccl_trace_rank_3", 900)
    assert verdict(tmp_path) == RAGGED
    assert "nccl_trace_rank_3: its pickle is cut off" in gaps(tmp_path)


@pytest.mark.parametrize("keep", [None, 5])
def test_a_dump_that_ends_early_is_a_missing_rank(tmp_path, keep):
    waiting = [entry(21, state="started", retired=False)]
    write_dumps(tmp_path, [dump(agreeing(20) + waiting * (rank != 1), keep=keep) for rank in range(4)])
    assert verdict(tmp_path) == [("missing_rank", 21, [1])]
    assert "saved" in lockstep("check", tmp_path).stdout


def test_ring_buffers_may_start_at_different_calls(tmp_path):
    dumps = [ragged_dumps(keep=3 + 4 * rank)[rank] for rank in range(4)]
    assert verdict(write_dumps(tmp_path, dumps)) == RAGGED
    assert "TORCH_FR_BUFFER_SIZE" in gaps(tmp_path)


def test_a_ring_buffer_may_have_lost_a_whole_group(tmp_path):
    def calls(rank):
        return [entry(1, group=(str(1 + rank % 2), "undefined")), *agreeing(9)]

    assert verdict(write_dumps(tmp_path, [dump(calls(rank), PAIRS, keep=9 + rank // 2) for rank in range(4)])) == []


def test_groups_are_told_apart_by_name_and_members(tmp_path):
    def one(rank):
        members = [rank % 2, rank % 2 + 2]
        rows = 7 if rank == 3 else 10 + rank % 2
        return dump([entry(1), entry(1, shape=(rows,), group=("split", "mesh_tp"))], {"split": members})

    assert verdict(write_dumps(tmp_path, map(one, range(4)))) == [("shape_mismatch", 1, [1, 3])]


def test_a_listed_member_that_never_called_is_missing(tmp_path):
    on_pair = [entry(1, group=("1", "undefined"), state="started", retired=False)]
    write_dumps(tmp_path, [dump(agreeing(2) + on_pair * (rank == 0), PAIRS) for rank in range(4)])
    assert verdict(tmp_path) == [("missing_rank", 1, [2])]


def test_a_file_named_for_a_rank_outside_its_group_is_refused(tmp_path):
    write_dumps(tmp_path, [None, dump([entry(1, group=("1", ""))], {"1": [0, 2]})])
    result = lockstep("check", tmp_path)
    assert result.returncode == 2
    assert "is named as rank 1" in result.stderr


def test_legal_differences_between_ranks(tmp_path):
    def calls(rank):
        transfer = entry(2, f"send {rank}->0" if rank else "recv 0<-1", (rank,), is_p2p=True)
        return [
            entry(1, "all_to_all", (3 + rank,)),
            entry(2, "scatter", input_sizes=[[4, 100, 1]] if rank == 0 else []),
            *[transfer] * (rank < 2),
            entry(3, "gather", output_sizes=[[4, 100, 1]] if rank == 0 else []),
            entry(4, "all_reduce_barrier", (1,)),
            *[entry(5, "_broadcast_oop", (peer + 1,)) for peer in range(4)],
            entry(5, "coalesced", input_sizes=[]),
            entry(6, "allreduce_coalesced", input_sizes=[[2], [3, 3]]),
        ]

    report = check(write_dumps(tmp_path, [dump(calls(rank)) for rank in range(4)]))
    assert (report["calls"], report["findings"]) == (24, [])


def test_batches_of_sends_may_use_up_numbers(tmp_path):
    def calls(rank):
        batch = [entry(2, "send 0->1", is_p2p=True), entry(2, "coalesced")] * (rank < 2)
        later = 3 if batch else 2
        return [entry(1), *batch, entry(later, "broadcast"), entry(later + 1, dtype="Half" if rank == 0 else "Float")]

    assert verdict(write_dumps(tmp_path, [dump(calls(rank)) for rank in range(4)])) == [("dtype_mismatch", 3, [0])]


def test_the_oldest_dumps_are_bare_lists(tmp_path):
    def old(content):
        dropped = ("process_group", "collective_seq_id", "input_dtypes", "output_dtypes", "is_p2p")
        return [
            {"seq_id": each["collective_seq_id"]} | {key: each[key] for key in each if key not in dropped}
            for each in content["entries"]
        ]

    assert verdict(write_dumps(tmp_path, map(old, ragged_dumps()))) == RAGGED


def test_times_and_completion_reach_the_trace(tmp_path, trace):
    assert lockstep("import", write_dumps(tmp_path / "dumps", ragged_dumps()), "-o", trace).returncode == 0
    rows = query(trace, "SELECT seq, enter_ns, exit_ns FROM calls WHERE rank = 1 AND seq IN (2, 38) ORDER BY seq")
    assert rows == [(2, 1_000_000, 1_005_000), (38, 37_000_000, None)]
    exported = csv.DictReader(lockstep("export", trace, "--to", "csv").stdout.splitlines())
    assert {row["exit_ns"] for row in exported if row["seq"] in ("2", "38")} == {"1005000", ""}


def test_empty_dumps_name_the_variable(tmp_path):
    result = lockstep("check", write_dumps(tmp_path, [{"version": "2.4", "pg_config": {}}] * 2, encode=as_json))
    assert result.returncode == 2
    assert "TORCH_FR_BUFFER_SIZE" in result.stderr


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_is_never_run(tmp_path, protocol):
    content = {"version": "2.4", "entries": [MakesAFolder(tmp_path / "ran")]}
    (tmp_path / "rank_0").write_bytes(pickle.dumps(content, protocol))
    result = lockstep("check", tmp_path / "rank_0")
    assert result.returncode == 2
    assert "asks to run code" in result.stderr
    assert not (tmp_path / "ran").exists()
