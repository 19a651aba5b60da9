"""Waits for something that another process brings about."""

import os
import time

from support.jobs import PATIENCE_S, Hung, where_ranks_stand


def wait_until(condition, describe=lambda: "", timeout=PATIENCE_S):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Hung(f"still waiting after {timeout:g} s\n{where_ranks_stand(os.getpid())}\n{describe()}")
        time.sleep(0.01)
    return result
