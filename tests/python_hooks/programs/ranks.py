"""Forks the ranks of a torch.distributed job, which spares each its own import of PyTorch."""

import multiprocessing
import sys
import tempfile
from datetime import timedelta

import torch.distributed as dist


def _run_rank(main, rank, size, store, backend):
    dist.init_process_group(backend, f"file://{store}", timedelta(seconds=240), size, rank)
    main(rank, size)
    dist.destroy_process_group()


def fork_ranks(size, main, backend="gloo"):
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        arguments = [(main, rank, size, f"{folder}/store", backend) for rank in range(size)]
        ranks = [context.Process(target=_run_rank, args=each) for each in arguments]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    if any(rank.exitcode for rank in ranks):
        sys.exit(1)
