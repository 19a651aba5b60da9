"""For --payload: knows whether a DDP model's parameters should be the same on all ranks."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from lockstep import _capture
from lockstep._inlined import hooked_outside_graphs
from lockstep.hooks.torch_model import steps
from lockstep.hooks.trouble import report_once

Function = Callable[..., Any]

# Any other communication hook may give each rank gradients of its own, or update the parameters itself.
_HOOKS_MODULE = "torch.distributed.algorithms.ddp_comm_hooks.default_hooks"
_AVERAGING_HOOKS = ("allreduce_hook", "fp16_compress_hook", "bf16_compress_hook")


class _Replica:
    def __init__(self, ddp: Any) -> None:
        self.parameter_ids = frozenset(map(id, ddp.parameters()))
        # It stays so even if the program averages the parameters, since the optimizers' states have parted too.
        self.goes_its_own_way = False
        self.unsynchronised_since: tuple[object, int] | None = None


_replicas: weakref.WeakKeyDictionary[Any, _Replica] = weakref.WeakKeyDictionary()


def _replica_of(ddp: Any) -> _Replica:
    return _replicas.get(ddp) or _replicas.setdefault(ddp, _Replica(ddp))


def _updates_of(ddp: Any) -> tuple[object, int]:
    """Fused optimizers leave the versions as they are, and an update by hand is no step."""
    return steps.last_step(), sum(parameter._version for parameter in ddp.parameters())


def _note_forward_pass(ddp: Any) -> None:
    """An update between no_sync and the next reduction is made from the rank's own gradients, as in local SGD."""
    replica = _replica_of(ddp)
    if replica.goes_its_own_way or not sys.modules["torch"].is_grad_enabled():
        return
    if replica.unsynchronised_since is not None:
        replica.goes_its_own_way = replica.unsynchronised_since != _updates_of(ddp)
    elif not ddp.require_backward_grad_sync:
        replica.unsynchronised_since = _updates_of(ddp)


def _end_forward_pass(end: Function, ddp: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        _note_forward_pass(ddp)
    except Exception as error:
        _replicas.pop(ddp, None)
        report_once("detail", "DDP's parameters are not compared between the ranks", error)
    return end(ddp, *args, **kwargs)


def _shadow_backward_pass(shadow: Function, ddp: Any, *args: Any, **kwargs: Any) -> Any:
    """Under join, the optimizer of a rank that has run out of data misses the steps of the others."""
    _replica_of(ddp).goes_its_own_way = True
    return shadow(ddp, *args, **kwargs)


def _only_averages(hook: Any) -> bool:
    return getattr(hook, "__module__", "") == _HOOKS_MODULE and getattr(hook, "__qualname__", "") in _AVERAGING_HOOKS


def note_reduction(parameters: Sequence[Any]) -> bool:
    """For a bucket whose gradients are about to be reduced. Returns whether all ranks should have these parameters."""
    owners = [(ddp, replica) for ddp, replica in list(_replicas.items()) if id(parameters[0]) in replica.parameter_ids]
    for _, replica in owners:
        replica.unsynchronised_since = None
    return bool(owners) and all(
        not replica.goes_its_own_way and all(_only_averages(hook) for hook, _ in getattr(ddp, "_comm_hooks", ()))
        for ddp, replica in owners
    )


def install(module: ModuleType) -> None:
    if not _capture.settings()["payload"]:
        return
    ddp = module.DistributedDataParallel
    ddp._match_all_reduce_for_bwd_pass = hooked_outside_graphs(
        ddp._match_all_reduce_for_bwd_pass, _shadow_backward_pass
    )
    ddp._post_forward = hooked_outside_graphs(ddp._post_forward, _end_forward_pass)
