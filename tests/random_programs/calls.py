"""Random correct collectives: each rank's arguments, and the C statement that passes them."""

import random
from dataclasses import dataclass, field

from random_programs.comms import Comm, mine, my_row

KINDS, LAYOUTS, USER_OP = 5, 7, 4
NULL_TYPE = KINDS * LAYOUTS

# How each side lists its blocks: one count for all, a count per peer (v), or a count and a type per peer (w).
MOVES = {
    "Gather": "==",
    "Gatherv": "=v",
    "Scatter": "==",
    "Scatterv": "v=",
    "Allgather": "==",
    "Allgatherv": "=v",
    "Alltoall": "==",
    "Alltoallv": "vv",
    "Alltoallw": "ww",
    "Neighbor_allgather": "==",
    "Neighbor_allgatherv": "=v",
    "Neighbor_alltoall": "==",
    "Neighbor_alltoallv": "vv",
    "Neighbor_alltoallw": "ww",
}
REDUCTIONS = ["Reduce", "Allreduce", "Reduce_scatter", "Reduce_scatter_block", "Scan", "Exscan"]
ROOTED = ["Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Reduce"]
ALL_IN_PLACE = ["Allgather", "Allgatherv", "Alltoall", "Allreduce", "Reduce_scatter_block"]


@dataclass
class Side:
    counts: list = field(default_factory=lambda: [0])
    types: list = field(default_factory=lambda: [0])
    significant: bool = True


@dataclass
class Arguments:
    send: Side = field(default_factory=Side)
    recv: Side = field(default_factory=Side)
    root: object = 0
    op: int = 0
    in_place: bool = False


@dataclass
class Call:
    name: str
    comm: Comm
    form: str  # blocking, nonblocking or persistent
    slot: int
    by_rank: list
    route: str = "MPI"  # the prefix of the function that the program calls; see program.h

    def column(self, get):
        return [get(arguments) for arguments in self.by_rank]

    def buffer(self, index, holds_in_place):
        name = f"{('inputs', 'outputs')[index]}[{self.slot}]"
        in_place = self.column(lambda arguments: int(arguments.in_place))
        return f"{mine(in_place)} ? MPI_IN_PLACE : {name}" if holds_in_place and any(in_place) else name

    def blocks(self, index, listing):
        sides = self.column(lambda arguments: (arguments.send, arguments.recv)[index])
        one_type = f"types[{mine(side.types[0] for side in sides)}]"
        if listing == "=":
            return f"{mine(side.counts[0] for side in sides)}, {one_type}"
        width = max(len(side.counts) for side in sides)
        # Blocks lie back to front, with room for the largest that a fault makes.
        offsets = my_row(
            [[(width - 1 - block) * (512 if listing == "w" else 12) for block in range(width)]] * len(sides)
        )
        counts = my_row([side.counts for side in sides])
        if listing == "v":
            return f"{counts}, {offsets}, {one_type}"
        if self.name.startswith("Neighbor"):
            offsets = f"addresses_of(offsets[{self.slot}][{index}], {width}, {offsets})"
        indexes = my_row([side.types for side in sides])
        return f"{counts}, {offsets}, types_of(typed_blocks[{self.slot}][{index}], {width}, {indexes})"

    def arguments(self):
        scatters = self.name.startswith("Scatter")
        words = []
        if self.name == "Bcast":
            words = [self.buffer(0, False), self.blocks(0, "=")]
        elif self.name in MOVES:
            listings = MOVES[self.name]
            words = [
                self.buffer(0, not scatters),
                self.blocks(0, listings[0]),
                self.buffer(1, scatters),
                self.blocks(1, listings[1]),
            ]
        elif self.name in REDUCTIONS:
            amounts = self.blocks(0, "=")
            if self.name == "Reduce_scatter":
                sides = self.column(lambda arguments: arguments.send)
                amounts = f"{my_row([side.counts for side in sides])}, types[{mine(side.types[0] for side in sides)}]"
            words = [self.buffer(0, True), self.buffer(1, False), amounts, f"ops[{mine(self.column(lambda a: a.op))}]"]
        if self.name in ROOTED:
            words.append(mine(self.column(lambda arguments: arguments.root)))
        return ", ".join([*words, self.comm.name])

    def statement(self):
        """Holds its own test of membership. A nonblocking call is completed at the end of the round."""
        request = f"&requests[{self.slot}]"
        if self.form == "blocking":
            code = f"{self.route}_{self.name}({self.arguments()})"
        elif self.form == "nonblocking":
            code = f"{self.route}_I{self.name.lower()}({self.arguments()}, {request})"
        else:
            start = f"MPI_Start({request}), MPI_Wait({request}, MPI_STATUS_IGNORE)"
            init = f"PERSISTENT({self.name})({self.arguments()}, MPI_INFO_NULL, {request})"
            code = f"({init}, {start}, {start}, MPI_Request_free({request}))"
        # An expression, because a block would end the life of the count arrays.
        return f"({self.comm.name} != MPI_COMM_NULL && {code})"


def side_of(rng, group, kind, amounts, listing="v"):
    """Any layout will do for an even number of elements."""
    # Between two groups, Open MPI 4 takes one rank's datatype for its groupmates' too.
    choices = 1 if group.remote else LAYOUTS
    layouts = [rng.randrange(choices) for _ in amounts] if listing == "w" else [rng.randrange(choices)] * len(amounts)
    counts = [amount // 2 if layout else amount for amount, layout in zip(amounts, layouts, strict=True)]
    return Side(counts, [kind * LAYOUTS + layout for layout in layouts])


def junk(rng):
    return Side([rng.choice([0, 999, -3])], [NULL_TYPE], significant=False)


def root_argument(group, root, rank):
    if group.remote and rank in group.own(root):
        return "MPI_ROOT" if rank == root else "MPI_PROC_NULL"
    return group.own(root).index(root)


def fill_move(rng, call, group, root, kind):
    name, listings = call.name, MOVES[call.name]
    everyone = [*group.everyone, None]
    sizes = {(a, b): rng.choice([0, 2, 2, 4, 6]) for a in everyone for b in everyone}
    common = rng.choice([2, 4, 6])

    def amount(sender, receiver):
        if listings == "==":
            return common
        return sizes[sender if listings[1] != "=" else None, receiver if listings[0] != "=" else None]

    in_place = not group.remote and (name in ALL_IN_PLACE or name in ROOTED) and rng.random() < 0.3
    for rank in group.everyone:
        neighborly = name.startswith("Neighbor")
        targets = group.destinations[rank] if neighborly else group.peers(rank)
        origins = group.sources[rank] if neighborly else group.peers(rank)
        sent = [amount(rank, peer) for peer in (targets if listings[0] != "=" else [root])]
        received = [amount(peer, rank) for peer in (origins if listings[1] != "=" else [root])]
        arguments = call.by_rank[rank]
        arguments.send, arguments.recv = (
            side_of(rng, group, kind, sent, listings[0]),
            side_of(rng, group, kind, received, listings[1]),
        )
        arguments.in_place = in_place and (name not in ROOTED or rank == root)
        one, many = ("recv", "send") if name.startswith("Scatter") else ("send", "recv")
        if name in ROOTED and rank != root:
            getattr(arguments, many).significant = False
            if not group.remote and call.form == "blocking" and rng.random() < 0.5:
                setattr(arguments, many, junk(rng))
        if arguments.in_place or (name in ROOTED and group.remote and rank in group.own(root)):
            getattr(arguments, one).significant = False


def fill_reduction(rng, call, group, root, kind):
    op = rng.randrange(USER_OP + 1)
    layout = rng.randrange(2) if op == USER_OP else 0
    counts = [rng.randint(1, 5) for _ in (group.ranks if call.name == "Reduce_scatter" else [0])]
    in_place = not group.remote and call.name != "Reduce_scatter" and rng.random() < 0.3
    for rank in group.everyone:
        arguments = call.by_rank[rank]
        arguments.send = Side(list(counts), [kind * LAYOUTS + layout], arguments.root != "MPI_PROC_NULL")
        arguments.recv.significant = False
        arguments.op = op
        arguments.in_place = in_place and (call.name != "Reduce" or rank == root)


def names_for(comm):
    group = comm.groups[0]
    names = ["Barrier", "Bcast", *MOVES, *REDUCTIONS]
    if group.remote:
        return [
            name
            for name in names
            if not name.startswith(("Neighbor", "Reduce_scatter")) and not name.lower().endswith("scan")
        ]
    if group.sources:
        return names + [name for name in names if name.startswith("Neighbor")] * 3
    return [name for name in names if not name.startswith("Neighbor")]


def random_call(rng: random.Random, comm, size, slot, forms):
    call = Call(rng.choice(names_for(comm)), comm, rng.choice(forms), slot, [Arguments() for _ in range(size)])
    for group in comm.groups:
        root, kind, amount = rng.choice(group.everyone), rng.randrange(KINDS), rng.choice([2, 4, 6])
        for rank in group.everyone:
            arguments = call.by_rank[rank]
            arguments.root = root_argument(group, root, rank) if call.name in ROOTED else 0
            arguments.send = side_of(rng, group, kind, [amount])
            arguments.send.significant = call.name == "Bcast" and arguments.root != "MPI_PROC_NULL"
            arguments.recv.significant = False
        if call.name in MOVES:
            fill_move(rng, call, group, root, kind)
        elif call.name in REDUCTIONS:
            fill_reduction(rng, call, group, root, kind)
    return call
