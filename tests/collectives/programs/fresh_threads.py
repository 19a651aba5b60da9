"""Works on the stand-in's GPU 1 from threads that have no device, and prints which GPUs then have a context."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from lockstep import collectives as lc
from memories import Placed, StandIn, values_of


def on_a_fresh_thread(work):
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(lambda: (work(), StandIn.cuda.stand_in_thread_has_device())[1]).result()


def gather():
    values = np.arange(6.0).reshape(2, 3)
    results.append(lc.all_gather(Placed(values, "float64", ([1, 0], [2, 1], [0, 0], 0), StandIn)))
    assert np.array_equal(values_of(results[0]).ravel(), values.ravel())


StandIn.load()
assert lc.world().size == 1
results = []
on_a_fresh_thread(gather)
on_a_fresh_thread(results.clear)
print(json.dumps([ordinal for ordinal in range(2) if StandIn.cuda.stand_in_has_context(ordinal)]))
