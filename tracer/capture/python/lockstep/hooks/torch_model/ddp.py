"""Names the parameters in each of DDP's buckets, and those whose gradients it waits for in vain."""

from __future__ import annotations

import functools
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from lockstep import _capture
from lockstep.hooks.script_sites import current_script_site
from lockstep.hooks.torch_model import replicas
from lockstep.hooks.torch_model.names import plain_name
from lockstep.hooks.trouble import report_once

if TYPE_CHECKING:
    from lockstep._capture import Subject

Function = Callable[..., Any]

_GRADIENTS = "DDP's gradients"
_LOSS = "DDP's calls are recorded without their parameters"
_MOST_NAMES_REPORTED = 4096


class Bucket(NamedTuple):
    subject: Subject
    names: list[str]
    parameters: list[Any]  # their gradients lie end to end in this order
    elements: int


class _InHook(threading.local):
    bucket: Bucket | None = None


# By the address of their gradients.
buckets: dict[int, Bucket] = {}
_in_hook = _InHook()


def bucket_of(tensor: Any) -> Bucket | None:
    """For the input of a collective. A communication hook may pass a compressed copy, or a part."""
    if _in_hook.bucket is not None or not buckets or tensor.is_sparse:
        return _in_hook.bucket
    bucket = buckets.get(tensor.data_ptr())
    # The first gradient in a bucket may be a view of it.
    return bucket if bucket is not None and tensor.numel() == bucket.elements else None


@functools.cache
def _mode_without_zeros() -> Any:
    base: Any = sys.modules["torch.utils._python_dispatch"].TorchDispatchMode
    zeros_like = sys.modules["torch"].ops.aten.zeros_like.default

    class WithoutZeros(base):  # type: ignore[misc]
        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return args[0] if function is zeros_like else function(*args, **(kwargs or {}))

    return WithoutZeros


def _buckets_in(reducer: Any) -> Any:
    """The reducer offers only zeroed copies of its buckets, which would take as much memory as the model."""
    with _mode_without_zeros()():
        return reducer._get_zeros_like_grad_buckets()


class _Model:
    def __init__(self, parameters: Sequence[Any], is_sparse: Sequence[bool], names: Mapping[int, str]) -> None:
        self._names = [plain_name(names[index]) for index in range(len(parameters))]
        self._names_by_id = dict(zip(map(id, parameters), self._names))
        self._is_dense = not any(is_sparse)
        self._addresses: list[int] = []
        self._ready_times: list[int] = []
        self._lacks_gradients = False

    def forget_buckets(self) -> None:
        while self._addresses:
            address = self._addresses.pop()
            _capture.set_subject_of_buffer(address, buckets.pop(address).elements, None)

    def learn_buckets(self, reducer: Any) -> None:
        self.forget_buckets()
        # A sparse bucket has no memory, and the reducer then lists none.
        for given in _buckets_in(reducer) if self._is_dense else ():
            parameters, gradients = given.parameters(), given.buffer()
            names = [self._names_by_id[id(parameter)] for parameter in parameters]
            subject = _capture.make_subject("", _GRADIENTS, names, 0)
            address, elements = gradients.data_ptr(), gradients.numel()
            if elements > 0:
                self._addresses.append(address)
                buckets[address] = Bucket(subject, names, parameters, elements)
                _capture.set_subject_of_buffer(address, elements, subject)

    def expect_gradients(self, reducer: Any) -> None:
        self._ready_times = reducer.get_backward_stats()

    def has_its_gradients(self, reducer: Any) -> bool:
        """The reducer notes when each gradient came, so a time that has stayed the same shows one that has not."""
        is_missing = list(map(operator.eq, self._ready_times, reducer.get_backward_stats()))
        if all(is_missing):
            return False  # the pass was another model's
        lacked_gradients, self._lacks_gradients = self._lacks_gradients, any(is_missing)
        if self._lacks_gradients or lacked_gradients:
            names = [name for name, missing in zip(self._names, is_missing) if missing]
            _capture.observe("no_gradient", names[:_MOST_NAMES_REPORTED], [], current_script_site())
        return not self._lacks_gradients


_models: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()
_expecting: weakref.WeakKeyDictionary[Any, _Model] = weakref.WeakKeyDictionary()


def _follow(owner: Any, name: str, listener: Function) -> None:
    """The listener gets the function's result, and then its positional arguments."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def hook(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        try:
            listener(result, *args)
        except Exception as error:
            report_once("detail", _LOSS, error)
        return result

    setattr(owner, name, hook)


def _after_rebuilding(has_rebuilt: bool, reducer: Any) -> None:
    if has_rebuilt and reducer in _models:
        _models[reducer].learn_buckets(reducer)


def _after_forward_pass(_: None, reducer: Any, *outputs: Any) -> None:
    model = _models.get(reducer)
    if model is not None:
        model.expect_gradients(reducer)
        _expecting[reducer] = model


def _after_backward_pass(*_: Any) -> None:
    # Checkpointing runs one pass inside another.
    if _expecting and sys.modules["torch"]._C._current_graph_task_id() < 0:
        for reducer, model in list(_expecting.items()):
            if model.has_its_gradients(reducer):
                del _expecting[reducer]


def _with_named_buckets(register: Function) -> Function:
    @functools.wraps(register)
    def hook(reducer: Any, state: Any, comm_hook: Function) -> Any:
        def communicate(state: Any, given: Any) -> Any:
            bucket = _in_hook.bucket = bucket_of(given.buffer())
            before = _capture.set_subject(bucket.subject if bucket else None)
            try:
                return comm_hook(state, given)
            finally:
                _capture.set_subject(before)
                _in_hook.bucket = None

        return register(reducer, state, communicate)

    return hook


@functools.cache
def _hook_reducers() -> None:
    torch = sys.modules["torch"]
    _follow(torch.distributed.Reducer, "_rebuild_buckets", _after_rebuilding)
    _follow(torch.distributed.Reducer, "prepare_for_backward", _after_forward_pass)
    _follow(torch.autograd, "_engine_run_backward", _after_backward_pass)
    torch.distributed._register_comm_hook = _with_named_buckets(torch.distributed._register_comm_hook)


def _after_construction(
    _: None, ddp: Any, parameters: Sequence[Any], is_sparse: Sequence[bool], names: Mapping[int, str], *rest: Any
) -> None:
    if not _capture.recording():
        return
    _hook_reducers()
    model = _models[ddp.reducer] = _Model(parameters, is_sparse, names)
    weakref.finalize(ddp.reducer, model.forget_buckets).atexit = False
    model.learn_buckets(ddp.reducer)


def install(module: ModuleType) -> None:
    _follow(module.DistributedDataParallel, "_ddp_init_helper", _after_construction)
    replicas.install(module)
