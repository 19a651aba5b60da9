"""Seeded random MPI programs that pass messages, correct without any buffering or with one fault."""

import random
from dataclasses import dataclass, field
from pathlib import Path

from support import jobs

from random_programs.calls import LAYOUTS

HERE = Path(__file__).parent
KINDS = 5
# Element types of one size, as indexes into program.h's.
LOOK_ALIKE = {0: 2, 2: 0, 1: 3, 3: 1}
WAIT = "MPI_Wait(requests, MPI_STATUS_IGNORE);"
SENDS = [
    *[f"MPI_{mode}({{}});" for mode in ("Send", "Send", "Ssend", "Bsend")],
    *[f"MPI_{mode}({{}}, requests); {WAIT}" for mode in ("Isend", "Issend", "Ibsend")],
    f"MPI_Send_init({{}}, requests); MPI_Start(requests); {WAIT} MPI_Request_free(requests);",
]
PLAIN_RECEIVES = [
    "MPI_Recv({buffer}, {envelope}, MPI_STATUS_IGNORE);",
    "MPI_Recv({buffer}, {envelope}, &status);",
    f"MPI_Irecv({{buffer}}, {{envelope}}, requests); {WAIT}",
]
RECEIVES = [
    *PLAIN_RECEIVES,
    f"MPI_Recv_init({{buffer}}, {{envelope}}, requests); MPI_Start(requests); {WAIT} MPI_Request_free(requests);",
    "MPI_Probe({envelope}, &status); MPI_Recv({buffer}, {envelope}, &status);",
    "MPI_Mprobe({envelope}, &matched, MPI_STATUS_IGNORE); MPI_Mrecv({buffer}, &matched, &status);",
    "do MPI_Improbe({envelope}, &flag, &matched, &status); while (!flag); "
    f"MPI_Imrecv({{buffer}}, &matched, requests); {WAIT}",
]
COMPLETIONS = [
    "MPI_Waitall(slots, requests, MPI_STATUSES_IGNORE);",
    "for (int i = slots; i-- > 0;) MPI_Wait(requests + i, &status);",
    "do MPI_Waitany(slots, requests, &which, &status); while (which != MPI_UNDEFINED);",
    "do MPI_Waitsome(slots, requests, &which, indexes, MPI_STATUSES_IGNORE); while (which != MPI_UNDEFINED);",
    "do MPI_Testall(slots, requests, &flag, MPI_STATUSES_IGNORE); while (!flag);",
]
# The kind of finding for each fault. The first five do not stop a job whose errors return, so many fit into one.
FAULTS = {
    "type": "message_mismatch",
    "length": "message_mismatch",
    "peer": "invalid_argument",
    "argument": "invalid_argument",
    "leftover": "message_mismatch",
    "buffering": "possible_deadlock",
    "tag": "message_mismatch",
    "fatal_length": "message_mismatch",
}


@dataclass
class Expected:
    seed: int
    rank: int
    sites: list = field(default_factory=list)


class Program:
    """Every phase is one that all ranks can go through in this order, so that no send needs a buffer."""

    def __init__(self, lines, seed, size):
        self.lines, self.seed, self.size = lines, seed, size
        self.rng = random.Random(seed)
        self.last_tag = 100

    def on(self, rank, code, condition="1"):
        self.lines.append(f"if (me == {rank} && {condition}) {{ {code} }}")
        return f"programs.c:{len(self.lines)}"

    def pick_route(self):
        return self.rng.randrange(3), *self.rng.sample(range(self.size), 2)

    def address(self, comm, rank):
        return self.size - 1 - rank if comm == 2 else rank

    def new_tag(self):
        self.last_tag += 1
        return self.last_tag

    def buffer(self, name, slot, kind, pairs):
        """So many pairs of elements, in one of the layouts that share a signature."""
        layout = self.rng.randrange(LAYOUTS)
        return f"{name}[{slot}], {pairs if layout else 2 * pairs}, types[{kind * LAYOUTS + layout}]"

    def ends(self, slot=0):
        """The buffers of a send and of its receive, which may have room to spare."""
        kind, pairs = self.rng.randrange(KINDS), self.rng.choice([0, 1, 2, 7, 150])
        room = pairs + self.rng.choice([0, 0, 3])
        return self.buffer("inputs", slot, kind, pairs), self.buffer("outputs", slot, kind, room)

    def one_message(self):
        comm, sender, receiver = self.pick_route()
        sent, room = self.ends()
        wildcard = self.rng.choice(["", "", "source", "tag"])
        # Only a tag of its own keeps another rank's later message from a receive from any source.
        tag = self.new_tag() if wildcard == "source" else self.rng.randrange(3)
        source = "MPI_ANY_SOURCE" if wildcard == "source" else self.address(comm, sender)
        envelope = f"{source}, {'MPI_ANY_TAG' if wildcard == 'tag' else tag}, comms[{comm}]"
        self.on(sender, self.rng.choice(SENDS).format(f"{sent}, {self.address(comm, receiver)}, {tag}, comms[{comm}]"))
        self.on(receiver, self.rng.choice(RECEIVES).format(buffer=room, envelope=envelope))

    def exchange(self):
        """Messages with a few tags, whose receives are posted in any order that MPI allows."""
        sends, receives = [], {}
        for slot in range(self.rng.randint(2, 14)):
            comm, sender, receiver = self.pick_route()
            sent, room = self.ends(slot)
            any_source = self.rng.random() < 0.2
            tag = self.new_tag() if any_source else self.rng.randrange(2)
            source = "MPI_ANY_SOURCE" if any_source else self.address(comm, sender)
            mode = self.rng.choice(["Isend", "Isend", "Issend"])
            target = self.address(comm, receiver)
            sends.append((sender, f"MPI_{mode}({sent}, {target}, {tag}, comms[{comm}], requests + {2 * slot});"))
            receives.setdefault((comm, sender, receiver, tag), []).append(
                (receiver, f"MPI_Irecv({room}, {source}, {tag}, comms[{comm}], requests + {2 * slot + 1});")
            )
        queues = [sends, *receives.values()]
        while queues := [queue for queue in queues if queue]:
            self.on(*self.rng.choice(queues).pop(0))
        for rank in range(self.size):
            self.on(rank, self.rng.choice(COMPLETIONS))

    def race(self):
        """All ranks send to one, which takes the messages as they come."""
        comm, root, _ = self.pick_route()
        kind = self.rng.randrange(KINDS)
        self.lines.append(f"MPI_Barrier(comms[{comm}]);")
        for rank in sorted(set(range(self.size)) - {root}):
            sent = self.buffer("inputs", 0, kind, self.rng.randint(0, 5))
            self.on(rank, f"MPI_Send({sent}, {self.address(comm, root)}, {self.rng.randrange(3)}, comms[{comm}]);")
        envelope = f"MPI_ANY_SOURCE, MPI_ANY_TAG, comms[{comm}]"
        for _ in range(self.size - 1):
            self.on(
                root, self.rng.choice(RECEIVES).format(buffer=self.buffer("outputs", 0, kind, 5), envelope=envelope)
            )
        self.lines.append(f"MPI_Barrier(comms[{comm}]);")

    def shift(self):
        sent, room = self.ends()
        step = self.rng.randrange(self.size)
        ahead, behind = f"(me + {step}) % {self.size}", f"(me + {self.size - step}) % {self.size}"
        if self.rng.random() < 0.3:
            ahead, behind = f"me + 1 < {self.size} ? me + 1 : MPI_PROC_NULL", "me > 0 ? me - 1 : MPI_PROC_NULL"
        if self.rng.random() < 0.7:
            self.lines.append(f"MPI_Sendrecv({sent}, {ahead}, 1, {room}, {behind}, 1, comms[1], &status);")
        else:
            self.lines.append(f"MPI_Sendrecv_replace({room}, {ahead}, 1, {behind}, 1, comms[1], &status);")

    def cancel(self):
        comm, sender, receiver = self.pick_route()
        source = self.rng.choice(["MPI_ANY_SOURCE", self.address(comm, sender)])
        posted = f"MPI_Irecv({self.ends()[1]}, {source}, 99, comms[{comm}], requests);"
        self.on(receiver, f"{posted} MPI_Cancel(requests); {WAIT}")

    def collective(self):
        call = self.rng.choice(
            ["Barrier(", "Bcast(outputs, 1, MPI_INT, 0, ", "Reduce(inputs, outputs, 1, MPI_INT, MPI_MAX, 1, "]
        )
        self.lines.append(f"MPI_{call}comms[{self.rng.randrange(3)}]);")

    def commit(self, fault, when):
        """One more message, which is at fault in one round. Returns who commits it, and the lines to show."""
        rng = self.rng
        comm, sender, receiver = self.pick_route()
        kind, pairs, tag = rng.choice(list(LOOK_ALIKE)), rng.randint(1, 9), self.new_tag()
        target, source = self.address(comm, receiver), self.address(comm, sender)
        count, layout = str(2 * pairs), f"types[{kind * LAYOUTS}]"

        def send(count=count, layout=layout, target=target, tag=tag, comm=f"comms[{comm}]", condition="1"):
            return self.on(sender, f"MPI_Send(inputs, {count}, {layout}, {target}, {tag}, {comm});", condition)

        if fault == "leftover":
            return sender, [send(target=receiver, comm="spare", condition=when)]
        if fault == "peer":
            return sender, [send(target=rng.choice([self.size, self.size + 9, -17]), condition=when)]
        if fault == "argument":
            return sender, [send(**{rng.choice(["tag", "count"]): -rng.randint(3, 9)}, condition=when)]
        if fault == "buffering":
            # What a rank does soon after a wildcard or a Test may depend on it, and so proves nothing.
            alone = "MPI_Sendrecv_replace(outputs, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, &status);"
            self.lines.append(f"for (int i = 0; i < 17; i++) {alone}")
            sites = [send(), self.on(receiver, f"MPI_Send(inputs, 1, MPI_INT, {source}, {tag}, comms[{comm}]);")]
            self.on(receiver, f"MPI_Recv(outputs, {count}, {layout}, {source}, {tag}, comms[{comm}], &status);")
            self.on(sender, f"MPI_Recv(outputs, 1, MPI_INT, {target}, {tag}, comms[{comm}], &status);")
            return sender, sites
        changes = {
            "type": {"layout": f"{when} ? types[{LOOK_ALIKE[kind] * LAYOUTS}] : {layout}"},
            "tag": {"tag": f"{when} ? {tag + 1000} : {tag}"},
        }
        sent_at = send(**changes.get(fault, {"count": f"{when} ? {2 * pairs + rng.randint(1, 5)} : {count}"}))
        envelope = f"{rng.choice([source, source, 'MPI_ANY_SOURCE'])}, {tag}, comms[{comm}]"
        received = rng.choice(PLAIN_RECEIVES).format(buffer=self.buffer("outputs", 0, kind, pairs), envelope=envelope)
        received_at = self.on(receiver, received)
        # A receive of any tag must not take the stray message.
        self.lines.append(f"MPI_Barrier(comms[{comm}]);")
        return sender, [sent_at, received_at]

    def write(self, fault):
        rng = self.rng
        phases = [self.one_message] * 4 + [self.exchange] * 2 + [self.race, self.shift, self.cancel, self.collective]
        rounds = rng.choice([1, 2, 3, 5, 40])
        self.lines += [
            f"static void program_{self.seed}(void) {{",
            f"for (int round = 0; round < {rounds}; round++) {{",
        ]
        for _ in range(rng.randint(2, 9)):
            rng.choice(phases)()
        expected = Expected(self.seed, *self.commit(fault, f"round == {rounds - 1}")) if fault else None
        # The next program uses the same tags.
        self.lines += ["}", "MPI_Barrier(MPI_COMM_WORLD);", "}"]
        return expected


def build(mpi, folder, seeds, size, fault=None):
    """Returns the executable, and what to expect of each program. With a seed as its argument, it ends after that one,
    and runs no earlier faulty one."""
    lines = (HERE / "messages.h").read_text().splitlines()
    expected = [Program(lines, seed, size).write(fault) for seed in seeds]
    lines += [
        "int main(int argc, char** argv) {",
        f"set_up_messages({int(fault == 'fatal_length')});",
        *[f"if (argc == 1 || atoi(argv[1]) {'==' if fault else '>='} {seed}) program_{seed}();" for seed in seeds],
        "MPI_Finalize();",
        "}",
    ]
    source = folder / "programs.c"
    source.write_text("\n".join(lines) + "\n")
    library = mpi.compile(HERE / "library.c", "-c", "-g0")
    return mpi.compile(source, "-w", "-I", HERE, "-I", jobs.ROOT / "tracer/interface/include", library), expected
