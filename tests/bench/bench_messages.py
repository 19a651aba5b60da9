"""What recording adds to an exchange of messages on 2 ranks, beside EZTrace, and the room that a message takes."""

import shutil
import tempfile
import time
from pathlib import Path

from bench.overhead.launches import beside_eztrace, check_machine, compiled, print_heading, print_share, verdict
from support.jobs import LOCKSTEP, MPIS, PRELOAD, ROOT, output_of, query

EXCHANGES = {"exchange": "Irecv, Isend, Waitall", "varying": "the same, count and tag vary", "sendrecv": "Sendrecv"}
SETTINGS = {"default": ({}, 0.3), "--messages": ({"LOCKSTEP_MESSAGES": 1}, 0.5)}


def report_times(mpi):
    print_heading(mpi.name)
    for setting, (variables, target) in SETTINGS.items():
        for call, timed in beside_eztrace(mpi, EXCHANGES, variables).items():
            print_share(f"{setting}: {EXCHANGES[call]}", timed, target)


def report_room(mpi, title, ranks, *command):
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "job.db"
        recording = {"LD_PRELOAD": PRELOAD, "LOCKSTEP_TRACE": trace, "LOCKSTEP_SUPERVISED": 1}
        sizes = []
        for keeps_all in (0, 1):
            trace.unlink(missing_ok=True)
            output_of(*mpi.command(ranks, *command), cwd=folder, env={**recording, "LOCKSTEP_MESSAGES": keeps_all})
            spool_bytes = sum(file.stat().st_size for file in Path(f"{trace}.spool").iterdir())
            start = time.monotonic()
            output_of(LOCKSTEP, "fold", trace)
            seconds = time.monotonic() - start
            sizes.append(
                (spool_bytes, trace.stat().st_size, seconds, *query(trace, "SELECT count(*) FROM messages")[0])
            )
    in_spool, in_trace, seconds, messages = (more - less for less, more in zip(*sizes, strict=True))
    print(
        f"  {title}: {messages} messages take {in_spool / messages:.1f} bytes each in the spool and"
        f" {in_trace / messages:.1f} in the trace (target: 16, {verdict(max(in_spool, in_trace) <= 16 * messages)}),"
        f" and {seconds * 1e9 / messages:.0f} ns to fold and check"
    )


check_machine()
for each_mpi in MPIS:
    report_times(each_mpi)
    for each_exchange in ("exchange", "varying"):
        report_room(each_mpi, EXCHANGES[each_exchange], 2, compiled(each_mpi), each_exchange)
    if each_mpi.name == "openmpi" and shutil.which("lmp"):
        report_room(
            each_mpi, "LAMMPS", 2, "lmp", "-in", ROOT / "tests/applications/melt.lammps", "-var", "steps", 20_000
        )
