"""The Python side of `lockstep debug`: what a job must record for it, and what stands in for the peers in a rerun.

`torch_results` works in the job, `launch` in both, and all else in the rerun.
"""

from __future__ import annotations

import os

from lockstep import _capture
from lockstep.hooks.rerun import launch


def start() -> None:
    """Before the program's first line."""
    if not _capture.settings()["fed"]:
        launch.watch()
        return
    launch.restore()
    if os.environ.get("LOCKSTEP_DEBUGGER") == "pdb":
        from lockstep.hooks.rerun import debugger

        debugger.install()
