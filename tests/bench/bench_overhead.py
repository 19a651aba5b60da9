"""What recording adds to each path that a call can take, beside EZTrace; what the guard and checksums add; what
requests cost."""

from bench.overhead.launches import (
    LAUNCHES,
    beside_eztrace,
    check_machine,
    launch,
    medians,
    print_heading,
    print_share,
    verdict,
)
from support.jobs import BUILD, MPIS

PATHS = {
    "small": "Allreduce, repeated",
    "moving": "Allreduce, with moving buffers and counts",
    "deep": "Allreduce, under ten frames",
    "iallreduce": "Iallreduce and Wait",
    "allgatherv": "Allgatherv",
    "counts_in_turn": "Allgatherv, with four count vectors in turn",
    "new_vectors": "Allgatherv, with new vectors each time",
    "iallgatherv": "Iallgatherv and Wait",
    "wide_v": "Alltoallv on 1,024 peers",
    "wide_w": "Alltoallw on 1,024 peers",
    "exchange": "Irecv, Isend and Waitall",
}
MAIN_PATHS = ["small", "moving", "iallreduce", "exchange"]
SETTINGS = {
    "mode for NFS": {"LOCKSTEP_SPOOL_MODE": "write"},
    "CUDA loaded": {"CUDA_DRIVER": BUILD / "tests/lib/stand-ins/libcuda.so.1"},
    "THREAD_MULTIPLE": {"ASK_FOR_THREADS": 1},
}
HASH_TARGET_NS = 405


def report_paths(mpi):
    print_heading(mpi.name)
    for call, timed in beside_eztrace(mpi, PATHS).items():
        print_share(PATHS[call], timed, 0.2 if call == "small" else 0.3)
    for setting, variables in SETTINGS.items():
        for call, timed in beside_eztrace(mpi, MAIN_PATHS, variables).items():
            print_share(f"{setting}: {PATHS[call]}", timed, 0.3)


def report_options(mpi):
    def added(calls, variables=None):
        times = medians([launch(mpi, calls, "Lockstep", variables) for _ in range(LAUNCHES)])
        return [times[call][1] for call in calls]

    plain, large = added(["small", "large"])
    print(f"  an Allreduce of 1 MiB takes {large:.0f} ns longer")
    guarded, extra = added(["small", "extra"], {"LOCKSTEP_GUARD": 1})
    guard = guarded - plain
    print(f"  the guard adds {guard:.0f} ns to recording: {guard / extra:.2f} of one more Allreduce ({extra:.0f} ns)")
    hashed, checksum = added(["small", "checksum"], {"LOCKSTEP_PAYLOAD": "hash"})
    met = verdict(hashed <= HASH_TARGET_NS)
    print(
        f"  --payload hash: {hashed:.0f} ns, {hashed / plain:.1f} times a plain call (target: {HASH_TARGET_NS}, {met})"
    )
    rate = 2**20 / checksum
    print(f"  checksum and NaN scan of 1 MiB: {rate:.1f} GB/s (target with AVX2: 25, {verdict(rate >= 25)})")


def report_requests(mpi):
    times = medians([launch(mpi, ["requests"], "Lockstep") for _ in range(LAUNCHES)])
    counts = [10, 100, 1000]
    print(f"{mpi.name}: an Irecv and the call that finds it complete among N requests, in ns")
    print(f"  {'N':16}" + "".join(f"{count:8}{'added':>8}" for count in counts))
    for call in ["Waitany", "Waitsome", "Testany", "Testsome"]:
        print(f"  {call:16}" + "".join("{:8.0f}{:8.0f}".format(*times[f"{call}/{count}"]) for count in counts))
    kept = times["unwaited"][1]
    print(f"  a send that nobody waits for keeps {kept:.3f} bytes (target: none, {verdict(kept < 0.01)})")


check_machine()
for each_mpi in MPIS:
    report_paths(each_mpi)
    report_options(each_mpi)
    report_requests(each_mpi)
