"""Runs in gdb, for `lockstep debug`. It shows each stop in the user's own code."""

from __future__ import annotations

import os
from typing import Any

import gdb

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
_INSTALLED = ("/usr/include/", "/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/")
_breakpoints: list[Any] = []
_is_at_our_stop = False


def _is_users(frame: Any) -> bool:
    source = frame.find_sal().symtab
    if source is None:
        return False
    module = os.path.realpath(source.objfile.filename)
    is_ours = module.startswith(_OURS) and os.path.basename(module).startswith(("liblockstep", "_capture"))
    return not is_ours and not module.startswith(_INSTALLED) and not source.fullname().startswith(_INSTALLED)


def _users_frame() -> Any:
    frame = gdb.newest_frame()
    while frame is not None and not _is_users(frame):
        frame = frame.older()
    return frame


def _show_users_frame(event: Any) -> None:
    global _is_at_our_stop
    _is_at_our_stop = any(each in _breakpoints for each in getattr(event, "breakpoints", ()))
    if not _is_at_our_stop and not isinstance(event, gdb.SignalEvent):
        return
    frame = _users_frame()
    if frame is None:
        print("No frame has the program's source. Build it with -g; `backtrace` shows where it is.")
    elif frame != gdb.newest_frame():
        frame.select()
        gdb.execute("frame")


def leave_the_tracer() -> None:
    """`next` steps in the innermost frame. This goes to the end of the function that the user's code has called."""
    frame = _users_frame() if _is_at_our_stop else None
    if frame is not None and frame.level() >= 2:
        frame.newer().newer().select()
        gdb.execute("with suppress-cli-notifications on -- finish", to_string=True)


def stop_in(function: str) -> None:
    """The function is the tracer's or the C library's. gdb can find it once the second is loaded."""

    def look(event: Any) -> None:
        if os.path.basename(event.new_objfile.filename).startswith("libc.so"):
            gdb.events.new_objfile.disconnect(look)
            _breakpoints.append(gdb.Breakpoint(function=function, internal=True, qualified=True))
            _breakpoints[-1].silent = True

    gdb.events.new_objfile.connect(look)


gdb.events.stop.connect(_show_users_frame)
gdb.execute("set print thread-events off")
for _command in ("next", "step"):
    gdb.execute(f"define hook-{_command}\npython leave_the_tracer()\nend")
