"""Records sends and receives, with extension/torch/messages.cpp.

All of PyTorch's functions for them end in three methods of ProcessGroup. gloo tells of a message's end only in
Work.wait, so there is nothing to poll.
"""

from __future__ import annotations

import functools
import operator
import sys
import weakref
from collections.abc import Callable
from threading import get_ident
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Description, strides_unless_c_order
from lockstep.hooks.script_sites import current_script_site, script_site_of
from lockstep.hooks.torch_distributed import groups
from lockstep.hooks.torch_distributed.operations import address_of, side_of
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Message, MessageLine, ScriptSite

Function = Callable[..., Any]


class _Method(NamedTuple):
    function: str  # the blocking one that calls it
    parameters: tuple[str, ...]


_METHODS = {
    "send": _Method("send", ("tensors", "dstRank", "tag")),
    "recv": _Method("recv", ("tensors", "srcRank", "tag")),
    "recv_anysource": _Method("recv", ("tensors", "tag")),
}


class _Line(NamedTuple):
    handle: MessageLine
    blocks: bool
    is_queued: bool
    has_payload: bool


_with_payload = _capture.settings()["payload"]
_wait_lines: dict[tuple[Any, ...], MessageLine] = {}
# By Work: the message, whether PyTorch waits for it at once, and for --payload its tensor and that one's address.
# A message whose Work is dropped ends with its handle.
_posted: weakref.WeakKeyDictionary[Any, tuple[Message, bool, Any, int]] = weakref.WeakKeyDictionary()


def _is_called_by(function: str, frame: FrameType | None) -> bool:
    while frame is not None and frame.f_globals.get("__name__") == "torch.distributed.distributed_c10d":
        if frame.f_code.co_name == function:
            return True
        frame = frame.f_back
    return False


def _flaw_of(group: groups.Group, function: str, peer: int | None, tag: int, tensor: Any) -> str:
    if peer is not None and not 0 <= peer < group.size:
        return (
            f"the {'destination' if function == 'send' else 'source'} {peer}, but the ranks are 0 to {group.size - 1}"
        )
    return f"the negative tag {tag}" if tag < 0 and group.uses_gloo(tensor.device.type) else ""


def _make_line(
    group: groups.Group, function: str, tensor: Any, flaw: str, script_site: ScriptSite | None, caller: FrameType | None
) -> _Line:
    side = side_of(tensor)
    assert side.array is not None
    strides = strides_unless_c_order(tensor.shape, tensor.stride())
    side = side._replace(array=side.array._replace(strides=strides, raw_memory=True))
    blocks = _is_called_by(function, caller)
    is_queued = not group.uses_gloo(tensor.device.type)
    arguments = Description("", "torch", only_enqueued=is_queued)
    arguments = arguments._replace(send=side) if function == "send" else arguments._replace(recv=side)
    name = function if blocks else f"i{function}"
    handle = _capture.make_message_line(group.comm_end, name, arguments, flaw, script_site)
    has_payload = _with_payload and tensor.is_cpu and tensor.is_contiguous() and not (is_queued or flaw)
    return _Line(handle, blocks, is_queued, has_payload)


def _runs_now(tensor: Any) -> bool:
    if tensor.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing():
        _capture.gap("untraced", "PyTorch's sends and receives in a CUDA graph are not recorded.")
        return False
    return not tensor.is_meta


def _hook_method(method: Function, function: str, parameters: tuple[str, ...], stand_in: Function | None) -> Function:
    has_peer = len(parameters) == 3

    @functools.wraps(method)
    def hook(process_group: Any, *args: Any, **kwargs: Any) -> Any:
        group = groups.group_of(process_group)
        if group is None:
            return method(process_group, *args, **kwargs)
        line = trouble = None
        try:
            given = (*args, *(kwargs[name] for name in parameters[len(args) :])) if kwargs else args
            (tensor,) = given[0]
            peer, tag = operator.index(given[1]) if has_peer else None, operator.index(given[-1])
            if max(abs(peer or 0), abs(tag)) < 2**31 and _runs_now(tensor):
                caller = sys._getframe().f_back
                script_site, flaw = script_site_of(caller), _flaw_of(group, function, peer, tag, tensor)
                layout = (tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
                key = (function, script_site, layout, flaw, get_ident())
                line = group.message_lines.get(key) or remember(
                    group.message_lines, key, _make_line(group, function, tensor, flaw, script_site, caller)
                )
        except Exception as error:
            trouble = error
        if line is None:
            work = _capture.call_unseen(method, (process_group, *args), kwargs)
            # Arguments that PyTorch refuses too are no trouble of ours.
            if trouble is not None:
                report_once("untraced", "Some of PyTorch's sends and receives are not recorded", trouble)
            return work

        address = address_of(tensor) if line.has_payload else 0
        # NCCL ignores tags.
        tag = 0 if line.is_queued else tag
        post = (stand_in, (function, tensor), {}) if stand_in else (method, (process_group, *args), kwargs)
        work, message = _capture.post_message(line.handle, peer, tag, group.world_ranks, address, *post)
        if work is not None:
            _posted[work] = message, line.blocks, tensor if address else None, address
        return work

    return hook


def _address_if_unmoved(tensor: Any, address: int) -> int:
    """A program may have freed the tensor's memory since."""
    return address if address and address_of(tensor) == address else 0


def _wait_line(has_timeout: bool) -> MessageLine:
    script_site = current_script_site()
    key = (script_site, has_timeout, get_ident())
    if (known := _wait_lines.get(key)) is not None:
        return known
    # analysis/unwinding.cpp reads this setting.
    arguments = Description("", "torch", settings="timeout" if has_timeout else "")
    return remember(_wait_lines, key, _capture.make_message_line(None, "Work.wait", arguments, "", script_site))


def wait(plain_wait: Function, work: Any, *args: Any, **kwargs: Any) -> Any:
    """Work.wait, for any Work that is no collective's."""
    posted = _posted.get(work)
    if posted is None:
        return plain_wait(work, *args, **kwargs)
    message, blocks, tensor, address = posted
    line = None if blocks else _wait_line(any((*args, *kwargs.values())))
    address = _address_if_unmoved(tensor, address)
    return _capture.wait_for_message(message, line, address, plain_wait, (work, *args), kwargs)


def note_completed(work: Any) -> None:
    if (posted := _posted.get(work)) is not None:
        message, _, tensor, address = posted
        _capture.complete_message(message, work, _address_if_unmoved(tensor, address))


def install(stand_in: Function | None) -> None:
    """A stand-in for the back end gets the name of the blocking function, and the tensor."""
    process_group_class = sys.modules["torch"].distributed.ProcessGroup
    for name, (function, parameters) in _METHODS.items():
        setattr(
            process_group_class, name, _hook_method(getattr(process_group_class, name), function, parameters, stand_in)
        )
