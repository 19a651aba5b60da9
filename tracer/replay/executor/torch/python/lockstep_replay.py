"""A part of `lockstep replay`: makes the calls of torch.distributed that executor/torch/rank.cpp asks for.

lockstep_replay.py LIBRARY FOLDER        is one rank, under a launcher
lockstep_replay.py LIBRARY FOLDER RANKS  starts that many
"""

from __future__ import annotations

import ctypes
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import socket
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

DONE, REFUSED, TROUBLE = range(3)
# It is for `lockstep replay` to say when a wait is a hang.
NO_TIMEOUT = timedelta(days=20)
Server = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)


class Refused(Exception):
    """torch raised an exception in a replayed call."""


def plain_words(error: BaseException) -> str:
    """Without gloo's source lines, ports and general advice, ranks that fared alike say the same."""
    text = str(error).strip().partition("\n")[0].partition(" This is typically caused by")[0]
    text = re.sub(r"\[[^][]*\.(cc|cpp|h):\d+\] ?| \[[0-9a-f.:]+\]:\d+", "", text)
    return f"{type(error).__name__}: {text}"


def replayed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        raise Refused(plain_words(error)) from None


def tensor_at(dtype: Any, address: int, size: int, shape: list[int], strides: list[int]) -> Any:
    if size == 0:
        return torch.empty(shape, dtype=dtype)
    flat = torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=dtype)
    return flat.as_strided(shape, strides) if strides else flat.view(shape)


class Operand:
    """A tensor argument. It is the replay's own memory, unless it needs another device, dtype or order."""

    def __init__(self, described: dict[str, Any], device: Any) -> None:
        dtype, wire_dtype = getattr(torch, described["dtype"]), getattr(torch, described["wire_dtype"])
        self.is_output = described["is_output"]
        self.tensors = [tensor_at(dtype, **tensor) for tensor in described["tensors"]]
        self.passed = [tensor.to(device, wire_dtype, copy=described["copied"]) for tensor in self.tensors]
        if described["joined"]:
            self.value = torch.cat([tensor.reshape(-1) for tensor in self.passed])
            self.passed = list(self.value.split([tensor.numel() for tensor in self.tensors]))
        else:
            self.value = self.passed if described["listed"] else self.passed[0]

    def copy_back(self) -> None:
        for tensor, passed in zip(self.tensors, self.passed):
            if self.is_output and passed is not tensor:
                tensor.copy_(passed.view(tensor.shape))


def call_corrected(function: str, tensor: Any, out: Any = None, *, rows: int | None = None, **keywords: Any) -> None:
    from lockstep import collectives

    if rows is None:
        getattr(collectives, function)(tensor, out=out, **keywords)
    else:
        collectives.all_reduce_indexed(tensor, torch.arange(rows), **keywords)


class Rank:
    def __init__(self) -> None:
        self.gpu: Any = None
        self.groups: dict[int | str, Any] = {}
        self.pending: dict[int, tuple[Any, list[Operand], bool]] = {}

    def set_up(self, store_path: str, rank: int, size: int, groups: list[Any], wants_nccl: bool) -> str:
        """Returns the name of the library."""
        store = dist.FileStore(store_path, size)
        store.set_timeout(NO_TIMEOUT)
        own_gpus = torch.cuda.device_count() if wants_nccl and dist.is_nccl_available() else 0
        store.set(f"host {rank}", json.dumps([socket.gethostname(), own_gpus]))
        hosts, gpus = zip(*(json.loads(store.get(f"host {each}")) for each in range(size)))
        if len(set(hosts)) == 1:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
        # NCCL refuses two ranks on one GPU.
        if all(count >= hosts.count(host) for host, count in zip(hosts, gpus)):
            self.gpu = torch.device("cuda", hosts[:rank].count(hosts[rank]))
            torch.cuda.set_device(self.gpu)

        backend = "gloo" if self.gpu is None else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=NO_TIMEOUT)
        self.groups = {"world": dist.group.WORLD, "outside": dist.GroupMember.NON_GROUP_MEMBER}
        for comm, ranks in groups:
            self.groups[comm] = dist.new_group(sorted(ranks), timeout=NO_TIMEOUT)
        return f"PyTorch {torch.__version__} with {'gloo' if self.gpu is None else 'NCCL'}"

    def call(
        self,
        function: str,
        corrected: bool,
        comm: int | str,
        work: int | None,
        on_gpu: bool,
        operands: list[Any],
        keywords: dict[str, Any],
    ) -> None:
        given = [described and Operand(described, self.gpu if on_gpu else "cpu") for described in operands]
        values = [operand and operand.value for operand in given]
        keywords["group"] = self.groups[comm]
        if corrected:
            started = replayed(call_corrected, function, *values, **keywords)
        else:
            if "op" in keywords:
                keywords["op"] = getattr(dist.ReduceOp, keywords["op"])
            if work is not None and function not in ("isend", "irecv"):
                keywords["async_op"] = True
            started = replayed(getattr(dist, function), *values, **keywords)
        used = [operand for operand in given if operand]
        if work is None:
            self.complete(used, on_gpu)
        elif started is not None:
            self.pending[work] = started, used, on_gpu

    def wait(self, work: int) -> None:
        started, operands, on_gpu = self.pending.pop(work)
        replayed(started.wait)
        self.complete(operands, on_gpu)

    @staticmethod
    def complete(operands: list[Operand], on_gpu: bool) -> None:
        if on_gpu:
            replayed(torch.cuda.current_stream().synchronize)
        for operand in operands:
            operand.copy_back()

    def serve(self, request: bytes, address: int, room: int) -> int:
        try:
            arguments = json.loads(request)
            answer, text = DONE, getattr(self, arguments.pop("do"))(**arguments) or ""
        except Refused as refusal:
            answer, text = REFUSED, str(refusal)
        except BaseException as error:
            answer, text = TROUBLE, f"PyTorch {torch.__version__} could not run the replay: {plain_words(error)}"
        data = text.encode(errors="replace")[: room - 1] + b"\0"
        ctypes.memmove(address, data, len(data))
        return answer


def run_rank(library: ctypes.CDLL, folder: bytes) -> None:
    rank = Rank()
    status = library.lockstep_replay_rank(folder, Server(rank.serve))
    if status == 0 and not rank.pending:
        dist.destroy_process_group()
    sys.exit(status)


def run_forked_rank(library: ctypes.CDLL, folder: bytes, rank: int, size: int) -> None:
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
    run_rank(library, folder)


def run_job(library: ctypes.CDLL, folder: bytes, size: int) -> None:
    """Forking spares each rank the import of torch."""
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=run_forked_rank, args=(library, folder, rank, size)) for rank in range(size)]
    for process in ranks:
        process.start()
    running = {process.sentinel: rank for rank, process in enumerate(ranks)}
    while running:
        rank = running.pop(multiprocessing.connection.wait(list(running))[0])  # type: ignore[arg-type]
        ranks[rank].join()
        status = ranks[rank].exitcode or 0
        if status < 0:
            library.lockstep_replay_note_signal(folder, rank, -status)
        elif status > 0:
            os._exit(status)  # `lockstep replay` ends the others


def main() -> None:
    torch.set_num_threads(1)
    library, folder = ctypes.CDLL(sys.argv[1]), os.fsencode(sys.argv[2])
    if len(sys.argv) > 3:
        run_job(library, folder, int(sys.argv[3]))
    else:
        run_rank(library, folder)


if __name__ == "__main__":
    main()
