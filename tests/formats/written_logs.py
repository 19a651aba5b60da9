"""Writes logs and dumps as PyTorch and NCCL do, and reads Lockstep's verdict on them."""

import itertools
import json
import pickle

from support.jobs import check, lockstep

OPTIONS = (
    "TensorOptions(dtype=float (default), device={}, layout=Strided (default), requires_grad=false (default), "
    "pinned_memory=false (default), memory_format=(nullopt))"
)
_ticks = itertools.count(1)


def verdict(path, *flags):
    """(kind, seq, suspects) of every error."""
    findings = check(path, *flags)["findings"]
    return [(each["kind"], each["seq"], each["suspects"]) for each in findings if each["severity"] == "error"]


def gaps(path):
    """All that the report says about coverage, as one text."""
    return " ".join(each["message"] for each in check(path)["findings"] if each["kind"] == "coverage_gap")


def write_lines(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


def fingerprint(seq, op="ALLREDUCE", shape=(100, 1), dtype="Float", device="cuda"):
    number = "" if seq is None else f"SequenceNumber={seq}"
    if shape is None:
        return f"CollectiveFingerPrint({number}OpType={op})"
    fields = [number, f"OpType={op}", f"TensorShape={list(shape)}", f"TensorDtypes={dtype}"]
    return f"CollectiveFingerPrint({', '.join(filter(None, fields))}, TensorDeviceTypes={OPTIONS.format(device)})"


def detail_line(rank, seq, *arguments, group_rank=None, prefixed=True, **fields):
    stamp = f"[rank{rank}]:[I0314 09:26:53.{next(_ticks):09}" if prefixed else "[I"
    own = rank if group_rank is None else group_rank
    return f"{stamp} ProcessGroupWrapper.cpp:587] [Rank {own}] Running collective: " + fingerprint(
        seq, *arguments, **fields
    )


def mismatch_error(group_rank, own, peer, theirs, prefix=""):
    return (
        f"{prefix}RuntimeError: Detected mismatch between collectives on ranks. Rank {group_rank} is running "
        f"collective: {own}, but Rank {peer} is running collective: {theirs}."
    )


def ragged_detail_log(first=0, **options):
    """Four ranks; rank 2 passes 77 rows to #38."""
    return [
        detail_line(rank, seq, shape=(77 if (rank, seq) == (2, 38) else 100, 1), **options)
        for seq in range(first, 39)
        for rank in (2, 1, 3, 0)
    ]


FRAMES = [
    {"name": "all_reduce", "filename": "/env/site-packages/torch/distributed/distributed_c10d.py", "line": 2806},
    {"name": "reduce", "filename": "/env/site-packages/trainer/strategy.py", "line": 12},
    {"name": "sync_buffer", "filename": "/home/a/parallel.py", "line": 88},
    {"name": "<module>", "filename": "/home/a/train.py", "line": 3},
]


def entry(seq, op="all_reduce", shape=(100, 1), dtype="Float", group=("0", "default_pg"), **fields):
    return {
        "pg_id": 0,
        "process_group": group,
        "collective_seq_id": seq,
        "p2p_seq_id": 0,
        "profiling_name": f"nccl:{op}",
        "input_sizes": [list(shape)],
        "output_sizes": [list(shape)],
        "input_dtypes": [dtype],
        "output_dtypes": [dtype],
        "state": "completed",
        "retired": True,
        "is_p2p": False,
        "frames": FRAMES,
        **fields,
    }


def dump(entries, groups=None, keep=None):
    """`groups` maps names to ranks. `keep` is the size of the ring buffer."""
    start = 1_700_000_000_000_000_000
    numbered = [
        {
            "record_id": record,
            "time_created_ns": start + record * 1_000_000,
            "time_discovered_completed_ns": start + record * 1_000_000 + 5000 if each["state"] == "completed" else None,
            **each,
        }
        for record, each in enumerate(entries)
    ]
    groups = {"0": [0, 1, 2, 3]} if groups is None else groups
    config = {name: {"name": name, "desc": "undefined", "ranks": str(ranks)} for name, ranks in groups.items()}
    return {"version": "2.4", "pg_config": config, "entries": numbered[-keep:] if keep else numbered}


def ragged_dumps(**options):
    """Four ranks; rank 2 passes 77 rows to #38."""
    return [
        dump(
            [*map(entry, range(1, 38)), entry(38, shape=(77 if rank == 2 else 100, 1), state="started", retired=False)],
            **options,
        )
        for rank in range(4)
    ]


def as_pickle(content):
    return pickle.dumps(content, protocol=2)


def as_json(content):
    return json.dumps(content).encode()


def write_dumps(folder, dumps, name="nccl_trace_rank_{}", encode=as_pickle):
    """A dump of None leaves that rank without a file."""
    for rank, content in enumerate(dumps):
        if content is not None:
            path = folder / name.format(rank)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode(content))
    return folder


def nccl_prefix(rank):
    return f"node{rank // 4 + 9}:{5000 - rank}:{6000 + rank} [{rank % 4}] NCCL INFO "


def handle(rank, comm):
    return hex(0x55D0_0000_0000 + comm * 0x10000 + rank * 0x100)


def nccl_init(rank, size=4, comm=0, comm_rank=None, identity=None):
    identity = f" commId {0xABCDEF0123456789 + comm:#x}" if identity is None else identity
    own = rank if comm_rank is None else comm_rank
    return (
        f"{nccl_prefix(rank)}ncclCommInitRank comm {handle(rank, comm)} rank {own} nranks {size} cudaDev {rank % 4} "
        f"nvmlDev {rank % 4} busId 1b000{identity} - Init COMPLETE"
    )


def nccl_line(rank, op_count, op="AllReduce", count=100, datatype=7, reduction=0, root=0, size=4, comm=0):
    return (
        f"{nccl_prefix(rank)}{op}: opCount {op_count:x} sendbuff 0x7f00 recvbuff (nil) count {count} datatype "
        f"{datatype} op {reduction} root {root} comm {handle(rank, comm)} [nranks={size}] stream 0x5600"
    )


def ragged_nccl_log(first=0, init=True, op_count=lambda seq: seq):
    """Four ranks; rank 2 passes 77 elements to #38."""
    calls = [
        nccl_line(rank, op_count(seq), count=77 if (rank, seq) == (2, 38) else 100)
        for seq in range(first, 39)
        for rank in (2, 1, 3, 0)
    ]
    return [nccl_init(rank) for rank in range(4) if init] + calls


def _watchdog_prefix(rank, line, time="16:13:20"):
    return ("" if rank is None else f"[rank{rank}]:") + f"[E1109 {time}.222705810 ProcessGroupNCCL.cpp:{line}] "


def timeout_line(rank, seq, op="ALLREDUCE", sizes=(100, 100), group_rank=None, prefixed=True, **stamp):
    own = rank if group_rank is None else group_rank
    numbers = "" if sizes is None else "NumelIn={}, NumelOut={}, ".format(*sizes)
    return (
        f"{_watchdog_prefix(rank if prefixed else None, 616, **stamp)}[Rank {own}] "
        f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType={op}, {numbers}"
        "Timeout(ms)=600000) ran for 600038 milliseconds before timing out."
    )


_COUNTS = "{seq}, last enqueued NCCL work: {enqueued}, last completed NCCL work: "
_EXCEPTION = "Exception (either an error or timeout) detected by watchdog at work: " + _COUNTS + "{completed}."
FAILURE_LINES = {
    "2.3": "[PG {name} Rank {rank}] Timeout at NCCL work: " + _COUNTS + "140234567890123.",
    "2.4": "[PG {name}{spaced_purpose} Rank {rank}] " + _EXCEPTION,
    "2.5": "[PG ID {id} PG GUID {name}{purpose} Rank {rank}] " + _EXCEPTION,
    "2.11": "[PG ID {id} PG GUID {name}{purpose} Rank {rank}]  failure detected by watchdog at work sequence id: {seq} "
    "PG status: last enqueued work: {enqueued}, last completed work: {completed}",
}


def failure_line(rank, seq, enqueued=None, group=("0", "default_pg"), group_rank=None, release="2.11", **stamp):
    name, purpose = group[0], group[1] and f"({group[1]})"
    return _watchdog_prefix(rank, 1785, **stamp) + FAILURE_LINES[release].format(
        id=min(int(name), 1),
        name=name,
        purpose=purpose,
        spaced_purpose=purpose and " " + purpose,
        rank=rank if group_rank is None else group_rank,
        seq=seq,
        enqueued=enqueued or seq,
        completed=seq - 1 or -1,
    )


def timed_out(rank, seq, op="ALLREDUCE", sizes=(100, 100), enqueued=None, group_rank=None, time="16:13:20", **options):
    """The two lines about a call that timed out."""
    return [
        timeout_line(rank, seq, op, sizes, group_rank, time=time),
        failure_line(rank, seq, enqueued, group_rank=group_rank, time=time, **options),
    ]


def signal_line(rank, enqueued, completed, sender="this local rank"):
    return (
        f"{_watchdog_prefix(rank, 1746)}[PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a "
        f"collective timeout from {sender} and we will try our best to dump the debug info. Last enqueued NCCL work: "
        f"{enqueued}, last completed NCCL work: {completed}.This is most likely caused by incorrect usages."
    )


def stack_lines(rank, frames=FRAMES):
    return [
        _watchdog_prefix(rank, 733) + "Stack trace of the failed collective: ",
        *(f"#{depth} {each['name']} from {each['filename']}:{each['line']}" for depth, each in enumerate(frames)),
    ]


def ragged_watchdog_log(**options):
    """Four ranks; rank 2 passes 77 elements to #38."""
    return [
        line
        for rank in (2, 1, 3, 0)
        for line in timed_out(rank, 38, sizes=(77, 77) if rank == 2 else (100, 100), enqueued=38 + rank, **options)
    ]


def queued(seq, *arguments, **fields):
    """An entry whose call has not finished."""
    return entry(seq, *arguments, **{"state": "scheduled", "retired": False, **fields})


def with_status(content, **by_group):
    """Each group, as pg0 or pg1, with its last enqueued and last completed number."""
    status = {
        name.removeprefix("pg"): {"last_enqueued_collective": enqueued, "last_completed_collective": completed}
        for name, (enqueued, completed) in by_group.items()
    }
    return content | {"pg_status": status}


def alarms(path):
    """(severity, kind, seq, suspects) of every finding that is neither a gap nor a note."""
    findings = [each for each in check(path)["findings"] if each["kind"] != "coverage_gap"]
    return [
        (each["severity"], each["kind"], each["seq"], each["suspects"])
        for each in findings
        if each["severity"] != "note"
    ]


def report(path):
    """The printed report, on one line."""
    return " ".join(lockstep("check", path).stdout.split())
