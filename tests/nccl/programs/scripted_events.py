"""Plays NCCL's part towards the profiler plugin, version 5, with the events that the stand-in never gives.

usage: scripted_events.py SCENARIO. The process holds both ranks of one communicator, and each call has its own count.
"""

import ctypes
import os
import struct
import sys
import threading
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_uint64, c_void_p
from pathlib import Path

COLL, P2P, KERNEL_CHANNEL, GROUP_API, COLL_API, P2P_API = 2, 4, 64, 256, 512, 1024
CHANNEL_STOP = 22
GPU_EPOCH_NS = 1 << 60


class Plugin(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("init", CFUNCTYPE(c_int, c_void_p, c_uint64, POINTER(c_int), c_char_p, c_int, c_int, c_int, c_void_p)),
        ("start", CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p)),
        ("stop", CFUNCTYPE(c_int, c_void_p)),
        ("record", CFUNCTYPE(c_int, c_void_p, c_int, c_void_p)),
        ("finalize", CFUNCTYPE(c_int, c_void_p)),
    )


plugin = Plugin.in_dll(ctypes.CDLL(None), "ncclProfiler_v5")
mask = c_int()
texts = {}


def text(value):
    return ctypes.addressof(texts.setdefault(value, ctypes.create_string_buffer(value.encode())))


def gpu_ns():
    return GPU_EPOCH_NS + time.monotonic_ns()


def stop(handle):
    assert not handle or plugin.stop(handle) == 0


class Member:
    def __init__(self, rank):
        self.rank, self.context = rank, c_void_p()
        assert plugin.init(byref(self.context), 0xC0FFEE, byref(mask), b"tensor parallel", 1, 2, rank, None) == 0
        assert self.context

    def start(self, kind, parent, layout="", *fields):
        # NCCL leaves the last event's handle in this place.
        handle = c_void_p(0xBAD)
        event = struct.pack("QPi0P" + layout, kind, parent or 0, self.rank, *fields).ljust(128, b"\0")
        assert plugin.start(self.context, byref(handle), event) == 0
        return handle.value

    def in_group(self, kind, layout, *fields):
        group = self.start(GROUP_API, None)
        handle = self.start(kind, group, layout, *fields)
        stop(handle)
        stop(group)
        return handle

    def call(self, count, datatype="ncclFloat32"):
        return self.in_group(COLL_API, "PNPiP?", text("AllReduce"), count, text(datatype), 0, 0, False)

    def launch(self, call, channels=1, algorithm="RING", protocol="LL"):
        names = text("AllReduce"), 0, 0, 1, 0, text("ncclFloat32"), channels, 8, text(algorithm), text(protocol)
        handle = self.start(COLL, call, "QPPPNiPBBPP", 0, *names)
        stop(handle)
        return handle

    def send(self, peer):
        call = self.in_group(P2P_API, "PNPP?", text("Send"), 1, text("ncclInt8"), 0, False)
        return self.start(P2P, call, "PPPNiB", text("Send"), 0, text("ncclInt8"), 1, peer, 1)

    def start_channel(self, launch, time_ns=None):
        return self.start(KERNEL_CHANNEL, launch, "BQ", 0, time_ns or gpu_ns())

    def run(self, launch):
        stop_channel(self.start_channel(launch))


def stop_channel(channel, time_ns=None):
    if channel:
        assert plugin.record(channel, CHANNEL_STOP, byref(c_uint64(time_ns or gpu_ns()))) == 0
        stop(channel)


def await_test():
    Path("ready").touch()
    while not Path("go").exists():
        time.sleep(0.05)


def channels(member):
    for count, reporting in ((1, 3), (2, 2)):
        launch = member.launch(member.call(count), channels=3)
        for _ in range(reporting):
            member.run(launch)
    on_collnet = member.launch(member.call(3), channels=0, algorithm="COLLNET_DIRECT")
    for channel in [member.start_channel(on_collnet) for _ in range(2)]:
        stop_channel(channel)


def no_reports(member):
    member.call(1)
    member.launch(member.call(2), channels=0, algorithm="TREE")
    member.launch(member.call(3), channels=4, algorithm="AGxLL_R", protocol="")
    await_test()


def late_reports(member):
    member.run(member.launch(member.call(1)))
    launch = member.launch(member.call(2))
    started_ns = gpu_ns()
    time.sleep(0.3)
    stop_channel(member.start_channel(launch, started_ns), started_ns + 5_000_000)
    # The GPU's timer is set back by an hour.
    launch = member.launch(member.call(3))
    stop_channel(member.start_channel(launch, gpu_ns() - 3600 * 10**9), gpu_ns() - 3600 * 10**9)


def launch_elsewhere(member):
    call = member.call(1, "Unknown")  # call line
    launcher = threading.Thread(target=lambda: member.run(member.launch(call)))
    launcher.start()
    launcher.join()


def finalized(member):
    call = member.call(1)
    launch = member.launch(call)
    channel = member.start_channel(launch)
    member.launch(member.call(2))
    assert plugin.finalize(member.context) == 0
    stop_channel(channel)
    member.run(launch)
    member.run(member.launch(call))
    member.call(3)


def forked(member):
    launch = member.launch(member.call(1))
    if os.fork() == 0:
        member.run(launch)
        member.call(2)
        sys.exit()
    assert os.wait()[1] == 0


def other_events(member):
    for bit in range(20):
        if not mask.value & 1 << bit:
            handle = member.start(1 << bit, None)
            assert plugin.record(handle, CHANNEL_STOP, None) == 0
            stop(handle)
    member.run(None)
    member.run(member.launch(None))
    member.run(member.send(peer=0))
    member.run(member.launch(member.call(1)))


if __name__ == "__main__":
    first, _ = Member(0), Member(1)
    globals()[sys.argv[1]](first)
    print("played")
