import pytest
from formats.written_logs import gaps, handle, nccl_init, nccl_line, nccl_prefix, ragged_nccl_log, verdict, write_lines
from support.jobs import check, lockstep, query

RAGGED = [("count_mismatch", 38, [2])]
INIT = [nccl_init(rank) for rank in range(4)]


@pytest.fixture
def log(tmp_path):
    return lambda lines: write_lines(tmp_path / "nccl.log", lines)


def agreeing(seqs, ranks=range(4), **fields):
    return [nccl_line(rank, seq, **fields) for seq in seqs for rank in ranks]


@pytest.mark.parametrize("init", [True, False])
@pytest.mark.parametrize("op_count", [lambda seq: seq, lambda seq: 0, lambda seq: seq // 3, lambda seq: seq * 2])
def test_calls_are_counted_whatever_op_count_does(log, init, op_count):
    assert verdict(log(ragged_nccl_log(init=init, op_count=op_count))) == RAGGED


@pytest.mark.parametrize(("first", "dropped"), [(38, 0), (30, 2)])
def test_an_excerpt_is_aligned_by_op_count(log, first, dropped):
    assert verdict(log(ragged_nccl_log(first, init=False)[dropped:])) == RAGGED


def test_rccl_and_timestamps(log):
    lines = [
        "[2026-03-14 09:26:53] " + line.replace("NCCL", "RCCL").replace(" count", " acc (nil) count") + " task 0"
        for line in ragged_nccl_log()
    ]
    assert verdict(log(lines)) == RAGGED


@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [
        ({}, {"op": "AllGather"}, "op_mismatch"),
        ({}, {"datatype": 2}, "dtype_mismatch"),
        ({}, {"reduction": 2}, "reduce_op_mismatch"),
        ({"op": "Broadcast"}, {"root": 1}, "root_mismatch"),
        *[
            ({"op": op}, {"count": 5}, "count_mismatch")
            for op in ("Broadcast", "Reduce", "AllGather", "ReduceScatter", "AlltoAll", "Gather", "Scatter")
        ],
    ],
)
def test_each_field_is_compared(log, usual, odd, kind):
    lines = [*INIT, *agreeing([0]), *agreeing([1], range(3), **usual), nccl_line(3, 1, **usual | odd)]
    assert verdict(log(lines)) == [(kind, 1, [3])]


def test_fillers_and_sends_are_not_compared(log):
    lines = [*INIT, nccl_line(0, 0, "Send", root=1), nccl_line(1, 0, "Recv")]
    lines += [nccl_line(rank, int(rank < 2), "AllGather", reduction=rank, root=rank) for rank in range(4)]
    lines += [nccl_prefix(0) + "AllGather: 400 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}"]
    report = check(log(lines))
    assert (report["calls"], report["findings"]) == (4, [])


def test_ranks_come_from_the_init_lines(log, trace):
    lines = [nccl_init(rank, comm_rank=3 - rank) for rank in range(4)] + ragged_nccl_log(init=False)
    assert lockstep("import", log(lines), "-o", trace).returncode == 0
    assert query(trace, "SELECT rank, device, dtype FROM calls WHERE count = 77") == [(1, "cuda:2", "float32")]


def test_without_init_lines_ranks_follow_host_and_device_and_that_is_said(log, trace):
    lines = [nccl_line(rank, 0, count=7 if rank == 5 else 8, size=8) for rank in reversed(range(8))]
    result = lockstep("import", log(lines), "-o", trace)
    assert "numbered by host and device" in result.stdout
    assert verdict(trace) == [("count_mismatch", 0, [5])]


def test_one_process_may_drive_every_device(log):
    lines = [nccl_prefix(0) + line.split("INFO ")[1] for line in ragged_nccl_log()]
    assert verdict(log(lines)) == RAGGED


def test_a_log_that_ends_early_is_a_missing_rank(log):
    assert verdict(log(INIT + agreeing(range(3)) + agreeing([3], [0, 1, 3]))) == [("missing_rank", 3, [2])]


def test_a_process_without_a_file_is_a_coverage_gap(tmp_path):
    for rank in (0, 1, 2):
        write_lines(tmp_path / f"nccl.{rank}.log", [nccl_init(rank), *agreeing(range(3), [rank])])
    assert verdict(tmp_path) == []
    assert "ank 3" in gaps(tmp_path)


def pairs(bad_rank):
    return [nccl_line(rank, 0, count=7 if rank == bad_rank else 10 + rank % 2, size=2, comm=1) for rank in range(4)]


@pytest.mark.parametrize(
    "identity",
    [
        lambda rank: f" commId {0x77 + rank % 2:#x}",
        lambda rank: f" parent {handle(rank, 0)} color {rank % 2} key {rank} commId 0x77",
        lambda rank: f" parent {handle(rank, 0)} splitCount 1 color {rank % 2} key {rank}",
        lambda rank: f" parent {handle(rank, 0)} childCount 1 color {rank % 2} key {rank}",
    ],
    ids=["own", "shared", "splitCount", "childCount"],
)
def test_communicators_are_told_apart_by_their_init_lines(log, identity):
    lines = INIT + [nccl_init(rank, 2, 1, rank // 2, identity(rank)) for rank in range(4)] + agreeing([0])
    assert check(log(lines + pairs(None)))["findings"] == []
    assert verdict(log(lines + pairs(3))) == [("count_mismatch", 0, [1, 3])]


def test_communicators_that_cannot_be_paired_are_not(log):
    path = log(agreeing([0]) + pairs(None))
    assert verdict(path) == []
    assert "NCCL_DEBUG_SUBSYS=INIT,COLL" in gaps(path)


def test_the_start_and_the_end_of_creation_are_one_communicator(log):
    starts = [line.replace("COMPLETE", "START") for line in INIT]
    assert verdict(log(starts + ragged_nccl_log())) == RAGGED


def test_a_prefix_may_be_parted_from_its_message(log):
    lines = ragged_nccl_log(op_count=lambda seq: 0)
    prefix, message = lines[-4].split("INFO ")
    lines[-4:-2] = [f"{prefix}INFO {lines[-3]}", message]
    assert verdict(log(lines)) == RAGGED


@pytest.mark.parametrize("op_count", [lambda seq: seq, lambda seq: 0])
@pytest.mark.parametrize("length", [45, 60, 100, 125, 140])
def test_a_cut_line_accuses_no_one_else(log, op_count, length):
    lines = ragged_nccl_log(op_count=op_count)
    lines[41] = lines[41][:length]
    assert verdict(log(lines)) == RAGGED


def test_a_log_without_the_coll_subsystem_names_the_variable(log):
    result = lockstep("check", log(INIT))
    assert result.returncode == 2
    assert "NCCL_DEBUG_SUBSYS=INIT,COLL" in result.stderr
