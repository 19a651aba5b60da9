"""Gives the corrected collectives the user's line, and on a PyTorch group its comm end. They record themselves."""

from __future__ import annotations

import functools
import sys
from typing import Any

from lockstep import _capture
from lockstep.hooks.script_sites import script_site_of


def install(native: Any) -> None:
    invoke = native.invoke

    @functools.wraps(invoke)
    def hook(function: Any, group: Any, *arguments: Any) -> Any:
        comm_end = None
        if getattr(group, "process_group", None) is not None:
            from lockstep.hooks.torch_distributed.groups import group_of

            recorded = group_of(group.process_group)
            comm_end = recorded.comm_end if recorded else None
        return _capture.call_on_group(script_site_of(sys._getframe()), comm_end, invoke, (function, group, *arguments))

    native.invoke = hook
