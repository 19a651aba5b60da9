"""Random communicators: the C that makes them, and who is in them."""

import itertools
import math
from dataclasses import dataclass, field


@dataclass
class Group:
    """One communicator, by world ranks. `remote` is the other group of an intercommunicator."""

    ranks: list
    remote: list = field(default_factory=list)
    # By world rank; None is MPI_PROC_NULL.
    sources: dict = field(default_factory=dict)
    destinations: dict = field(default_factory=dict)
    dims: list = field(default_factory=list)
    periods: list = field(default_factory=list)

    @property
    def everyone(self):
        return self.ranks + self.remote

    def own(self, rank):
        return self.ranks if rank in self.ranks else self.remote

    def peers(self, rank):
        return self.ranks if not self.remote or rank in self.remote else self.remote


@dataclass
class Comm:
    """A C variable, which holds different communicators on different ranks, or none."""

    name: str
    code: str
    groups: list


def numbers(values):
    return ", ".join(str(value) for value in values)


def mine(values):
    values = list(values)
    return str(values[0]) if len(set(values)) == 1 else f"MINE({numbers(values)})"


def my_row(rows):
    width = max(1, *map(len, rows))
    return f"(int[]){{{numbers(value for row in rows for value in [*row, *[0] * (width - len(row))])}}} + me * {width}"


@dataclass
class Parent:
    """The one communicator that a constructor is called on, in a world of `size` ranks."""

    name: str
    group: Group
    size: int

    def mine(self, by_world_rank):
        return mine(by_world_rank.get(rank, 0) for rank in range(self.size))

    def my_list(self, by_world_rank):
        """A length and an array: this rank's list of world ranks, as the parent numbers them."""
        rows = [[self.group.own(each).index(each) for each in by_world_rank.get(rank, [])] for rank in range(self.size)]
        return f"{mine(map(len, rows))}, {my_row(rows)}"

    def my_group(self, by_world_rank):
        return f"group_of({self.name}, {self.my_list(by_world_rank)})"


# Each of the following returns the C that sets `made`, and the communicators that this gives.


def dup(rng, parent):
    return f"MPI_Comm_dup({parent.name}, made);", [parent.group]


def dup_with_info(rng, parent):
    return f"MPI_Comm_dup_with_info({parent.name}, MPI_INFO_NULL, made);", [parent.group]


def idup(rng, parent):
    return f"MPI_Comm_idup({parent.name}, made, requests); MPI_Wait(requests, MPI_STATUS_IGNORE);", [parent.group]


def parts(parent, members):
    """The part of the parent with these world ranks, in this order. An intercommunicator needs some on both sides."""
    ranks, remote = ([rank for rank in members if rank in side] for side in (parent.group.ranks, parent.group.remote))
    return [Group(ranks, remote)] if ranks and (remote or not parent.group.remote) else []


def split_by(rng, parent, function, choices, more=""):
    everyone = parent.group.everyone
    colours = {rank: rng.choice(choices) if rank != everyone[0] else choices[0] for rank in everyone}
    # Between two groups, MPICH 4.0 makes a communicator that hangs if a side's first rank is left out.
    colours |= dict.fromkeys(parent.group.remote[:1], choices[0])
    order = rng.sample(everyone, len(everyone))
    keys = {rank: key for key, rank in enumerate(order)}
    used = [colour for colour in dict.fromkeys(choices) if colour != "MPI_UNDEFINED"]
    groups = [part for colour in used for part in parts(parent, [rank for rank in order if colours[rank] == colour])]
    return f"{function}({parent.name}, {parent.mine(colours)}, {parent.mine(keys)}, {more}made);", groups


def split(rng, parent):
    return split_by(rng, parent, "MPI_Comm_split", [0, 0, 0, 1, 1, "MPI_UNDEFINED"])


def split_type(rng, parent):
    """All ranks are on one host."""
    choices = ["MPI_COMM_TYPE_SHARED"] * 4 + ["MPI_UNDEFINED"]
    return split_by(rng, parent, "MPI_Comm_split_type", choices, "MPI_INFO_NULL, ")


def some_of(rng, ranks, at_least):
    return rng.sample(ranks, rng.randint(at_least, len(ranks)))


def create(rng, parent):
    """Those who are left out pass the same group, an empty one, or one of their own."""
    chosen = some_of(rng, parent.group.ranks, 2)
    others = [rank for rank in parent.group.ranks if rank not in chosen]
    theirs = rng.choice([chosen, [], others])
    passed = {rank: chosen if rank in chosen else theirs for rank in parent.group.ranks}
    groups = [Group(chosen), *parts(parent, others if theirs is others else [])]
    return f"MPI_Comm_create({parent.name}, {parent.my_group(passed)}, made);", groups


def create_between(rng, parent):
    """All ranks of a side pass one group. If either is empty, nobody gets a communicator."""
    sides = [parent.group.ranks, parent.group.remote]
    # Open MPI 4.1 tells the other side the old order, whatever the group's is, and later calls hang.
    chosen = [[] if rng.random() < 0.15 else sorted(some_of(rng, side, 1), key=side.index) for side in sides]
    passed = {rank: ranks for side, ranks in zip(sides, chosen, strict=True) for rank in side}
    return f"MPI_Comm_create({parent.name}, {parent.my_group(passed)}, made);", parts(parent, chosen[0] + chosen[1])


def create_group(rng, parent):
    chosen = some_of(rng, parent.group.ranks, 2)
    callers = dict.fromkeys(rng.choice([chosen, parent.group.ranks]), 1)
    group = parent.my_group(dict.fromkeys(chosen, chosen))
    return f"if ({parent.mine(callers)}) MPI_Comm_create_group({parent.name}, {group}, 5, made);", [Group(chosen)]


def grid_of(ranks, dims, periods):
    def neighbor(index, axis, offset):
        step = math.prod(dims[axis + 1 :])
        here = index // step % dims[axis]
        exists = periods[axis] or 0 <= here + offset < dims[axis]
        return ranks[index + ((here + offset) % dims[axis] - here) * step] if exists else None

    around = {
        rank: [neighbor(index, axis, offset) for axis in range(len(dims)) for offset in (-1, 1)]
        for index, rank in enumerate(ranks)
    }
    return Group(ranks, sources=around, destinations=around, dims=dims, periods=periods)


def cart_create(rng, parent):
    """A line or a plane, which may leave the last ranks out."""
    room = len(parent.group.ranks)
    rows = rng.randint(1, room)
    dims = rng.choice([[room], [rows, room // rows]])
    # Both MPIs swap the halos of a ring of two.
    periods = [int(length > 2 and rng.random() < 0.5) for length in dims]
    shape = f"{len(dims)}, (int[]){{{numbers(dims)}}}, (int[]){{{numbers(periods)}}}"
    grid = grid_of(parent.group.ranks[: math.prod(dims)], dims, periods)
    return f"MPI_Cart_create({parent.name}, {shape}, 0, made);", [grid]


def cart_sub(rng, parent):
    grid = parent.group
    kept = sorted(some_of(rng, range(len(grid.dims)), 1))
    slices = {}
    for rank, place in zip(grid.ranks, itertools.product(*map(range, grid.dims)), strict=True):
        slices.setdefault(tuple(at for axis, at in enumerate(place) if axis not in kept), []).append(rank)
    dims, periods = ([values[axis] for axis in kept] for values in (grid.dims, grid.periods))
    remain = numbers(int(axis in kept) for axis in range(len(grid.dims)))
    code = f"MPI_Cart_sub({parent.name}, (int[]){{{remain}}}, made);"
    return code, [grid_of(ranks, dims, periods) for ranks in slices.values()]


def ring_of(ranks):
    return list(zip(ranks, ranks[1:] + ranks[:1], strict=True))


def graph_of(ranks, edges):
    sources = {rank: [a for a, b in edges if b == rank] for rank in ranks}
    destinations = {rank: [b for a, b in edges if a == rank] for rank in ranks}
    return Group(ranks, sources=sources, destinations=destinations)


def random_edges(rng, ranks):
    edges = [edge for edge in itertools.permutations(ranks, 2) if edge in ring_of(ranks) or rng.random() < 0.3]
    return rng.sample(edges, len(edges))


def graph_create(rng, parent):
    """Its edges go both ways, and it may leave the last ranks out."""
    ranks = parent.group.ranks[: rng.randint(2, len(parent.group.ranks))]
    pairs = dict.fromkeys(tuple(sorted(edge)) for edge in random_edges(rng, ranks))
    graph = graph_of(ranks, [edge for a, b in pairs for edge in ((a, b), (b, a))])
    ends = numbers(itertools.accumulate(map(len, graph.destinations.values())))
    edges = numbers(ranks.index(other) for others in graph.destinations.values() for other in others)
    return f"MPI_Graph_create({parent.name}, {len(ranks)}, (int[]){{{ends}}}, (int[]){{{edges}}}, 0, made);", [graph]


def dist_graph_create(rng, parent):
    """A ring, since the order of several neighbours would be the library's choice. Any rank may name an edge."""
    ranks = parent.group.ranks
    edges = ring_of(rng.sample(ranks, len(ranks)))
    named = {rank: [] for rank in ranks}
    for edge in edges:
        named[rng.choice(ranks)].append(edge)
    sources = parent.my_list({rank: [a for a, _ in own] for rank, own in named.items()})
    targets = my_row([[ranks.index(b) for _, b in named.get(rank, [])] for rank in range(parent.size)])
    lists = f"{sources}, (int[]){{{numbers([1] * len(ranks))}}}, {targets}, MPI_UNWEIGHTED"
    return f"MPI_Dist_graph_create({parent.name}, {lists}, MPI_INFO_NULL, 0, made);", [graph_of(ranks, edges)]


def dist_graph_create_adjacent(rng, parent):
    graph = graph_of(parent.group.ranks, random_edges(rng, parent.group.ranks))
    lists = ", ".join(f"{parent.my_list(side)}, MPI_UNWEIGHTED" for side in (graph.sources, graph.destinations))
    return f"MPI_Dist_graph_create_adjacent({parent.name}, {lists}, MPI_INFO_NULL, 0, made);", [graph]


def intercomm_create(rng, parent):
    order = rng.sample(parent.group.ranks, len(parent.group.ranks))
    cut = rng.randint(1, len(order) - 1)
    both = Group(order[:cut], order[cut:])
    leaders = [rng.choice(both.ranks), rng.choice(both.remote)]
    side = {rank: int(rank in both.remote) for rank in order}
    keys = parent.mine({rank: order.index(rank) for rank in order})
    local = parent.mine({rank: both.own(rank).index(leaders[side[rank]]) for rank in order})
    remote = parent.mine({rank: parent.group.ranks.index(leaders[1 - side[rank]]) for rank in order})
    code = (
        f"MPI_Comm half; MPI_Comm_split({parent.name}, {parent.mine(side)}, {keys}, &half); "
        f"MPI_Intercomm_create(half, {local}, {parent.name}, {remote}, 7, made); MPI_Comm_free(&half);"
    )
    return code, [both]


def intercomm_merge(rng, parent):
    low, high = rng.sample([parent.group.ranks, parent.group.remote], 2)
    return f"MPI_Intercomm_merge({parent.name}, {parent.mine(dict.fromkeys(high, 1))}, made);", [Group(low + high)]


ON_ONE_GROUP = [dup, dup_with_info, idup, split, split_type, create, create_group, cart_create, graph_create]
ON_ONE_GROUP += [dist_graph_create, dist_graph_create_adjacent, intercomm_create]
ON_TWO_GROUPS = [dup, dup_with_info, idup, split, create_between, intercomm_merge]
# Each constructor of a chain is called on what the one before it made.
CHAINS = [
    *[[make] for make in ON_ONE_GROUP],
    *[[intercomm_create, make] for make in ON_TWO_GROUPS],
    [cart_create, cart_sub],
]


def random_comms(rng, size, seed):
    """Any len(CHAINS) seeds in a row use every constructor. A communicator that nobody got has no groups."""
    comms = [Comm("base", "MPI_Comm_dup(MPI_COMM_WORLD, &base);", [Group(list(range(size)))])]
    for chain in [CHAINS[seed % len(CHAINS)], *rng.sample(CHAINS, rng.randint(0, 2))]:
        fit = [comm for comm in comms if len(comm.groups) == 1 and not comm.groups[0].remote]
        comm = rng.choice([comm for comm in fit if len(comm.groups[0].ranks) > 1])
        for make in chain:
            code, groups = make(rng, Parent(comm.name, comm.groups[0], size))
            name = f"c{len(comms)}"
            comm = Comm(name, f"if ({comm.name} != MPI_COMM_NULL) {{ MPI_Comm* made = &{name}; {code} }}", groups)
            comms.append(comm)
    return comms
