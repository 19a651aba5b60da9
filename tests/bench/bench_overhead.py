"""What recording adds to an Allreduce on 2 ranks, beside EZTrace; what the guard adds; how fast checksums are;
what requests cost."""

from bench.overhead.launches import LAUNCHES, check_machine, launch, medians, verdict
from support.jobs import MPIS


def report(mpi):
    sizes = ["small", "deep", "large"]
    set_ups = {
        "bare": (sizes, {}),
        "Lockstep": (sizes, {"variables": {}}),
        "EZTrace": (sizes, {"wrapper": ["eztrace", "-t", mpi.name]}),
        "--guard": (["small", "extra"], {"variables": {"LOCKSTEP_GUARD": 1}}),
        "--stacks": (["small"], {"variables": {"LOCKSTEP_STACKS": 1}}),
        "--payload hash": (["small", "checksum"], {"variables": {"LOCKSTEP_PAYLOAD": "hash"}}),
    }
    rounds = [{name: launch(mpi, calls, **how) for name, (calls, how) in set_ups.items()} for _ in range(LAUNCHES)]
    times = {name: medians([each[name] for each in rounds]) for name in set_ups}

    print(f"{mpi.name}: Allreduce on 2 ranks, median of {LAUNCHES} launches, in ns")
    print(f"  {'':16}{'8 B':>8}{'added':>8}{'1 MiB':>12}{'added':>8}")
    for name, timed in times.items():
        large = "{:12.0f}{:8.0f}".format(*timed["large"]) if "large" in timed else ""
        print(f"  {name:16}{timed['small'][0]:8.0f}{timed['small'][1]:8.0f}{large}")

    ours = times["Lockstep"]["small"][1]
    share = ours / times["EZTrace"]["small"][1]
    print(f"  Lockstep adds {share:.2f} of what EZTrace adds (target: at most 0.20, {verdict(0 < share <= 0.2)})")
    deep = times["Lockstep"]["deep"][1]
    share = deep / times["EZTrace"]["deep"][1]
    print(f"  under ten frames it adds {deep:.0f} ns, {share:.2f} of it (target: 0.50, {verdict(0 < share <= 0.5)})")
    guard, extra = times["--guard"]["small"][1] - ours, times["--guard"]["extra"][1]
    print(f"  the guard adds {guard:.0f} ns to recording: {guard / extra:.2f} of one more Allreduce ({extra:.0f} ns)")
    rate = 2**20 / times["--payload hash"]["checksum"][1]
    print(f"  checksum and NaN scan of 1 MiB: {rate:.1f} GB/s (target with AVX2: 25, {verdict(rate >= 25)})")


def report_requests(mpi):
    times = medians([launch(mpi, ["requests"], variables={}) for _ in range(LAUNCHES)])
    counts = [10, 100, 1000]
    print(f"{mpi.name}: an Irecv and the call that finds it complete among N requests, in ns")
    print(f"  {'N':16}" + "".join(f"{count:8}{'added':>8}" for count in counts))
    for call in ["Waitany", "Waitsome", "Testany", "Testsome"]:
        print(f"  {call:16}" + "".join("{:8.0f}{:8.0f}".format(*times[f"{call}/{count}"]) for count in counts))
    kept = times["unwaited"][1]
    print(f"  a send that nobody waits for keeps {kept:.3f} bytes (target: none, {verdict(kept < 0.01)})")


check_machine()
for each_mpi in MPIS:
    report(each_mpi)
    report_requests(each_mpi)
