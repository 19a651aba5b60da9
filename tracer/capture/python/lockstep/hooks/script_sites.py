"""Finds the user's own line among the frames of a call."""

from __future__ import annotations

import os
import sys
import sysconfig
import threading
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from lockstep import _capture
from lockstep.hooks.cache import remember

if TYPE_CHECKING:
    from lockstep._capture import ScriptSite

# Whose code a frame runs. The site is the innermost frame of the lowest kind, so a program that is itself an
# installed package still gets its own lines.
_USER, _INSTALLED, _PLUMBING = range(3)

_PLUMBING_PACKAGES = frozenset({"lockstep", "mpi4py", "heat", "torch"})
_GENERATED_FILES = ("<frozen ", "<eval_with_key>")
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_INSTALLED_SCRIPTS = sysconfig.get_path("scripts")
_MOST_FRAMES = 64

_with_stacks = _capture.settings()["stacks"]


class _Code:
    """What is known about a code object. Holding it keeps its id from being used again."""

    __slots__ = ("code", "kind", "script_sites")

    def __init__(self, frame: FrameType) -> None:
        self.code = frame.f_code
        self.kind = _kind_of(frame)
        self.script_sites: dict[int, ScriptSite] = {}  # by instruction


_codes: dict[int, _Code] = {}
_stacks: dict[tuple[tuple[_Code, int], ...], ScriptSite] = {}


def _kind_of(frame: FrameType) -> int:
    file = frame.f_code.co_filename
    package, dot, _ = str(frame.f_globals.get("__name__")).partition(".")
    # A lone heat.py is more likely the user's than a package.
    if package in _PLUMBING_PACKAGES and (dot or "__path__" in frame.f_globals):
        return _PLUMBING
    if any(folder in file for folder in _PACKAGE_FOLDERS):
        return _INSTALLED
    if file.startswith((_STANDARD_LIBRARY, *_GENERATED_FILES)) or os.path.dirname(file) == _INSTALLED_SCRIPTS:
        return _PLUMBING
    return _USER


def _known(frame: FrameType) -> _Code:
    return _codes.get(id(frame.f_code)) or remember(_codes, id(frame.f_code), _Code(frame))


def _site_of(frame: FrameType) -> tuple[str, int, str]:
    code: CodeType = frame.f_code
    file = code.co_filename
    return file if file.startswith("<") else os.path.abspath(file), frame.f_lineno or 0, code.co_name


def _outside_plumbing(frame: FrameType | None) -> FrameType | None:
    installed = None
    while frame is not None:
        kind = (_codes.get(id(frame.f_code)) or _known(frame)).kind
        if kind == _USER:
            return frame
        if kind == _INSTALLED and installed is None:
            installed = frame
        frame = frame.f_back
    return installed


def _main_threads_frame() -> FrameType | None:
    """Autograd's threads have no Python frames, and work for a backward() that the main thread is waiting in."""
    return _outside_plumbing(sys._current_frames().get(threading.main_thread().ident or 0))


def _stack_from(innermost: FrameType) -> ScriptSite:
    frames = [innermost]
    while frames[-1].f_back is not None and len(frames) < _MOST_FRAMES:
        frames.append(frames[-1].f_back)
    key = tuple((_known(frame), frame.f_lasti) for frame in frames)
    return _stacks.get(key) or remember(_stacks, key, _capture.make_script_site([_site_of(frame) for frame in frames]))


def script_site_of(caller: FrameType | None) -> ScriptSite | None:
    """The place in the user's program that led to this frame."""
    known = caller and _codes.get(id(caller.f_code))
    frame = caller
    if not known or known.kind != _USER:
        frame = _outside_plumbing(caller) or _main_threads_frame() or caller
        known = frame and _known(frame)
    if not frame or not known:
        return None
    if _with_stacks:
        return _stack_from(frame)
    script_site = known.script_sites.get(frame.f_lasti)
    if script_site is None:
        script_site = known.script_sites[frame.f_lasti] = _capture.make_script_site([_site_of(frame)])
    return script_site


def current_script_site() -> ScriptSite | None:
    return script_site_of(sys._getframe())
