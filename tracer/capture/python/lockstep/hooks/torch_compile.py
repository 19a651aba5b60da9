"""Keeps torch.compile from compiling the hooks, which it would meet wherever a compiled function falls back."""

from __future__ import annotations

from types import ModuleType


def install(trace_rules: ModuleType) -> None:
    trace_rules.add("lockstep.hooks")
