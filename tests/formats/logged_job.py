"""Three gloo ranks make many correct calls and a faulty one, and dump Flight Recorder before and after that."""

import multiprocessing
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 3


def save_dumps(folder, rank):
    c10d = torch._C._distributed_c10d
    for form, content in (("pickle", c10d._dump_fr_trace()), ("json", c10d._dump_fr_trace_json())):
        (folder / form).mkdir(parents=True, exist_ok=True)
        (folder / form / f"rank_{rank}").write_bytes(content)


def blocks():
    return [torch.ones(3, 2) for _ in range(RANKS)]


def correct_calls(rank):
    ends, everyone = dist.new_group([0, 2]), dist.new_group()
    dist.broadcast(torch.ones(3, 2), 1)
    dist.reduce(torch.ones(3, 2), 1)
    dist.gather(torch.ones(3, 2), blocks() if rank == 1 else None, 1)
    if rank != 1:
        dist.all_reduce(torch.ones(5), group=ends)
    dist.scatter(torch.ones(3, 2), blocks() if rank == 1 else None, 1)
    dist.all_gather_into_tensor(torch.ones(9, 2), torch.ones(3, 2))
    dist.all_reduce(torch.tensor(1), group=everyone)
    dist.reduce_scatter(torch.ones(3, 2), blocks())
    dist.all_to_all_single(torch.ones(6), torch.ones(3 * (rank + 1)), [1, 2, 3], [rank + 1] * RANKS)
    dist.all_gather_object([None] * RANKS, "x" * rank)
    dist.barrier()


def main(rank, folder):
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS)
    correct_calls(rank)
    save_dumps(folder / "before", rank)
    # Without DETAIL, gloo aborts on another size, but not on another type of the same size.
    checked = "TORCH_DISTRIBUTED_DEBUG" in os.environ
    odd = torch.ones(77, 1) if checked else torch.ones(100, 1, dtype=torch.int32)
    try:
        dist.all_reduce(odd if rank == 2 else torch.ones(100, 1))  # the faulty call
    except RuntimeError:
        sys.excepthook(*sys.exc_info())
    save_dumps(folder / "after", rank)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    forking = multiprocessing.get_context("fork")
    ranks = [forking.Process(target=main, args=(rank, Path(sys.argv[1]))) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
