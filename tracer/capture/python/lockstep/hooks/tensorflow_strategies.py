"""TensorFlow runs its own collectives inside graphs, where no hook sees them. This says so in the trace."""

from __future__ import annotations

import functools
import sys
from typing import Any

from lockstep import _capture
from lockstep.hooks.trouble import report_once

_LOSS = "TensorFlow's own collectives, as in MultiWorkerMirroredStrategy and DTensor, are not recorded"


def _join(server: Any) -> None:
    """Without a rank there would be no trace to hold the gap."""
    jobs = sorted(server.cluster.job, key=lambda job: job.name)
    tasks = [(job.name, index) for job in jobs for index in sorted(job.tasks)]
    if _capture.world_rank() < 0:
        _capture.fold_if_unsupervised()
    version = getattr(sys.modules.get("tensorflow"), "__version__", "")
    _capture.join(tasks.index((server.job_name, server.task_index)), len(tasks), f"TensorFlow {version}")


def install(context: Any) -> None:
    enable = context.Context.enable_collective_ops

    @functools.wraps(enable)
    def hook(self: Any, server_def: Any) -> Any:
        try:
            _join(server_def)
            _capture.gap("untraced", f"{_LOSS}.")
        except Exception as error:
            report_once("untraced", _LOSS, error)
        return enable(self, server_def)

    context.Context.enable_collective_ops = hook
