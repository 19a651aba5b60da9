"""The recorder in liblockstep.so. Arguments are positional only; tracer/capture/front/recorder.hpp has the rules."""

from collections.abc import Callable, Sequence
from typing import Any, NewType

from lockstep.hooks.descriptions import Array, Awaited, Description, Failure, Place, Side

# Opaque handles.
Origin = NewType("Origin", object)
ArrayHandle = NewType("ArrayHandle", object)
Fingerprint = NewType("Fingerprint", object)
Channel = NewType("Channel", object)
Prepared = NewType("Prepared", object)
Call = NewType("Call", object)

def attach_loaded() -> bool:
    """Finds liblockstep.so if the process has it. All else but `load` needs it."""

def load(path: str) -> None: ...
def settings() -> tuple[bool, bool, bool, float]:
    """--payload, --stacks, --guard and --hang-after."""

def join(rank: int, world_size: int, library: str) -> None: ...
def recording() -> bool: ...
def world_rank() -> int: ...
def fold_if_unsupervised() -> None: ...
def label(text: str) -> None: ...
def step() -> None: ...
def warn(text: str) -> None: ...
def gap(kind: str, text: str) -> None: ...
def make_origin(frames: Sequence[tuple[str, int, str]]) -> Origin: ...
def make_array(array: Array) -> ArrayHandle: ...
def make_fingerprint(description: Description) -> Fingerprint: ...
def place_of(address: int) -> Place: ...
def open_group(
    identity: str,
    name: str,
    member: int,
    size: int,
    world_ranks: Sequence[int],
    parent: Channel | None,
    origin: Origin | None,
) -> Channel: ...
def mpi_channel(handle: int) -> Channel | None: ...
def mpi_channel_id(handle: int) -> int:
    """Tells channels apart for as long as they, or calls prepared on them, are kept. 0 for none."""

def prepare(channel: Channel | None, description: Description, origin: Origin | None) -> Prepared | None: ...
def enter(prepared: Prepared | None) -> Call: ...
def leave(call: Call, after_wait: bool) -> None: ...
def fail(call: Call, failure: Failure) -> None: ...
def refuse(prepared: Prepared | None, failure: Failure) -> None: ...
def begin_object_call(prepared: Prepared) -> None:
    """Until its end, this thread's calls are parts of this one, and the pickles that it notes are this one's."""

def end_object_call(call: Fingerprint, failure: Failure | None) -> None:
    """If it failed and `call` has a refusal, the call is recorded as refused."""

def note_pickle_written(size: int) -> None: ...
def note_pickle_read(size: int) -> None: ...
def record_input(call: Call, address: int, side: Side, peers: int) -> None: ...
def record_output(call: Call, address: int, side: Side | None, peers: int) -> None: ...
def begin_wait(function: str, origin: Origin | None, awaited: Awaited | None) -> None:
    """None stands for things that cannot be listed."""

def end_wait() -> None: ...
def call_mpi(
    origin: Origin | None,
    send: ArrayHandle | None,
    recv: ArrayHandle | None,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Calls the function, and gives the MPI calls that it makes this origin and these arrays."""

def set_last_origin(origin: Origin) -> None:
    """Gives this origin to the MPI calls of C exit handlers that are already registered with the interpreter."""

def reached_mpi() -> bool:
    """Whether this thread's last `call_mpi` that raised had got as far as an MPI hook."""

def call_unseen(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls the function, and has the MPI and NCCL hooks pass its calls through."""

def call_on_group(
    origin: Origin | None, channel: Channel | None, function: Callable[..., Any], args: tuple[Any, ...]
) -> Any:
    """Calls the function, and gives a composite that it begins this origin, and this channel if it names no other."""

def preceded_by(hook: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls both in turn. It has no frame, so a warning from `function` names the same line."""

def type_modified(cls: type) -> None: ...
def first_error(descriptions: Sequence[Any], world_ranks: Sequence[int]) -> str | None:
    """What is wrong with the calls of all members of a group, if anything."""

def report_guard_stop(reason: str) -> None: ...
