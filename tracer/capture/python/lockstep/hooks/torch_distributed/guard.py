"""--guard for torch.distributed.

Members leave a description of each call in the store that they met through, and the last to arrive compares them. So
the guard needs no group of its own, and works the same over gloo and NCCL.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from lockstep import _capture
from lockstep.hooks.cache import remember
from lockstep.hooks.descriptions import Description
from lockstep.hooks.torch_model.names import Words, current
from lockstep.hooks.trouble import report_once

_AGREED = b"agreed"
# A call that does not block may be one that its peers only reach later, so the guard waits only so long for them.
_FIRST_PATIENCE_S = 2.0
_QUICK_POLLS = 20
_MOST_NAMED = 8
_LONGEST_PAUSE_S = 0.02

_hang_after_s = _capture.settings()["hang_after_s"]


class Guard:
    def __init__(self, store: Any, identity: str, title: str, member: int, ranks: Sequence[int]) -> None:
        self._store = store
        # torchrun's store outlives a restart.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._prefix = f"lockstep/{attempt}/{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._title = title
        self._member = member
        self._ranks = ranks
        self._seq = 0
        self._patience_s = _FIRST_PATIENCE_S
        self._lines: dict[tuple[Description, Words | None], str] = {}
        self._errors: dict[tuple[bytes, ...], str] = {}

    def check(self, call: Description, waits: bool) -> None:
        """Ends the process if the members' calls do not match, or if some stay away from a call that `waits`."""
        if self._store is None:
            return
        seq, self._seq = self._seq, self._seq + 1
        try:
            verdict = self._judge(seq) if self._announce(seq, call) else self._await_verdict(seq, waits)
        except Exception as error:
            self._store = None
            report_once("detail", "The guard has stopped checking a PyTorch group", error)
            return
        if isinstance(verdict, list):
            self._report_absent(f"{call.op.capitalize()} #{seq} on {self._title}", verdict, waits)
        elif verdict != _AGREED:
            _stop(f"#{seq} on {self._title}: {verdict.decode()}")

    def _report_absent(self, call: str, absent: list[int], waits: bool) -> None:
        named = ", ".join(map(str, absent[:_MOST_NAMED])) + ", ..." * (len(absent) > _MOST_NAMED)
        waited_s = _hang_after_s if waits else self._patience_s
        wait = f"rank {self._ranks[self._member]} waited {waited_s:g} s for rank{'s' * (len(absent) > 1)} {named}"
        if waits:
            _stop(f"the guard stops the job: {wait} to reach {call}. If that is only slow, raise --hang-after.")
        # The last to arrive still stops before its call, so a wrong one cannot complete.
        if self._patience_s == _FIRST_PATIENCE_S:
            _capture.warn(f"under the guard, {wait} to reach {call}. It goes on, since the call does not block.")
        self._patience_s /= 2

    def _announce(self, seq: int, call: Description) -> bool:
        """Whether this member is the last to arrive."""
        key = (call, current.words)
        line = self._lines.get(key) or remember(self._lines, key, self._line_of(*key))
        self._store.append(f"{self._prefix}/{seq}/calls", line)
        return bool(self._store.add(f"{self._prefix}/{seq}/count", 1) == len(self._ranks))

    def _line_of(self, call: Description, words: Words | None) -> str:
        return json.dumps([self._member, call._replace(subject=None), words]) + "\n"

    def _judge(self, seq: int) -> bytes:
        lines = tuple(sorted(self._store.get(f"{self._prefix}/{seq}/calls").splitlines()))
        error = self._errors.get(lines)
        if error is None:
            entries = sorted(map(json.loads, lines), key=lambda entry: entry[0])
            calls = [
                Description(*call)._replace(subject=_capture.make_subject(*words) if words else None)
                for _, call, words in entries
            ]
            error = remember(self._errors, lines, _capture.first_error(calls, self._ranks) or "")
        verdict = error.encode() or _AGREED
        self._store.set(f"{self._prefix}/{seq}/verdict", verdict)
        # Everyone is past the verdict before this one.
        for key in (f"{seq}/calls", f"{seq}/count", f"{seq - 1}/verdict"):
            self._store.delete_key(f"{self._prefix}/{key}")
        return verdict

    def _await_verdict(self, seq: int, waits: bool) -> bytes | list[int]:
        """Gives the absent ranks if none comes. It polls, as the store's own wait would lock out other threads."""
        key = f"{self._prefix}/{seq}/verdict"
        deadline = time.monotonic() + (_hang_after_s if waits else self._patience_s)
        polls = 0
        while not self._store.check([key]):
            if time.monotonic() > deadline:
                # With nobody absent, the last to arrive has yet to judge, or has died.
                return self._absent_from(seq) or _AGREED
            polls += 1
            if polls > _QUICK_POLLS:
                time.sleep(min(polls * 1e-5, _LONGEST_PAUSE_S))
        return bytes(self._store.get(key))

    def _absent_from(self, seq: int) -> list[int]:
        # Unlike `get`, this does not wait for a key that the last to arrive has just deleted.
        lines = self._store.compare_set(f"{self._prefix}/{seq}/calls", "", "").splitlines()
        present = {json.loads(line)[0] for line in lines}
        return [rank for member, rank in enumerate(self._ranks) if present and member not in present]


def _stop(reason: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    _capture.report_guard_stop(reason)
    # The others may still have to fetch the verdict from a store that lives in this process.
    time.sleep(10 * _LONGEST_PAUSE_S)
    os._exit(1)
