"""Reduces a strided tensor of many chunks on the GPU stand-in, and prints what the stand-in saw."""

import json

import numpy as np
from lockstep import collectives as lc
from memories import Placed, StandIn

StandIn.load()
values = np.arange(2000.0).reshape(40, 50)
x = lc.all_reduce(Placed(values, "float64", ([1, 0], [2, -1], [0, 0], 0), StandIn), chunk_bytes=1024)
assert np.array_equal(x.values(), values * lc.world().size)
if lc.world().rank == 0:
    seen = {
        "pinned_bytes": StandIn.cuda.stand_in_pinned_bytes(),
        "overlapped": StandIn.cuda.stand_in_overlapped_waits(),
    }
    print(json.dumps(seen))
