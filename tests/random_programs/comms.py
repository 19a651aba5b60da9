"""Random communicators: the C that makes them, and who is in them."""

from dataclasses import dataclass, field


@dataclass
class Group:
    """One communicator, by world ranks. `remote` is the other group of an intercommunicator."""

    ranks: list
    remote: list = field(default_factory=list)
    # By world rank; None is MPI_PROC_NULL.
    sources: dict = field(default_factory=dict)
    destinations: dict = field(default_factory=dict)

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


def duplicate(rng, name, size):
    code = rng.choice(
        [
            f"MPI_Comm_dup(base, &{name});",
            f"MPI_Comm_idup(base, &{name}, requests); MPI_Wait(requests, MPI_STATUS_IGNORE);",
        ]
    )
    return Comm(name, code, [Group(list(range(size)))])


def split(rng, name, size):
    colours = [0] + [rng.choice([0, 0, 0, 1, 1, "MPI_UNDEFINED"]) for _ in range(size - 1)]
    keys = rng.sample(range(size), size)
    members = [
        sorted((rank for rank in range(size) if colours[rank] == colour), key=keys.__getitem__) for colour in (0, 1)
    ]
    code = f"MPI_Comm_split(base, {mine(colours)}, {mine(keys)}, &{name});"
    return Comm(name, code, [Group(ranks) for ranks in members if ranks])


def subset(rng, name, size):
    ranks = rng.sample(range(size), rng.randint(2, size))
    group = f"group_of(base, {len(ranks)}, (int[]){{{numbers(ranks)}}})"
    inside = mine(int(rank in ranks) for rank in range(size))
    code = rng.choice(
        [
            f"MPI_Comm_create(base, {group}, &{name});",
            f"if ({inside}) MPI_Comm_create_group(base, {group}, 5, &{name});",
        ]
    )
    return Comm(name, code, [Group(ranks)])


def line(rng, name, size):
    # Both MPIs swap the halos of a ring of two.
    periodic = size > 2 and rng.random() < 0.5
    ends = {
        rank: [peer % size if periodic or 0 <= peer < size else None for peer in (rank - 1, rank + 1)]
        for rank in range(size)
    }
    code = f"MPI_Cart_create(base, 1, (int[]){{{size}}}, (int[]){{{int(periodic)}}}, 0, &{name});"
    return Comm(name, code, [Group(list(range(size)), sources=ends, destinations=ends)])


def graph(rng, name, size):
    ranks = range(size)
    edges = [(a, b) for a in ranks for b in ranks if b == (a + 1) % size or (a != b and rng.random() < 0.3)]
    rng.shuffle(edges)
    sources = {rank: [a for a, b in edges if b == rank] for rank in ranks}
    destinations = {rank: [b for a, b in edges if a == rank] for rank in ranks}
    lists = [
        f"{mine(map(len, side.values()))}, {my_row(side.values())}, MPI_UNWEIGHTED" for side in (sources, destinations)
    ]
    code = f"MPI_Dist_graph_create_adjacent(base, {lists[0]}, {lists[1]}, MPI_INFO_NULL, 0, &{name});"
    return Comm(name, code, [Group(list(ranks), sources=sources, destinations=destinations)])


def two_groups(rng, name, size):
    cut = rng.randint(1, size - 1)
    code = (
        f"{{ MPI_Comm half; MPI_Comm_split(base, me < {cut}, me, &half); "
        f"MPI_Intercomm_create(half, 0, base, me < {cut} ? {cut} : 0, 7, &{name}); MPI_Comm_free(&half); }}"
    )
    return Comm(name, code, [Group(list(range(cut)), list(range(cut, size)))])


def random_comms(rng, size):
    makers = rng.sample([duplicate, split, subset, line, graph, two_groups], rng.randint(1, 3))
    base = Comm("base", "MPI_Comm_dup(MPI_COMM_WORLD, &base);", [Group(list(range(size)))])
    return [base] + [make(rng, f"c{index}", size) for index, make in enumerate(makers)]
