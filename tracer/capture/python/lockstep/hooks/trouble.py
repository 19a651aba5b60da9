"""What the hooks do about trouble of their own: say so once, note it in the trace, and let the program go on."""

from __future__ import annotations

import sys

from lockstep import _capture
from lockstep._stacks import version_fault

_reported: set[str] = set()


def cannot_hook(package: str, error: Exception, gap_kind: str, loss: str) -> None:
    version = getattr(sys.modules.get(package), "__version__", "of an unknown version")
    _capture.gap(
        gap_kind,
        f"Lockstep cannot hook {package} {version} ({type(error).__name__}: {error}), so {loss}. "
        "docs/python.md lists the versions that it can.",
    )


def require_version(package: str) -> None:
    if fault := version_fault(package, sys.modules[package].__version__):
        raise NotImplementedError(fault)


def note_unused_options(stack: str) -> None:
    for option in ("guard", "payload"):
        if _capture.settings().get(option):
            _capture.gap("detail", f"--{option} does not apply to the calls of {stack}.")


def report_once(gap_kind: str, loss: str, error: Exception) -> None:
    if loss not in _reported:
        _reported.add(loss)
        _capture.gap(gap_kind, f"{loss}, because a hook failed ({type(error).__name__}: {error}).")
