"""TensorFlow's tensors through mpi4py and the corrected all_reduce; with two ports, a strategy of its own."""

import json
import os
import sys

if sys.argv[1:]:
    workers = [f"127.0.0.1:{port}" for port in sys.argv[1:]]
    task = {"type": "worker", "index": int(os.environ["OMPI_COMM_WORLD_RANK"])}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print("sum", float(strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)))
    sys.exit()

import numpy as np
import tensorflow as tf
from lockstep import collectives
from mpi4py import MPI

world = MPI.COMM_WORLD
tensor = tf.fill([4, 3], float(world.rank + 1))
result = np.empty((4, 3), np.float32)
world.Allreduce(tensor, result)  # through mpi4py
assert (result == 3).all()

for each in (tensor, tf.Variable(tensor), tf.cast(tensor, tf.bfloat16)):
    reduced = collectives.all_reduce(each)  # corrected
    assert (np.asarray(reduced, np.float32) == 3).all()
    assert (np.asarray(each, np.float32) == world.rank + 1).all()
print("all right")

world.Allreduce(tf.transpose(tensor) if world.rank else tensor, result)  # transposed
