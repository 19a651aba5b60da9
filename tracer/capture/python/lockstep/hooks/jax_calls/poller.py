"""A thread that looks for the end of calls whose library has no callback for it."""

from __future__ import annotations

import _thread
import os
import threading
import time
from collections.abc import Callable

_SHORTEST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.05


class Poller:
    def __init__(self, look: Callable[[], bool]) -> None:
        """`look` says whether any call is left."""
        self._look = look
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._wanted = threading.Event()
        self._polling = threading.Lock()
        self._started = False
        self._stopped = False
        self._pause_s = _SHORTEST_PAUSE_S

    def wake(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S
        if not self._started:
            self._started = True
            # Not a threading.Thread, which a program that joins all threads would wait for.
            _thread.start_new_thread(self._run, ())
        if not self._wanted.is_set():
            self._wanted.set()

    def stop(self) -> None:
        """A thread that is inside an extension when the interpreter shuts down aborts the process."""
        with self._polling:
            self._stopped = True

    def _run(self) -> None:
        while self._wanted.wait():
            time.sleep(self._pause_s)
            self._pause_s = min(self._pause_s * 1.05, _LONGEST_PAUSE_S)
            self._wanted.clear()
            with self._polling:
                if self._stopped:
                    return
                if self._look():
                    self._wanted.set()
