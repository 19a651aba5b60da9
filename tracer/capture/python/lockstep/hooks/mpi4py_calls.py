"""Gives the MPI calls that mpi4py makes their arrays and the user's line. The MPI hooks do the recording."""

from __future__ import annotations

import functools
import gc
import math
import operator
import pickle
import re
import sys
from collections.abc import Callable
from types import ClassMethodDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any

from lockstep import _capture
from lockstep._capture import call_mpi
from lockstep.hooks.arrays import read_message
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import ROOT_IS_GROUPMATE, ROOT_IS_HERE, Description, Side, failure_of
from lockstep.hooks.script_sites import script_site_of
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import ArrayHandle, Fingerprint, Prepared, ScriptSite

Method = Callable[..., Any]

# The parameters after `self`. An object call has the same ones, less the receive buffer.
_BUFFERS = ("sendbuf", "recvbuf")
_PARAMETERS: dict[str, tuple[str, ...]] = {
    "barrier": (),
    "bcast": ("buf", "root"),
    "reduce": (*_BUFFERS, "op", "root"),
    "reduce_scatter": (*_BUFFERS, "recvcounts", "op"),
    **dict.fromkeys(("gather", "gatherv", "scatter", "scatterv"), (*_BUFFERS, "root")),
    **dict.fromkeys(("allreduce", "reduce_scatter_block", "scan", "exscan"), (*_BUFFERS, "op")),
    **{
        prefix + name: _BUFFERS
        for prefix in ("", "neighbor_")
        for name in ("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw")
    },
}
# Where the whole input goes to each peer, its size is the count.
_SENDS_WHOLE_INPUT = re.compile(r"bcast|(all)?reduce|(ex)?scan|(neighbor_)?(all)?gatherv?")
# The methods for messages, and where each has the array to send and the one to receive into.
Parameter = tuple[int, str]
_MESSAGE_BUFFERS: tuple[tuple[str, Parameter | None, Parameter | None], ...] = (
    (r"(?i:i?[bsr]?send)(_init)?", (1, "buf"), None),
    (r"(Recv|Irecv)(_init)?", None, (1, "buf")),
    (r"Sendrecv|Isendrecv", (1, "sendbuf"), (4, "recvbuf")),
    (r"(Sendrecv|Isendrecv)_replace", (1, "buf"), (1, "buf")),
)
# Methods that only need the user's line: constructors, the other collectives, and whatever may block.
_NEEDS_SCRIPT_SITE = re.compile(
    r"(?i)i?dup.*|clone|create(?!_keyval|_errhandler).*|split.*|sub|merge|spawn.*|accept|connect|disconnect|free|abort"
    r"|i?[bsr]?send(recv.*)?|i?recv|probe|i?mprobe|wait.*|start(all)?|open|close|allocate.*|fence|sync|preallocate"
    r"|set_(info|size|view|atomicity)|seek_shared|.*_all(_begin|_end)?|.*_ordered.*"
)
_CLASSES = "Comm Intracomm Intercomm Topocomm Cartcomm Request Prequest Message File Win".split()  # noqa: SIM905
_REDUCE_OPS = "SUM PROD MIN MAX LAND LOR LXOR BAND BOR BXOR MINLOC MAXLOC".split()  # noqa: SIM905
_INT_MAX = 2**31 - 1
# mpi4py raises the first for a function that the library lacks. OSError includes a signal handler's TimeoutError.
_NOT_ABOUT_ARGUMENTS = (NotImplementedError, MemoryError, RecursionError, OSError, ImportError, SystemError, Warning)
# From mpi4py 3, for one length and for a sum that has wrapped round.
_OVERFLOW_WORDS = re.compile(r"does not fit in 'int'|Negative size passed to PyBytes")

MPI: Any = None
_reduce_op_names: dict[int, str] = {}  # by handle
_object_calls: dict[tuple[Any, ...], tuple[Prepared | None, Description, Fingerprint]] = {}


def _collective_named(name: str) -> tuple[str, str] | None:
    """The operation and form of a method, such as ("bcast", "nonblocking") for Ibcast."""
    name = name.lower()
    readings = (
        (name, "blocking"),
        (name.removeprefix("i"), "nonblocking"),
        (name.removesuffix("_init"), "persistent_init"),
    )
    return next((reading for reading in readings if reading[0] in _PARAMETERS), None)


def _reduce_op_name(op: Any) -> str:
    return _reduce_op_names.get(MPI._handleof(op), "user") if isinstance(op, MPI.Op) else "user"


def _root_of(comm: Any, root: Any) -> int | None:
    try:
        number = operator.index(root)
    except TypeError:
        return None
    if isinstance(comm, MPI.Intercomm) and number in (MPI.ROOT, MPI.PROC_NULL):
        return ROOT_IS_HERE if number == MPI.ROOT else ROOT_IS_GROUPMATE
    return number if abs(number) <= _INT_MAX else None


def _describe(op: str, form: str, comm: Any, given: dict[str, Any]) -> Description:
    return Description(
        op,
        "mpi",
        form,
        reduce_op=_reduce_op_name(given.get("op", MPI.SUM)) if "op" in _PARAMETERS[op] else "",
        root=_root_of(comm, given.get("root", 0)) if "root" in _PARAMETERS[op] else None,
    )


def _refused_side(op: str, message: Any) -> Side | None:
    known = read_message(message)
    if known is None:
        return None
    array = known[0]
    if not _SENDS_WHOLE_INPUT.fullmatch(op):
        return Side(array.dtype, array=array)
    count = message[1] if isinstance(message, (list, tuple)) and len(message) > 1 else None
    if not isinstance(count, int):
        count = math.prod(array.shape)
    return Side(array.dtype, count if count.bit_length() < 64 else None, array=array)


def _blames_arguments(error: Exception) -> bool:
    """False for an error that the same call need not raise at another time, or with another library."""
    if isinstance(error, MPI.Exception):
        return error.Get_error_class() not in (MPI.ERR_UNSUPPORTED_OPERATION, MPI.ERR_NO_MEM, MPI.ERR_INTERN)
    return not isinstance(error, _NOT_ABOUT_ARGUMENTS)


def _record_refusal(
    op: str, form: str, comm: Any, given: dict[str, Any], script_site: ScriptSite | None, error: Any
) -> None:
    """Records a call that mpi4py raised an error for before MPI saw it."""
    if not _capture.recording() or not isinstance(comm, MPI.Comm) or MPI.Is_finalized() or not _blames_arguments(error):
        return
    message = given.get("buf", given.get("sendbuf"))
    in_place = message is MPI.IN_PLACE
    send = _refused_side(op, given.get("recvbuf") if in_place else message)
    call = _describe(op, form, comm, given)._replace(send=send, in_place=in_place)
    if comm == MPI.COMM_NULL:
        _capture.refuse(_capture.prepare(None, call, script_site), failure_of(error, "comm"))
        return
    sides = (send, _refused_side(op, given.get("recvbuf")))
    too_large = any(
        max(side.per_peer or 0, math.prod(side.array.shape)) > _INT_MAX for side in sides if side and side.array
    )
    overflows = isinstance(error, OverflowError) or (
        too_large and (isinstance(error, MPI.Exception) or "count" in str(error))
    )
    call = call._replace(refusal="count_overflow" if overflows else "invalid_argument")
    comm_end = _capture.mpi_comm_end(MPI._handleof(comm))
    _capture.refuse(_capture.prepare(comm_end, call, script_site), failure_of(error, "argument"))


def _with_arrays(method: Method, op: str, form: str) -> Method:
    parameters = _PARAMETERS[op]
    send_name, recv_name = (*(name for name in parameters if name.endswith("buf")), "", "")[:2]
    get_frame = sys._getframe

    def hook(*args: Any, **kwargs: Any) -> Any:
        script_site = script_site_of(get_frame().f_back)
        send = read_message(args[1] if len(args) > 1 else kwargs.get(send_name)) if send_name else None
        recv = read_message(args[2] if len(args) > 2 else kwargs.get(recv_name)) if recv_name else None
        try:
            return call_mpi(script_site, send and send[1], recv and recv[1], method, args, kwargs)
        except Exception as error:
            if args and not _capture.reached_mpi():
                try:
                    _record_refusal(
                        op, form, args[0], {**dict(zip(parameters, args[1:])), **kwargs}, script_site, error
                    )
                except Exception as own_error:
                    report_once("detail", "A call that mpi4py refused is not recorded", own_error)
            raise

    return hook


def _with_message_arrays(method: Method, sent: Parameter | None, received: Parameter | None) -> Method:
    def array_at(parameter: Parameter, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ArrayHandle | None:
        position, name = parameter
        known = read_message(args[position] if len(args) > position else kwargs.get(name))
        return known[1] if known else None

    def hook(*args: Any, **kwargs: Any) -> Any:
        send = array_at(sent, args, kwargs) if sent else None
        recv = array_at(received, args, kwargs) if received else None
        return call_mpi(script_site_of(sys._getframe().f_back), send, recv, method, args, kwargs)

    return hook


def _prepare_object_call(
    op: str, comm: Any, given: dict[str, Any], script_site: ScriptSite | None
) -> tuple[Prepared | None, Description, Fingerprint]:
    call = _describe(op, "blocking", comm, given)._replace(object=True)
    prepared = _capture.prepare(_capture.mpi_comm_end(MPI._handleof(comm)), call, script_site)
    return prepared, call, _capture.make_fingerprint(call)


def _pickles_overflowed(error: BaseException) -> bool:
    """Whether mpi4py failed on a pickle's length, or on the sum of several, which it holds in a C int."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or "mpi4py" not in last.tb_frame.f_code.co_filename:
        return False  # the program's own pickling code raised it
    if isinstance(error, MPI.Exception):
        # mpi4py 4 supplies the large-count calls that an older MPI lacks, and fails them so.
        return bool(MPI.VERSION < 4 and error.Get_error_class() == MPI.ERR_ARG)
    return isinstance(error, (OverflowError, SystemError)) and bool(_OVERFLOW_WORDS.search(str(error)))


def _end_failed_object_call(call: Description, comm: Any, error: BaseException) -> None:
    if _pickles_overflowed(error):
        call = call._replace(refusal="count_overflow")
    elif isinstance(error, Exception) and not _capture.reached_mpi() and comm != MPI.COMM_NULL:
        call = call._replace(refusal="invalid_argument")
    _capture.end_object_call(_capture.make_fingerprint(call), failure_of(error))


def as_one_call(method: Method, op: str) -> Method:
    options = tuple(name for name in _PARAMETERS[op] if not name.endswith("buf"))
    get_frame, handle_of = sys._getframe, MPI._handleof

    def hook(*args: Any, **kwargs: Any) -> Any:
        script_site = script_site_of(get_frame().f_back)
        try:
            given = dict(zip(options, args[2:]), **kwargs) if len(args) > 2 else kwargs
            reduce_op = _reduce_op_name(given["op"]) if "op" in given else None
            key = (op, _capture.mpi_comm_end_id(handle_of(args[0])), script_site, given.get("root"), reduce_op)
            prepared, call, fingerprint = _object_calls.get(key) or remember(
                _object_calls, key, _prepare_object_call(op, args[0], given, script_site)
            )
        except Exception:
            prepared = None  # mpi4py is about to say what is wrong with the arguments
        if prepared is None:
            return call_mpi(script_site, None, None, method, args, kwargs)
        _capture.begin_object_call(prepared)
        try:
            result = call_mpi(script_site, None, None, method, args, kwargs)
        except BaseException as error:
            _end_failed_object_call(call, args[0], error)
            raise
        _capture.end_object_call(fingerprint, None)
        return result

    return hook


def _with_script_site(method: Method) -> Method:
    def hook(*args: Any, **kwargs: Any) -> Any:
        return call_mpi(script_site_of(sys._getframe().f_back), None, None, method, args, kwargs)

    return hook


def _hook_for(name: str, method: Method, of_communicator: bool) -> Method | None:
    for pattern, sent, received in _MESSAGE_BUFFERS:
        if name[0].isupper() and re.fullmatch(pattern, name):
            return _with_message_arrays(method, sent, received)
    collective = _collective_named(name) if of_communicator else None
    if collective is None:
        return _with_script_site(method) if _NEEDS_SCRIPT_SITE.fullmatch(name) else None
    if name[0].isupper() or name == "barrier":
        return _with_arrays(method, *collective)
    return as_one_call(method, collective[0])


def _replace_attribute(cls: type, name: str, value: Any) -> None:
    """mpi4py's classes refuse setattr, and a subclass would be lost at the first Split."""
    (namespace,) = gc.get_referents(cls.__dict__)
    namespace[name] = value
    _capture.type_modified(cls)


def _hook_class(cls: type) -> None:
    for name, attribute in list(vars(cls).items()):
        is_class_method = isinstance(attribute, (classmethod, ClassMethodDescriptorType))
        method = attribute.__func__ if isinstance(attribute, classmethod) else attribute
        hook = _hook_for(name, method, issubclass(cls, MPI.Comm)) if callable(method) else None
        if hook is not None:
            functools.update_wrapper(hook, method)
            _replace_attribute(cls, name, classmethod(hook) if is_class_method else hook)


def _measure_pickles() -> None:
    """Wraps the functions that mpi4py pickles with, and any that the program puts in their place."""
    configure = MPI.Pickle.__init__

    def measure(dumps: Method, loads: Method) -> None:
        def measured_dumps(*args: Any, **kwargs: Any) -> Any:
            data = dumps(*args, **kwargs)
            _capture.note_pickle_written(len(data))
            return data

        def measured_loads(data: Any, **kwargs: Any) -> Any:
            _capture.note_pickle_read(len(data))
            return loads(data, **kwargs)

        threshold = (MPI.pickle.THRESHOLD,) if hasattr(MPI.pickle, "THRESHOLD") else ()
        configure(MPI.pickle, measured_dumps, measured_loads, MPI.pickle.PROTOCOL, *threshold)

    @functools.wraps(configure)
    def reconfigure(self: Any, dumps: Any = None, loads: Any = None, *args: Any, **kwargs: Any) -> None:
        configure(self, dumps, loads, *args, **kwargs)
        if self is MPI.pickle:
            measure(dumps or pickle.dumps, loads or pickle.loads)

    _replace_attribute(MPI.Pickle, "__init__", reconfigure)
    # If the program has already put its own functions in, they cannot be read back, and sizes stay unknown.
    if {pickle.dumps, pickle.loads} <= {item for item in gc.get_referents(MPI.pickle) if callable(item)}:
        measure(pickle.dumps, pickle.loads)


def install(module: ModuleType) -> None:
    global MPI
    MPI = module
    _reduce_op_names.update((MPI._handleof(getattr(MPI, name)), name.lower()) for name in _REDUCE_OPS)
    for name in _CLASSES:
        _hook_class(getattr(MPI, name))
    MPI.Finalize = functools.update_wrapper(_with_script_site(MPI.Finalize), MPI.Finalize)
    _capture.set_last_script_site(_capture.make_script_site([("<interpreter exit>", 0, "")]))
    _measure_pickles()
