"""The recorder in liblockstep.so. Arguments are positional only; tracer/capture/front/recorder.hpp has the rules."""

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NewType, NoReturn, TypedDict

from lockstep.hooks.descriptions import Array, Awaited, Description, Device, Failure
from lockstep.hooks.torch_distributed.operations import Operator, Signature
from lockstep.hooks.torch_distributed.payload import Extent
from lockstep.hooks.torch_model.training import Training

# Opaque handles.
ScriptSite = NewType("ScriptSite", object)
ArrayHandle = NewType("ArrayHandle", object)
Fingerprint = NewType("Fingerprint", object)
CommEnd = NewType("CommEnd", object)
Prepared = NewType("Prepared", object)
Call = NewType("Call", object)
Subject = NewType("Subject", object)
TorchOperator = NewType("TorchOperator", object)
TorchGroup = NewType("TorchGroup", object)
TorchCall = NewType("TorchCall", object)
MessageLine = NewType("MessageLine", object)
Message = NewType("Message", object)
ElementType = NewType("ElementType", object)

def attach_loaded() -> bool:
    """Finds liblockstep.so if the process has it. All else but `load` needs it."""

def load(path: str) -> None: ...

class _Settings(TypedDict):
    keeps_all: bool  # the options are those that `lockstep debug` needs
    fed: bool  # `lockstep debug` runs this process
    payload: bool
    stacks: bool
    guard: bool
    hang_after_s: float

def settings() -> _Settings: ...
def join(rank: int, world_size: int, library: str) -> None: ...
def recording() -> bool: ...
def world_rank() -> int: ...
def fold_if_unsupervised() -> None: ...
def label(text: str) -> None: ...
def step() -> None: ...
def implied_step() -> None: ...
def observe(kind: str, names: Sequence[str], numbers: Sequence[int], script_site: ScriptSite | None) -> None: ...
def warn(text: str) -> None: ...
def gap(kind: str, text: str) -> None: ...
def make_script_site(frames: Sequence[tuple[str, int, str]]) -> ScriptSite: ...
def script_site_here() -> ScriptSite | None:
    """This thread's stack. None in an unknown version of Python, and on a thread that a library has started."""

def make_array(array: Array) -> ArrayHandle: ...
def make_fingerprint(description: Description) -> Fingerprint: ...
def make_subject(module: str, purpose: str, parameters: Sequence[str], naming: int) -> Subject: ...
def set_subject(subject: Subject | None) -> Subject | None:
    """For the torch collectives that this thread makes from now on. Returns the one before."""

def set_subject_of_buffer(address: int, elements: int, subject: Subject | None) -> None:
    """For the calls of any thread that have this input and no other subject."""

def device_of(address: int) -> Device: ...
def open_group(
    identity: str,
    name: str,
    member: int,
    size: int,
    world_ranks: Sequence[int],
    parent: CommEnd | None,
    script_site: ScriptSite | None,
    description: str,
    api: str,
) -> CommEnd: ...
def mpi_comm_end(handle: int) -> CommEnd | None: ...
def mpi_comm_end_id(handle: int) -> int:
    """Tells comm ends apart for as long as they, or calls prepared on them, are kept. 0 for none."""

def prepare(comm_end: CommEnd | None, description: Description, script_site: ScriptSite | None) -> Prepared | None: ...
def enter(prepared: Prepared | None) -> Call: ...
def leave(call: Call, after_wait: bool) -> None: ...
def queued(call: Call, time_ns: int) -> None:
    """With `finished`, takes the place of `leave`. Times are those of time.monotonic_ns."""

def finished(call: Call, time_ns: int) -> None: ...
def fail(call: Call, failure: Failure) -> None: ...
def refuse(prepared: Prepared | None, failure: Failure) -> None: ...
def begin_object_call(prepared: Prepared) -> None:
    """Until its end, this thread's calls are parts of this one, and the pickles that it notes are this one's."""

def end_object_call(call: Fingerprint, failure: Failure | None) -> None:
    """If it failed and `call` has a refusal, the call is recorded as refused."""

def note_pickle_written(size: int) -> None: ...
def note_pickle_read(size: int) -> None: ...
def record_input(call: Call, extent: Extent, training: Training) -> None: ...
def record_output(call: Call, extent: Extent | None) -> None: ...
def begin_wait(function: str, script_site: ScriptSite | None, awaited: Awaited | None) -> None:
    """None stands for things that cannot be listed."""

def end_wait() -> None: ...
def call_mpi(
    script_site: ScriptSite | None,
    send: ArrayHandle | None,
    recv: ArrayHandle | None,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Calls the function, and gives the MPI calls that it makes this script site and these arrays."""

def set_last_script_site(script_site: ScriptSite) -> None:
    """Gives this script site to the MPI calls of C exit handlers that are already registered with the interpreter."""

def reached_mpi() -> bool:
    """Whether this thread's last `call_mpi` that raised had got as far as an MPI hook."""

def call_unseen(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls the function, and has the MPI and NCCL hooks pass its calls through."""

def call_on_group(
    script_site: ScriptSite | None, comm_end: CommEnd | None, function: Callable[..., Any], args: tuple[Any, ...]
) -> Any:
    """Calls the function, and its composite gets this script site, and this comm end unless it names another."""

def begin_library_start() -> None:
    """A thread that starts before the end, and calls MPI by then, is a library's. None of its calls is recorded."""

def end_library_start() -> None: ...
def announce(
    library: str,
    op: str,
    count: int,
    dtype: str,
    script_site: ScriptSite | None,
    send: ArrayHandle | None,
    recv: ArrayHandle | None,
) -> None:
    """Gives this script site and these arrays to all such MPI calls from a library whose path starts so."""

def preceded_by(hook: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls both in turn. It has no frame, so a warning from `function` names the same line."""

def type_modified(cls: type) -> None: ...
def first_error(descriptions: Sequence[Any], world_ranks: Sequence[int]) -> str | None:
    """What is wrong with the calls of all members of a group, if anything."""

def report_guard_stop(reason: str) -> None: ...
def watch_uncaught(listener: Callable[[BaseException], None], /) -> None: ...
def watch_extensions(listener: Callable[[], None], /) -> None: ...
def call_watched(listener: Callable[[BaseException], None], function: Callable[[], object], /) -> object: ...
def note_exception(
    type_name: str, text: str, frames: Sequence[tuple[str, int, str]], unwinding: bool, was_unwinding: bool, /
) -> None: ...
def forget_exception() -> None: ...

# For lockstep.hooks.torch_distributed; the code is in extension/torch.
def make_operator(operator: Operator) -> TorchOperator: ...
def make_element_type(dtype: str, size: int) -> ElementType: ...
def make_torch_group(comm_end: CommEnd, member: int, size: int, on_gloo: Sequence[bool]) -> TorchGroup: ...
def torch_failure(error: BaseException) -> Failure: ...
def enter_operator(
    operator: TorchOperator, group: TorchGroup, operands: tuple[Any, ...] | None, caller: FrameType | None
) -> tuple[TorchCall, Call, bool, Fingerprint, int] | None:
    """Also gives whether PyTorch will wait for the call at once, and its arguments with their hash.

    None for a call that reaches no other rank.
    """

def description_in(call: Fingerprint) -> tuple[Any, ...]: ...
def call_at_end(call: TorchCall, function: Callable[[bool], None], has_output: bool) -> None:
    """The function is told whether the output may be read."""

def leave_operator(call: TorchCall, error: BaseException | None) -> None: ...
def watch_work(call: TorchCall, work: Any) -> None:
    """Takes the place of `leave_operator` for a call that ends when the Work completes."""

def hook_work_wait(
    work_class: type,
    plain_wait: Callable[..., Any],
    plain_is_completed: Callable[[Any], bool],
    other_wait: Callable[..., Any],
    poll: Callable[[], None],
) -> Any:
    """The method that takes the place of Work.wait. `other_wait` gets the works that are not watched."""

def unfinished_works(only_due: bool) -> list[Any]: ...
def is_unfinished(work: Any) -> bool: ...
def end_work(work: Any, error: BaseException | None, output_readable: bool) -> None: ...
def forgo_output(work: Any) -> None: ...
def wait_for_result(address: int, wait: Callable[[], Any]) -> Any: ...
def stop_polling() -> None: ...
def set_works_aside() -> None: ...
def make_message_line(
    comm_end: CommEnd | None, function: str, arguments: Description, flaw: str, script_site: ScriptSite | None
) -> MessageLine:
    """For the calling thread's messages from one line, or without a comm end for its waits there."""

def post_message(
    line: MessageLine,
    peer: int | None,
    tag: int,
    world_ranks: list[int],
    address: int,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Any, Message]:
    """Records a message, and calls the function as `call_unseen` does. Data at an address other than 0 is read."""

def wait_for_message(
    message: Message,
    line: MessageLine | None,
    address: int,
    wait: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """`args` begins with the Work. Without a line, the wait is part of the call that posted the message."""

def complete_message(message: Message, work: Any, address: int) -> None: ...
def use_native_kernels(
    keys_below: Sequence[tuple[int, int, bool]],
    dtypes: Sequence[tuple[str, int]],
    group_of: Callable[[Any], TorchGroup | None],
    unbox_work: Callable[[Any], Any],
) -> None:
    """Raises if PyTorch lacks a function that they need."""

def add_collective_kernel(library: Any, name: str, operator: TorchOperator, signature: Signature) -> None: ...
def add_wait_tensor_kernel(library: Any, name: str) -> None: ...
def add_gap_kernel(library: Any, name: str, gap: str) -> None: ...
def forget_group_addresses() -> None: ...

# For lockstep.hooks.rerun; tracer/capture/rerun has the rules.
def logs_answers() -> bool:
    """Whether this rank's record is to serve `lockstep debug`. False before `join`."""

def note_launch(numbers: Sequence[int]) -> None: ...
def note_outcome(numbers: Sequence[int]) -> None: ...
def note_miss() -> None: ...
def recorded_launch() -> list[int] | None: ...
def recorded_outcome(function: str) -> list[int]: ...
def recorded_poll(question: int, function: str) -> bool: ...
def recorded_ending() -> tuple[bool, str | None, bool]:
    """Of this thread's latest call or message: whether it returned, its error, and whether that was a refusal."""

def differ(how: str) -> NoReturn: ...
def cannot_feed(what: str) -> NoReturn: ...
def stop_with(debugger: Callable[[], None]) -> None: ...
