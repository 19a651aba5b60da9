"""Opens pdb where a rerun stops, and where an exception ends it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import sysconfig
import threading
from types import FrameType, TracebackType
from typing import Any

from lockstep import _capture
from lockstep.hooks import exceptions

_OWN_MODULES = ("lockstep.hooks", "lockstep._")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def _is_hook(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_OWN_MODULES)


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    is_installed = file.startswith((sysconfig.get_path("stdlib") + os.sep, "<")) or any(
        folder in _LIBRARY_FOLDERS for folder in file.split(os.sep)
    )
    return package == "__main__" or not (is_installed or package in ("lockstep", "torch"))


def _works_for_hook(frame: FrameType | None) -> bool:
    while frame is not None and not _is_hook(frame) and not _is_users(frame):
        frame = frame.f_back
    return frame is not None and _is_hook(frame)


def _quit() -> None:
    """pdb's own way is an exception, which a library's frames would not pass on, and which a program may catch."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    os._exit(1)


@functools.cache
def _debugger() -> Any:
    import pdb

    class Debugger(pdb.Pdb):
        starts_in_users_frame = False

        def get_stack(self, f: FrameType | None, t: TracebackType | None) -> tuple[list[tuple[FrameType, int]], int]:
            whole, index = super().get_stack(f, t)
            if not self.starts_in_users_frame:
                return whole, index
            self.starts_in_users_frame = False
            stack = [entry for entry in whole if not _is_hook(entry[0])] or whole
            users = [index for index, (frame, _) in enumerate(stack) if _is_users(frame)]
            return stack, users[-1] if users else len(stack) - 1

        def stop_here(self, frame: FrameType) -> bool:
            return super().stop_here(frame) and not _works_for_hook(frame)

        # Training scripts replace `print` to silence all ranks but one.
        def message(self, msg: str, end: str = "\n") -> None:
            self.stdout.write(f"{msg}{end}")
            self.stdout.flush()

        def error(self, msg: str) -> None:
            self.message(f"*** {msg}")

        def set_quit(self) -> None:
            _quit()

    # A program may have redirected its streams, and multiprocessing closes a worker's input.
    is_plain = sys.stdin is sys.__stdin__ and sys.stdout is sys.__stdout__
    streams: dict[str, Any] = {}
    if not is_plain:
        streams = {"stdin": open(0, closefd=False), "stdout": open(1, "w", closefd=False)}  # noqa: SIM115
    return Debugger(**streams)


def _interact(frame: FrameType | None, traceback: TracebackType | None) -> None:
    _debugger().starts_in_users_frame = True
    _debugger().interaction(frame, traceback)


def _stop() -> None:
    """pdb.set_trace would stop at the next line, which comes after the call."""
    sys.settrace(None)
    # A library's own thread has no frames.
    innermost = sys._getframe().f_back or sys._current_frames().get(threading.main_thread().ident or 0)
    debugger = _debugger()
    debugger.reset()
    frames = []
    frame = innermost
    while frame is not None:
        if not _is_hook(frame):
            frames.append(frame)
            frame.f_trace = debugger.trace_dispatch
        debugger.botframe, frame = frame, frame.f_back
    _interact(innermost, None)
    if sys.version_info < (3, 13):
        # Only a trace function's assignments to variables take effect by themselves.
        for frame in frames:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
    # `continue` takes the frames' trace functions away, unless there are breakpoints.
    if frames and frames[0].f_trace is not None:
        sys.settrace(debugger.trace_dispatch)


def _examine(error: BaseException) -> None:
    sys.settrace(None)
    _debugger().reset()
    _debugger().message(f"lockstep: the program ends with {error!r}. pdb shows where it was raised.")
    _interact(None, error.__traceback__)


def install() -> None:
    _capture.stop_with(_stop)
    exceptions.examiners.append(_examine)
