"""Records the collectives that XLA runs between JAX's processes on CPUs.

No function stands between XLA and those collectives. So they are read from each compiled program, and recorded at each
of its launches. All that is hooked for that is private to JAX.
"""

from __future__ import annotations

import atexit
import functools
import os
import sys
import weakref
from typing import Any

from lockstep import _capture
from lockstep.hooks.descriptions import Description, failure_of
from lockstep.hooks.jax_calls import completion, hlo, mpi4jax_calls
from lockstep.hooks.jax_calls.launches import Launches, Processes
from lockstep.hooks.script_sites import current_script_site, sites_from
from lockstep.hooks.trouble import cannot_hook, note_unused_options, report_once, require_version

_LOSS = "JAX's collectives are not recorded"

_processes: Processes | None = None
_cannot_hook: Exception | None = None
# By ExecuteReplicated, for the programs whose collectives reach other processes.
_launches: weakref.WeakKeyDictionary[Any, Launches] = weakref.WeakKeyDictionary()


def _note_other_platform(platform: str) -> None:
    if platform != "tpu" and "lockstep" in os.environ.get("NCCL_PROFILER_PLUGIN", ""):
        _capture.gap("detail", "On GPUs, JAX's collectives are seen only as NCCL's, without shapes or Python lines.")
    else:
        _capture.gap("untraced", f"JAX's collectives on the platform {platform} are not recorded.")


def _read_program(unloaded: Any, execute: Any) -> None:
    owners = [device.process_index for device in unloaded.device_list]
    spans_processes = len(set(owners)) > 1
    if not spans_processes and not mpi4jax_calls.is_imported():
        return
    if spans_processes and unloaded.backend.platform != "cpu":
        _note_other_platform(unloaded.backend.platform)
        return
    operations = hlo.operations_in(unloaded.xla_executable.hlo_modules()[0].to_string())
    outer = sites_from(sys._getframe())
    if mpi4jax_calls.is_imported():
        mpi4jax_calls.announce(operations, outer)
    collectives = list(filter(hlo.is_collective, operations))
    if _processes is None or not (launches := Launches(_processes, collectives, owners, outer)):
        return
    _launches[execute] = launches
    if any(each.in_control_flow for each in collectives):
        _capture.gap(
            "detail",
            "JAX's collectives inside a compiled loop or branch are recorded once for each launch, however often they "
            "run. Ranks that loop or branch differently there look alike.",
        )


def _hook_programs(pxla: Any) -> None:
    build, launch = pxla.UnloadedMeshExecutable.build_unsafe_call, pxla.ExecuteReplicated.__call__

    @functools.wraps(build)
    def hooked_build(self: Any) -> Any:
        execute = build(self)
        try:
            _read_program(self, execute)
        except Exception as error:
            report_once("untraced" if _processes else "detail", "Some of JAX's compiled programs are not read", error)
        return execute

    @functools.wraps(launch)
    def hooked_launch(self: Any, *args: Any) -> Any:
        launches = _launches.get(self)
        if launches is None:
            return launch(self, *args)
        calls = launches.enter(sys._getframe().f_back)
        try:
            results = launch(self, *args)
        except BaseException as error:
            for call in calls:
                _capture.fail(call, failure_of(error))
                _capture.leave(call, False)
            raise
        completion.watch(calls, results)
        return results

    pxla.UnloadedMeshExecutable.build_unsafe_call = hooked_build
    pxla.ExecuteReplicated.__call__ = hooked_launch


def _keep_launches_in_python(pjit: Any, pxla: Any) -> None:
    """After its first launch, JAX would start a program from C++."""
    fast_path, fast_call = pjit._get_fastpath_data, pxla.MeshExecutable.create_cpp_call

    def is_recorded(executable: Any) -> bool:
        execute = getattr(executable, "unsafe_call", None)
        return isinstance(execute, pxla.ExecuteReplicated) and execute in _launches

    def unless_recorded(function: Any) -> Any:
        @functools.wraps(function)
        def hook(executable: Any, *args: Any, **kwargs: Any) -> Any:
            return None if is_recorded(executable) else function(executable, *args, **kwargs)

        return hook

    pjit._get_fastpath_data = unless_recorded(fast_path)
    pxla.MeshExecutable.create_cpp_call = unless_recorded(fast_call)


def _start(state: Any) -> None:
    global _processes
    jax = sys.modules["jax"]
    if _capture.world_rank() < 0:
        _capture.fold_if_unsupervised()
    _capture.join(state.process_id, state.num_processes, f"JAX {jax.__version__}")
    if _cannot_hook is not None:
        cannot_hook("jax", _cannot_hook, "untraced", _LOSS)
    elif state.num_processes > 1 and _processes is None:
        _processes = Processes(state.process_id, state.num_processes)
        atexit.register(completion.finish)
        note_unused_options("JAX")
        if not getattr(jax.config, "jax_pmap_shmap_merge", True):
            _capture.gap("untraced", "The collectives of pmap are not recorded, because jax_pmap_shmap_merge is off.")


def _hook_job(state_class: Any) -> None:
    initialize, shutdown = state_class.initialize, state_class.shutdown

    @functools.wraps(initialize)
    def hooked_initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        try:
            _start(self)
        except Exception as error:
            report_once("untraced", _LOSS, error)

    @functools.wraps(shutdown)
    def hooked_shutdown(self: Any) -> None:
        """It waits for all processes, and so is where one stands that has left a collective out."""
        prepared = None
        if _processes is not None and self.client is not None:
            everyone = _processes.comm_end(tuple(range(_processes.count)))
            prepared = _capture.prepare(everyone, Description("comm_disconnect", "xla"), current_script_site())
            _capture.label("jax.distributed.shutdown")
        call = _capture.enter(prepared)
        try:
            shutdown(self)
        finally:
            _capture.leave(call, False)
        # Launches that the program never waited for have had until now.
        completion.note_finished()

    state_class.initialize = hooked_initialize
    state_class.shutdown = hooked_shutdown


def install(module: Any) -> None:
    """A version that cannot be hooked is reported only to a program that loses something by it."""
    global _cannot_hook
    if module.__name__ == "mpi4jax":
        if _cannot_hook is not None:
            cannot_hook("jax", _cannot_hook, "detail", "the calls of mpi4jax are recorded without shapes or lines")
        return
    _hook_job(sys.modules["jax._src.distributed"].State)
    try:
        require_version("jax")
        pjit, pxla = sys.modules["jax._src.pjit"], sys.modules["jax._src.interpreters.pxla"]
        _keep_launches_in_python(pjit, pxla)
        _hook_programs(pxla)
    except Exception as error:
        _cannot_hook = error
