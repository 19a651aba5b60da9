"""The watchdog and the Flight Recorder, with the lines and the dumps of PyTorch 2.11.

Ten minutes pass when the file `expire` appears in the working folder.
"""

import _thread
import os
import pickle
import threading
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist

from torch_stand_in.streams import library

TIMEOUT_MS = 600_000
OP_TYPES = {
    "all_reduce": "ALLREDUCE",
    "all_reduce_barrier": "ALLREDUCE",
    "broadcast": "BROADCAST",
    "_all_gather_base": "_ALLGATHER_BASE",
    "_reduce_scatter_base": "_REDUCE_SCATTER_BASE",
    "send": "SEND",
    "recv": "RECV",
}
DTYPES = {torch.uint8: "Byte", torch.int32: "Int", torch.int64: "Long", torch.float32: "Float", torch.float64: "Double"}
SIGNAL = Path("dump_signal")

groups = []
entries = []


def is_message(name):
    return name.startswith(("send", "recv"))


def number_of(entry):
    return entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"]


def complain(line, text):
    now = time.time_ns()
    stamp = time.strftime("%m%d %H:%M:%S", time.localtime(now // 10**9)).lstrip("0") + f".{now % 10**9:09}"
    os.write(2, f"[rank{groups[0].rank}]:[E{stamp} ProcessGroupNCCL.cpp:{line}] {text}\n".encode())


class Watched:
    def __init__(self, name, rank, ranks):
        self.id, self.name, self.rank, self.ranks = len(groups), name, rank, list(ranks)
        self.calls, self.messages, self.last_enqueued, self.last_completed = 0, 0, -1, -1
        self.outstanding = []

    @property
    def description(self):
        return next(
            group.group_desc for group, name in dist.distributed_c10d._world.pg_names.items() if name == self.name
        )

    @property
    def prefix(self):
        described = "" if self.description == "undefined" else f"({self.description})"
        return f"[PG ID {self.id} PG GUID {self.name}{described} Rank {self.rank}] "

    def add(self, name, given, result, event):
        """A captured call has no event. It takes a number, but gets no entry."""
        self.calls += not is_message(name)
        self.messages += is_message(name)
        if event is None:
            return
        stack = [frame for frame in traceback.extract_stack() if Path(frame.filename).parent != Path(__file__).parent]
        entry = {
            "record_id": len(entries),
            "pg_id": self.id,
            "process_group": (self.name, self.description),
            "thread_id": str(threading.get_ident()),
            "thread_name": "python",
            "collective_seq_id": self.calls,
            "p2p_seq_id": self.messages,
            "op_id": self.calls + self.messages,
            "profiling_name": f"nccl:{name}",
            "time_created_ns": time.time_ns(),
            "input_sizes": [list(given.shape)],
            "input_dtypes": [DTYPES[given.dtype]],
            "output_sizes": [list(result.shape)],
            "output_dtypes": [DTYPES[result.dtype]],
            "state": "scheduled",
            "time_discovered_started_ns": None,
            "time_discovered_completed_ns": None,
            "retired": False,
            "timeout_ms": TIMEOUT_MS,
            "is_p2p": is_message(name),
            "frames": [{"name": each.name, "filename": each.filename, "line": each.lineno} for each in stack[::-1]],
        }
        entries.append(entry)
        self.last_enqueued = number_of(entry)
        self.outstanding.append((entry, event, given, result))

    def retire(self):
        while self.outstanding and library.cuEventQuery(self.outstanding[0][1]) == 0:
            entry = self.outstanding.pop(0)[0]
            entry.update(state="completed", retired=True, time_discovered_completed_ns=time.time_ns())
            self.last_completed = number_of(entry)

    def time_out(self):
        """Gives the text of the exception."""
        entry, _, given, result = self.outstanding[0]
        number, op = number_of(entry), OP_TYPES[entry["profiling_name"].removeprefix("nccl:").split()[0]]
        text = (
            f"[Rank {self.rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, OpType={op}, "
            f"NumelIn={given.numel()}, NumelOut={result.numel()}, Timeout(ms)={TIMEOUT_MS}) ran for {TIMEOUT_MS + 38} "
            "milliseconds before timing out."
        )
        complain(688, text)
        complain(
            2277,
            f"{self.prefix} failure detected by watchdog at work sequence id: {number} PG status: last enqueued work: "
            f"{self.last_enqueued}, last completed work: {self.last_completed}",
        )
        frames = (
            f"#{n} {each['name']} from {each['filename']}:{each['line']}\n" for n, each in enumerate(entry["frames"])
        )
        complain(733, "Stack trace of the failed collective: \n" + "".join(frames))
        return f"{self.prefix}Process group watchdog thread terminated with exception: {text}"


def dump_path(rank):
    return Path(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + str(rank))


def dump(who):
    default = groups[0]
    complain(
        1825,
        f"{default.prefix}Received a dump signal due to a collective timeout from {who} and we will try our best to "
        f"dump the debug info. Last enqueued NCCL work: {default.last_enqueued}, last completed NCCL work: "
        f"{default.last_completed}.This is most likely caused by incorrect usages of collectives, e.g., wrong sizes "
        "used across ranks, the order of collectives is not same for all ranks or the scheduled collective, for some "
        "reason, didn't run. Additionally, this can be caused by GIL deadlock or other reasons such as network errors "
        "or bugs in the communications library (e.g. NCCL), etc. ",
    )
    complain(1542, f"{default.prefix}ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1")
    content = {
        "version": "2.10",
        "comm_lib_version": "2.28.9",
        "pg_config": {
            each.name: {"name": each.name, "desc": each.description, "ranks": str(each.ranks)} for each in groups
        },
        "pg_status": {
            str(each.id): {
                "last_enqueued_collective": each.last_enqueued,
                "last_started_collective": -1,
                "last_completed_collective": each.last_completed,
            }
            for each in groups
        },
        "entries": entries,
    }
    dump_path(default.rank).write_bytes(pickle.dumps(content, protocol=2))
    Path(f"undumped_{default.rank}").unlink()


def others_have_dumped():
    """PyTorch gives them a minute."""
    for path in Path().glob("undumped_*"):
        try:
            if Path("/proc", os.readlink(path)).exists():
                return False
        except FileNotFoundError:
            pass
    return True


def take_process_down(failure):
    while not others_have_dumped():
        time.sleep(0.1)
    own = f"[Rank {groups[0].rank}] "
    complain(
        749,
        f"{own}Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, "
        "subsequent GPU operations might run on corrupted/incomplete data.",
    )
    complain(763, f"{own}To avoid data inconsistency, we are taking the entire process down.")
    complain(2093, failure)
    library.throw_on_watchdog_thread(failure.encode())


def run():
    while True:
        time.sleep(0.1)
        is_signalled, has_expired = SIGNAL.is_symlink(), Path("expire").exists()
        for group in groups:
            group.retire()
        failures = [group.time_out() for group in groups if has_expired and group.outstanding]
        if failures:
            Path(f"signal_{os.getpid()}").symlink_to(str(groups[0].rank))
            Path(f"signal_{os.getpid()}").replace(SIGNAL)
            dump("this local rank")
            take_process_down(failures[0])
        if is_signalled:
            complain(1760, f"{groups[0].prefix}Observed flight recorder dump signal from another rank via TCPStore.")
            dump(f" rank {os.readlink(SIGNAL)}")
            return


def watch(name, rank, ranks):
    groups.append(Watched(name, rank, ranks))
    if len(groups) == 1:
        Path(f"undumped_{rank}").symlink_to(str(os.getpid()))
        _thread.start_new_thread(run, ())
    return groups[-1]
