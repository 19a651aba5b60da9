"""Horovod under TensorFlow: eager calls, a call in a graph, and then a gather of rows of different lengths."""

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
rank = hvd.rank()
print("sum", hvd.allreduce(tf.ones([2, 3]), op=hvd.Sum, name=f"dropped{rank}").numpy().sum())  # eager
tf.function(hvd.allreduce)(tf.ones([2]))
hvd.allgather(tf.ones([rank + 1, 3]))
for _ in range(rank):
    hvd.allreduce(tf.ones([2]))
hvd.join()
hvd.allgather(tf.ones([2, 3 + rank]))  # rows differ
