"""In a rerun: makes PyTorch's groups with no peers and no network. They keep their names, ranks and back ends."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn
from urllib.parse import parse_qs, urlparse

from lockstep import _capture
from lockstep.hooks.imports import when_imported
from lockstep.hooks.rerun import launch
from lockstep.hooks.rerun.torch_results import hook_attribute

Function = Callable[..., Any]

_native: Any = sys.modules["torch._C._distributed_c10d"]
_STORE_READS = ("get", "multi_get", "add", "compare_set", "check", "num_keys", "list_keys", "queue_pop", "queue_len")
_STORE_WRITES = ("set", "multi_set", "append", "wait", "queue_push")

# C++ does not keep the Python half of a store alive.
_stores: list[Any] = []
_hidden_groups: weakref.WeakSet[Any] = weakref.WeakSet()
_has_made_default_group = False


class _LoneStore(_native.Store):  # type: ignore[misc]
    """Takes what the program has for its peers. What they would have left here is in no trace."""

    def __init__(self, host_name: str = "", port: int | None = None, *_: Any, **__: Any) -> None:
        super().__init__()
        self.host, self.port = host_name, port
        _stores.append(self)

    def delete_key(self, key: str) -> bool:
        return True


def _refusal(name: str) -> Function:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        _capture.cannot_feed(f"Store.{name} (what other ranks leave in PyTorch's store)")

    return refuse


for _name in _STORE_READS:
    setattr(_LoneStore, _name, _refusal(_name))
for _name in _STORE_WRITES:
    setattr(_LoneStore, _name, lambda *_, **__: None)


def _rendezvous(url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Iterator[tuple[Any, int, int]]:
    query = parse_qs(urlparse(url).query)

    def number(given: int, name: str) -> int:
        if given != -1:
            return given
        if name not in query and name.upper() not in os.environ:
            raise ValueError(f"init_process_group needs its {name}, and {name.upper()} is not set")
        return int(query[name][0] if name in query else os.environ[name.upper()])

    yield _LoneStore(), number(rank, "rank"), number(world_size, "world_size")


class _IsGloo(type):
    """PyTorch's fake back end passes for gloo. The kernels answer all calls, so none reaches it."""

    def __call__(cls, store: Any, rank: int, size: int, **_: Any) -> Any:
        fake = _native.FakeProcessGroup
        if not hasattr(fake, "_create_internal"):
            return fake(rank, size)
        options = fake.Options()
        options.error_on_collective = True
        return fake._create_internal(rank, size, options)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _native.FakeProcessGroup)


class _Gloo(metaclass=_IsGloo):
    pass


def _hide_from_cpp(group: Any) -> None:
    """DDP's logger takes any back end with gloo's name for gloo's class, and would crash. Python keeps the name."""
    host, custom = sys.modules["torch"].device("cpu"), _native.ProcessGroup.BackendType.CUSTOM
    group._register_backend(host, custom, group._get_backend(host))
    group._set_default_backend(custom)
    _hidden_groups.add(group)


def _backend_name(plain: Function, group: Any) -> Any:
    return "gloo" if group in _hidden_groups else plain(group)


def _store_of_default_group(rank: int) -> Any:
    """A default group's identity includes its store's port."""
    global _has_made_default_group
    recorded = launch.next_recorded() if _has_made_default_group else launch.recorded
    _has_made_default_group = True
    if recorded is not None and recorded.rank != rank:
        if multiprocessing.parent_process() is not None:
            os._exit(0)  # the program has started a worker for each rank, and this is another's
        _capture.differ(f"it joins PyTorch's default group as rank {rank}, and not as rank {recorded.rank}")
    return _LoneStore(port=None if recorded is None or recorded.port == launch.NONE else recorded.port)


def _make_group(make_group: Function, *args: Any, **kwargs: Any) -> Any:
    c10d: Any = sys.modules["torch.distributed.distributed_c10d"]
    given = inspect.signature(make_group).bind(*args, **kwargs).arguments
    backend = str(given["backend"]).lower()
    if backend in ("fake", "threaded", "mpi"):
        return make_group(*args, **kwargs)
    if "gloo" not in backend and backend != "undefined":
        _capture.cannot_feed(f"a PyTorch group on {backend} (only gloo's results are recorded)")
    if not given["global_ranks_in_group"]:
        given["store"] = _native.PrefixStore("default_pg", _store_of_default_group(given["group_rank"]))
    gloo, c10d.ProcessGroupGloo = c10d.ProcessGroupGloo, _Gloo
    try:
        group, store = make_group(**given)
    finally:
        c10d.ProcessGroupGloo = gloo
    if isinstance(group, _native.ProcessGroup) and group.name() == "gloo":
        _hide_from_cpp(group)
    return group, store


def _start_processes(start_processes: Function, *args: Any, **kwargs: Any) -> Any:
    """Runs the one worker in this process, where the debugger is."""
    if launch.recorded is None or launch.recorded.spawn_index == launch.NONE or _capture.recording():
        return start_processes(*args, **kwargs)
    bound = inspect.signature(start_processes).bind(*args, **kwargs)
    bound.apply_defaults()
    given = SimpleNamespace(**bound.arguments)
    launch.restore_for_worker(given.start_method)
    given.fn(launch.recorded.spawn_index, *given.args)
    return None if given.join else sys.modules["torch.multiprocessing.spawn"].ProcessContext([], [])


def _hook_workers(package: ModuleType) -> None:
    spawn: Any = sys.modules["torch.multiprocessing.spawn"]
    hook_attribute(spawn, "start_processes", _start_processes)
    vars(package)["start_processes"] = spawn.start_processes


def install(c10d: Any) -> None:
    distributed: Any = sys.modules["torch.distributed"]
    fake = _native.FakeProcessGroup
    fake._set_sequence_number_for_group = lambda _: None
    if not hasattr(fake, "options"):
        fake.options = SimpleNamespace()
    distributed.TCPStore = distributed.FileStore = _LoneStore
    distributed.rendezvous = c10d.rendezvous = _rendezvous
    c10d._store_based_barrier = lambda *_, **__: None
    # TORCH_DISTRIBUTED_DEBUG=DETAIL compares the ranks' calls over a second group.
    c10d._create_process_group_wrapper = lambda wrapped_pg, **_: wrapped_pg
    hook_attribute(c10d, "_new_process_group_helper", _make_group)
    for name in ("name", "_get_backend_name"):
        hook_attribute(distributed.ProcessGroup, name, _backend_name)
    if hasattr(distributed.ProcessGroup, "split_group"):
        distributed.ProcessGroup.split_group = lambda *_, **__: _capture.cannot_feed("split_group (it needs NCCL)")
    when_imported("torch.multiprocessing", _hook_workers)
