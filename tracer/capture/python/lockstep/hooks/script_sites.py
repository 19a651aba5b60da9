"""Gives a call its Python stack. The fold finds the user's own lines in it."""

from __future__ import annotations

import os
import sys
import threading
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from lockstep import _capture
from lockstep._capture import script_site_here
from lockstep.hooks.cache import remember
from lockstep.hooks.exceptions import note_handled_exception

if TYPE_CHECKING:
    from lockstep._capture import ScriptSite

# Holding the code objects keeps their ids from being used again.
_stacks: dict[tuple[tuple[int, int], ...], tuple[ScriptSite, list[CodeType]]] = {}


def _frames_from(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _frames_that_wait_for_this_thread() -> list[FrameType]:
    """On a GPU, autograd's own threads do the work of the backward() that the main thread is in."""
    current_task = getattr(sys.modules.get("torch._C"), "_current_graph_task_id", None)
    main = threading.main_thread().ident or 0
    if current_task is None or current_task() < 0 or threading.get_ident() == main:
        return []
    frame = sys._current_frames().get(main)
    in_backward = frame is not None and str(frame.f_globals.get("__name__")).startswith("torch.autograd")
    return _frames_from(frame) if in_backward else []


def _site_of(frame: FrameType) -> tuple[str, int, str]:
    code = frame.f_code
    file = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
    return file, frame.f_lineno or 0, getattr(code, "co_qualname", code.co_name)


def sites_from(innermost: FrameType | None) -> list[tuple[str, int, str]]:
    return list(map(_site_of, _frames_from(innermost)))


def walked_script_site(innermost: FrameType | None) -> ScriptSite:
    """The slow way, for a library's thread and for a version of Python that the extension cannot read."""
    frames = _frames_from(innermost or sys._getframe())
    if not frames or frames[-1].f_code.co_name != "_bootstrap":
        frames += _frames_that_wait_for_this_thread()
    key = tuple([(id(frame.f_code), frame.f_lasti) for frame in frames])
    known = _stacks.get(key) or remember(
        _stacks, key, (_capture.make_script_site(list(map(_site_of, frames))), [frame.f_code for frame in frames])
    )
    return known[0]


def script_site_of(caller: FrameType | None) -> ScriptSite | None:
    """For a collective that is about to be made. `caller` is the frame that called the hook, if any did."""
    note_handled_exception()
    return script_site_here() or walked_script_site(caller)


def current_script_site() -> ScriptSite | None:
    return script_site_here() or walked_script_site(sys._getframe())
