"""Faults to inject into a random program. Each returns None where it does not fit the call that was drawn."""

import copy
from dataclasses import dataclass

from random_programs.calls import ALL_IN_PLACE, KINDS, LAYOUTS, REDUCTIONS, ROOTED, USER_OP, random_call


@dataclass
class Target:
    calls: list
    index: int
    group: object
    rank: int
    when: str  # a C condition that holds for the guilty rank in one round
    round: int

    @property
    def call(self):
        return self.calls[self.index]


@dataclass
class Fault:
    kinds: list
    rank: int
    alone: bool  # whether a majority singles the rank out
    lines: list  # these replace the lines of `replaced` calls from the target on
    guilty_lines: tuple = (0,)
    replaced: int = 1


def outvoted(target):
    return len(target.group.everyone) > 2 and not target.group.remote


def with_other_arguments(target, kinds, change, alone):
    """One line makes the call, right or wrong, as when the arguments are computed."""
    wrong = copy.deepcopy(target.call)
    if not change(wrong.by_rank[target.rank]):
        return None
    if target.call.form == "persistent":
        return None
    line = f"{target.when} ? {wrong.statement()} : {target.call.statement()};"
    return Fault(kinds, target.rank, alone, [line])


def used_block(rng, target, arguments):
    """A side and a block of it that goes to another rank or comes from one."""
    group, rank, name = target.group, target.rank, target.call.name
    choices = []
    for side, neighbors in ((arguments.send, group.destinations), (arguments.recv, group.sources)):
        peers = neighbors[rank] if name.startswith("Neighbor") else group.peers(rank)
        for block, count in enumerate(side.counts):
            if side.significant and count > 0 and (len(side.counts) == 1 or peers[block] not in (None, rank)):
                choices.append((side, block))
    return rng.choice(choices) if choices else (None, 0)


def one_amount(target):
    name = target.call.name
    return outvoted(target) and name[-1] not in "vw" and name != "Reduce_scatter" and not name.startswith("Neighbor")


def other_count(rng, target):
    def change(arguments):
        side, block = used_block(rng, target, arguments)
        if side:
            side.counts[block] += rng.choice([-1, 1, 2])
        return side

    return with_other_arguments(target, ["count_mismatch"], change, one_amount(target))


def other_dtype(rng, target):
    def change(arguments):
        side, _ = used_block(rng, target, arguments)
        if side:
            step = rng.randrange(1, KINDS) * LAYOUTS
            side.types = [(index + step) % (KINDS * LAYOUTS) for index in side.types]
        return side

    return with_other_arguments(target, ["dtype_mismatch"], change, one_amount(target))


def other_root(rng, target):
    def change(arguments):
        own = target.group.ranks.index(target.rank)
        # A rank that took itself for the root would pass junk for the root's arguments.
        others = [root for root in range(len(target.group.ranks)) if root not in (arguments.root, own)]
        if others and not arguments.in_place:
            arguments.root = rng.choice(others)
            return True
        return False

    fits = target.call.name in ROOTED and not target.group.remote
    return with_other_arguments(target, ["root_mismatch"], change, outvoted(target)) if fits else None


def other_reduce_op(rng, target):
    def change(arguments):
        if arguments.op == USER_OP or isinstance(arguments.root, str):
            return False
        arguments.op = (arguments.op + rng.randrange(1, USER_OP)) % USER_OP
        return True

    fits = target.call.name in REDUCTIONS and not target.group.remote
    return with_other_arguments(target, ["reduce_op_mismatch"], change, outvoted(target)) if fits else None


def other_in_place(rng, target):
    def change(arguments):
        arguments.in_place = not arguments.in_place
        return True

    fits = target.call.name in ALL_IN_PLACE and not target.group.remote
    return with_other_arguments(target, ["in_place_mismatch"], change, outvoted(target)) if fits else None


def stray_call(rng, target):
    stray = random_call(rng, target.call.comm, len(target.call.by_rank), len(target.calls), ["blocking"])
    stray.route = target.call.route
    return stray


def other_operation(rng, target):
    stray = stray_call(rng, target)
    if stray.name == target.call.name or target.call.form == "persistent":
        return None
    lines = [f"{target.when} && {stray.statement()};", f"!{target.when} && {target.call.statement()};"]
    return Fault(["op_mismatch"], target.rank, len(target.group.everyone) > 2, lines, guilty_lines=(0, 1))


def skipped(rng, target, rounds):
    if target.call.form == "persistent":
        return None
    # On two ranks, only other rounds can tell a skipped call from the other rank's extra one.
    clear = len(target.group.everyone) > 2 or rounds > 1
    kinds = ["missing_rank"] if clear else ["missing_rank", "extra_call"]
    return Fault(kinds, target.rank, clear, [f"!{target.when} && {target.call.statement()};"])


def extra(rng, target, rounds):
    lines = [f"{target.when} && {stray_call(rng, target).statement()};", f"{target.call.statement()};"]
    return Fault(["extra_call"], target.rank, len(target.group.everyone) > 2 or rounds > 1, lines)


def swapped(rng, target):
    first, second = target.call, target.calls[min(target.index + 1, len(target.calls) - 1)]
    if first.comm is not second.comm or first.name == second.name or (first.form, second.form) != ("blocking",) * 2:
        return None
    lines = [
        "for (int turn = 0; turn < 2; turn++)",
        f"  if (turn == {target.when}) {first.statement()};",
        f"  else {second.statement()};",
    ]
    return Fault(["op_mismatch"], target.rank, len(target.group.everyone) > 2, lines, guilty_lines=(1, 2), replaced=2)


def random_fault(rng, calls, rounds):
    """The index of a call and a fault for it. The kind of fault is drawn first, so that rare fits get their share."""
    by_arguments = [other_count, other_dtype, other_root, other_reduce_op, other_in_place, other_operation, swapped]
    while True:
        inject = rng.choice([*by_arguments, skipped, skipped, extra, extra])
        for _ in range(30):
            index = rng.randrange(len(calls))
            group = rng.choice(calls[index].comm.groups)
            rank, round_number = rng.choice(group.everyone), rng.randrange(rounds)
            target = Target(calls, index, group, rank, f"(me == {rank} && round == {round_number})", round_number)
            if len(group.everyone) > 1:
                fault = inject(rng, target) if inject in by_arguments else inject(rng, target, rounds)
                if fault:
                    return index, fault


CRASHES = [
    "*(volatile int*)0 = 1;",
    "assert(me < 0);",
    "abort();",
    "outputs[0][0] = 7 / (volatile int){me - me};",
    "library_crash();",
    "MPI_Cart_shift(MPI_COMM_WORLD, 0, 1, &(int){0}, &(int){0});",
]
STALLS = [
    "for (volatile int forever = 1; forever;) {}",
    "for (;;) usleep(1000);",
    "sleep(3600);",
    "{ static pthread_mutex_t lock; pthread_mutex_lock(&lock); pthread_mutex_lock(&lock); }",
    "library_block();",
]


def random_ending(rng, calls, rounds, size, kind):
    """The index of a call, and a crash or a stall of one rank before it."""
    index, rank = rng.randrange(len(calls)), rng.randrange(size)
    statement = rng.choice(CRASHES if kind == "rank_failed" else STALLS)
    line = f"if (me == {rank} && round == {rng.randrange(rounds)}) {statement}"
    return index, Fault([kind], rank, True, [line], replaced=0)
