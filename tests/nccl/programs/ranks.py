"""Starts a job's ranks as torchrun does, but by forking, which spares each its own imports."""

import multiprocessing
import multiprocessing.connection
import os
import sys

context = multiprocessing.get_context("fork")


def _run_rank(main, rank, size):
    # With a host id of its own, a rank may share its GPU.
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size), NCCL_HOSTID=str(rank))
    main(rank, size)


def fork_ranks(size, main):
    running = [context.Process(target=_run_rank, args=(main, rank, size)) for rank in range(size)]
    for rank in running:
        rank.start()
    while running:
        ended = multiprocessing.connection.wait([rank.sentinel for rank in running])
        for rank in [rank for rank in running if rank.sentinel in ended]:
            rank.join()
            running.remove(rank)
            if rank.exitcode:
                for other in running:
                    other.terminate()
                sys.exit(1)
