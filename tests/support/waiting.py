"""Waits for something that another process brings about."""

import os
import time

PATIENCE_S = float(os.environ.get("LOCKSTEP_TEST_PATIENCE_S", 120))


def wait_until(condition, describe=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {PATIENCE_S:g} s\n{describe()}"
        time.sleep(0.01)
    return result
