"""How a PyTorch process was started: its launcher's variables, its number of threads, and the states that its
generators had before the program could seed them. The job notes that with each default group, and a rerun restores it.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.imports import when_imported

# Traces hold the values in this order, so a new one goes last.
_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "GROUP_RANK",
    "GROUP_WORLD_SIZE",
    "ROLE_RANK",
    "ROLE_WORLD_SIZE",
    "NODE_RANK",
    "MASTER_PORT",
    "TORCHELASTIC_RESTART_COUNT",
    "TORCHELASTIC_MAX_RESTARTS",
    "TORCHELASTIC_RUN_ID",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "SLURM_PROCID",
    "SLURM_NTASKS",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "PMI_RANK",
    "PMI_SIZE",
)
NONE = -1
_NO_NUMBER = -2


class Launch(NamedTuple):
    rank: int
    port: int  # of the store, or NONE
    spawn_index: int  # what torch.multiprocessing passed to the worker, or NONE
    threads: int
    variables: Sequence[int]  # empty if MPI gave the process its rank, since a rerun's MPI would read them
    states: Sequence[Sequence[int]]  # by generator; empty for one that was not loaded

    def numbers(self) -> list[int]:
        lists = (self.variables, *self.states)
        return [*self[:4], *(number for each in lists for number in (len(each), *each))]

    @staticmethod
    def of(numbers: list[int]) -> Launch:
        lists, rest = [], numbers[4:]
        while rest:
            lists.append(rest[1 : 1 + rest[0]])
            rest = rest[1 + rest[0] :]
        return Launch(numbers[0], numbers[1], numbers[2], numbers[3], lists[0], lists[1:])


class _Generator(NamedTuple):
    read: Callable[[Any], Sequence[int]]
    write: Callable[[Any, Sequence[int]], object]


def _numpy_state(random: Any) -> list[int]:
    _, words, position, *_ = random.get_state()
    return [*words.tolist(), position]


# By module, in the order of Launch.states.
_GENERATORS = {
    "torch": _Generator(
        lambda torch: divmod(torch.default_generator.initial_seed(), 2**32),
        lambda torch, halves: torch.default_generator.manual_seed(halves[0] * 2**32 + halves[1]),
    ),
    "random": _Generator(
        lambda random: random.getstate()[1],
        lambda random, words: random.setstate((random.Random.VERSION, tuple(words), None)),
    ),
    "numpy.random": _Generator(
        _numpy_state, lambda random, words: random.set_state(("MT19937", words[:-1], words[-1]))
    ),
}

_first_states: dict[str, Sequence[int]] = {}
# In a rerun, what the job's rank noted with its first default group.
recorded: Launch | None = None


def _when_seeded_by_chance(handle: Callable[[str], None]) -> None:
    def start(name: str, module: Any) -> None:
        handle(name)
        # Only this one seeds itself again in a forked child. A rank's own children are no ranks.
        if name == "random":
            os.register_at_fork(after_in_child=lambda: handle(name) if _capture.world_rank() < 0 else None)

    for name in _GENERATORS:
        when_imported(name, functools.partial(start, name))


def _keep_state(name: str) -> None:
    try:
        _first_states[name] = _GENERATORS[name].read(sys.modules[name])
    except Exception as error:
        from lockstep.hooks.trouble import report_once

        report_once("detail", f"The seed of {name} is not recorded", error)


def watch() -> None:
    _when_seeded_by_chance(_keep_state)


def _value_of(variable: str) -> int:
    text = os.environ.get(variable)
    if text is None:
        return NONE
    return int(text) if text.isdecimal() and int(text) < 2**63 else _NO_NUMBER


def _spawn_index() -> int:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "_wrap" and frame.f_globals.get("__name__") == "torch.multiprocessing.spawn":
            return int(frame.f_locals["i"])
        frame = frame.f_back
    return NONE


def note(rank: int, port: int | None, has_mpis_rank: bool) -> None:
    # NumPy loads it on first use, which may come later.
    if "numpy" in sys.modules:
        import_module("numpy.random")
    launch = Launch(
        rank,
        NONE if port is None else port,
        _spawn_index(),
        sys.modules["torch"].get_num_threads(),
        [] if has_mpis_rank else list(map(_value_of, _VARIABLES)),
        [_first_states.get(name, ()) for name in _GENERATORS],
    )
    _capture.note_launch(launch.numbers())


def next_recorded() -> Launch | None:
    numbers = _capture.recorded_launch()
    return None if numbers is None else Launch.of(numbers)


def _restore_state(name: str) -> None:
    if recorded is None or name not in sys.modules:
        return
    if state := dict(zip(_GENERATORS, recorded.states)).get(name):
        _GENERATORS[name].write(sys.modules[name], state)
    if name == "torch" and sys.modules[name].get_num_threads() != recorded.threads:
        sys.modules[name].set_num_threads(recorded.threads)


def restore_for_worker(start_method: str) -> None:
    """For code that the job ran in a new process."""
    for name in ("random",) if start_method == "fork" else _GENERATORS:
        _restore_state(name)


def restore() -> None:
    global recorded
    recorded = next_recorded()
    if recorded is None:
        return
    for variable, value in zip(_VARIABLES, recorded.variables):
        if value == NONE:
            os.environ.pop(variable, None)
        elif value != _NO_NUMBER:
            os.environ[variable] = str(value)
        elif variable == "TORCHELASTIC_RUN_ID":
            os.environ.setdefault(variable, "none")  # programs know torchrun by it
    _when_seeded_by_chance(_restore_state)
