"""Switches on Lockstep's hooks in every Python that has this folder on PYTHONPATH, then runs the sitecustomize that
this one hides."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_FOLDER = os.path.dirname(os.path.realpath(__file__))


def _start_hooks() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.stderr.write("lockstep: the Python hooks are off: they need Python 3.9 or later\n")
        return
    # First on the path, so that the package is the one that belongs to this file.
    sys.path.insert(0, os.path.dirname(_FOLDER))
    try:
        import lockstep.hooks  # noqa: F401
    except Exception as error:
        sys.stderr.write("lockstep: the Python hooks are off: " + repr(error) + "\n")
    finally:
        sys.path.remove(os.path.dirname(_FOLDER))


def _run_next_sitecustomize() -> None:
    # Leaving the path keeps another sitecustomize that chains from coming back here.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _FOLDER]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is None or spec.loader is None:
        return
    module = sys.modules["sitecustomize"] = module_from_spec(spec)
    spec.loader.exec_module(module)


_start_hooks()
_run_next_sitecustomize()
