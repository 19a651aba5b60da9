"""Seeded random MPI programs in C, correct or with one fault. Several run one after another in one job."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from support import jobs

from random_programs.calls import LAYOUTS, random_call
from random_programs.comms import random_comms
from random_programs.faults import Fault, random_ending, random_fault

HERE = Path(__file__).parent
ROUTES = ["MPI", "own", "library", "both"]


@dataclass
class Expected:
    seed: int
    fault: Fault
    sites: list

    def is_on(self, path):
        return any(site in re.findall(r"programs\.c:\d+", path or "") for site in self.sites)


def library_gets_it_wrong(mpi, call):
    """Valid calls on which Open MPI 4.1 or MPICH 4.0 crashes or delivers wrong data, with or without a tracer."""
    alone = any(len(group.everyone) == 1 for group in call.comm.groups)
    if mpi.abi == "openmpi":
        # With a request, it reads a datatype for each neighbour, however few the ranks are.
        overreads = call.form != "blocking" and any(
            len(neighbors) > len(group.ranks) for group in call.comm.groups for neighbors in group.sources.values()
        )
        return (alone or overreads) and call.name == "Alltoallw"
    if call.form != "blocking" and any(group.remote for group in call.comm.groups):
        return True
    derived = any(index % LAYOUTS for each in call.by_rank for index in each.send.types + each.recv.types)
    if call.form == "persistent" and (derived or call.name in ("Gather", "Scatter")):
        return True
    lopsided = any(
        len(group.sources[rank]) != len(group.destinations[rank])
        for group in call.comm.groups
        for rank in group.sources
    )
    return (lopsided and call.name == "Neighbor_alltoallw") or (alone and call.name == "Allgatherv")


def sound_call(mpi, rng, comms, size, slot, forms):
    while True:
        call = random_call(rng, rng.choice([comm for comm in comms if comm.groups]), size, slot, forms)
        if not library_gets_it_wrong(mpi, call):
            return call


def add_program(mpi, lines, seed, size, faulty, ending):
    rng = random.Random(seed)
    comms = random_comms(rng, size, seed)
    forms = ["blocking"] * 4 + ["nonblocking"] * 2 + ([] if faulty else ["persistent"])
    calls = [sound_call(mpi, rng, comms, size, slot, forms) for slot in range(rng.randint(3, 14))]
    rounds = rng.choice([1, 2, 3, 5])
    routes = random.Random(f"routes {seed}")
    for call in calls:
        call.route = routes.choice(ROUTES)
    lines += [f"static void program_{seed}(void) {{", "start_program();"]
    lines += [f"MPI_Comm {comm.name} = MPI_COMM_NULL; {comm.code}" for comm in comms]
    lines.append(f"for (int round = 0; round < {rounds}; round++) {{")
    body = [f"{call.statement()};" for call in calls]
    expected = None
    if faulty or ending:
        index, fault = random_ending(rng, calls, rounds, size, ending) if ending else random_fault(rng, calls, rounds)
        body[index : index + fault.replaced] = fault.lines
        expected = Expected(
            seed, fault, [f"programs.c:{len(lines) + index + offset + 1}" for offset in fault.guilty_lines]
        )
    lines += [*body, "MPI_Waitall(slots, requests, MPI_STATUSES_IGNORE);", "}"]
    lines += [f"if ({comm.name} != MPI_COMM_NULL) MPI_Comm_free(&{comm.name});" for comm in reversed(comms)]
    lines.append("}")
    return expected


def build(mpi, folder, seeds, size, *, faulty=False, ending=None, transport=True):
    """Compiles the programs of these seeds for `size` ranks. Returns the executable, and each program's fault.

    `ending` is the kind of finding for a rank that crashes or stalls. A seed as argument runs that program alone.
    """
    lines = (HERE / "program.h").read_text().splitlines()
    expected = [add_program(mpi, lines, seed, size, faulty, ending) for seed in seeds]
    lines += [
        "int main(int argc, char** argv) {",
        "set_up();",
        *[f"if (argc == 1 || atoi(argv[1]) == {seed}) program_{seed}();" for seed in seeds],
        "lockstep_step();",
        "MPI_Finalize();",
        "}",
    ]
    source = folder / "programs.c"
    source.write_text("\n".join(lines) + "\n")
    libraries = [mpi.compile(HERE / "library.c", "-c", "-g0")]
    libraries += [] if transport else [mpi.compile(HERE / "no_transport.c", "-shared", "-fPIC")]
    return mpi.compile(source, "-w", "-I", HERE, "-I", jobs.ROOT / "tracer/interface/include", *libraries), expected
