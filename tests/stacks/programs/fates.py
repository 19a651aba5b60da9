"""Ways for a rank in Python to fail or to stand still. The first argument names one."""

import ctypes
import multiprocessing
import sys
import threading


def world():
    from mpi4py import MPI

    MPI.COMM_WORLD.Barrier()
    return MPI.COMM_WORLD


def look_up():
    return {}["sec" + "ret"]  # looks up


def raises():
    world()
    look_up()  # calls look_up


def replaces_the_hook():
    comm = world()
    sys.excepthook = lambda *_: comm.Abort(1)
    look_up()


def raises_in_a_worker():
    worker = multiprocessing.get_context(sys.argv[2]).Process(target=raises)
    worker.start()
    worker.join()


def train(rank, store):
    import torch.distributed as dist

    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=1)
    dist.barrier()
    look_up()


def raises_under_spawn():
    import torch.multiprocessing

    torch.multiprocessing.spawn(train, (sys.argv[2],))


def raises_in_a_thread():
    world()
    thread = threading.Thread(target=look_up)
    thread.start()
    thread.join()


def unwinds():
    comm = world()
    try:
        if comm.rank == 1:
            look_up()
        threading.Event().wait()
    finally:
        comm.Barrier()


def unwinds_through_an_extension():
    comm = world()
    from mpi4py import MPI

    # Like h5py, this holds the GIL, and no Python hook sees it.
    barrier = ctypes.PyDLL(None).MPI_Barrier
    try:
        if comm.rank == 1:
            look_up()
        threading.Event().wait()
    finally:
        barrier(ctypes.c_void_p(MPI._handleof(comm)))


def waits_for_a_dead_thread():
    comm = world()
    if comm.rank == 1:
        threading.Thread(target=look_up).start()
        threading.Event().wait()
    comm.Barrier()


def fails_again_while_it_unwinds():
    comm = world()
    try:
        look_up()
    finally:
        comm.Barrier()
        int("another")


def gets_over_it():
    comm = world()
    try:
        look_up()
    except KeyError:
        comm.Barrier()
    comm.Barrier()
    sys.exit(3)


def crashes():
    world()
    ctypes.string_at(0)  # crashes


def hold_the_gil(locked):
    locked.wait()
    ctypes.PyDLL(None).pause()  # holds the GIL


def blocks_while_the_gil_is_held():
    world()
    locked = threading.Event()
    threading.Thread(target=hold_the_gil, args=(locked,), daemon=True).start()
    (locked.set(), threading.Event().wait())  # waits


def computes():
    world()
    all(iter(lambda: True, False))  # computes


if __name__ == "__main__":
    globals()[sys.argv[1]]()
