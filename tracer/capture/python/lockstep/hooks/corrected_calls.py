"""Gives the corrected collectives the user's line, and on a PyTorch group its channel. They record themselves."""

from __future__ import annotations

import functools
import sys
from typing import Any

from lockstep import _capture
from lockstep.hooks.origins import origin_of


def install(native: Any) -> None:
    invoke = native.invoke

    @functools.wraps(invoke)
    def hook(function: Any, group: Any, *arguments: Any) -> Any:
        channel = None
        if getattr(group, "process_group", None) is not None:
            from lockstep.hooks.torch_distributed.groups import group_of

            recorded = group_of(group.process_group)
            channel = recorded.channel if recorded else None
        return _capture.call_on_group(origin_of(sys._getframe()), channel, invoke, (function, group, *arguments))

    native.invoke = hook
