"""ProcessGroupNCCL and the streams of torch.cuda, for CPU tensors over the stand-ins.

libnccl_stand_in.so and libwatchdog_abort.so must be preloaded. Only collectives run on the streams, so a program must
synchronise before it touches their tensors.
"""

from torch_stand_in.process_group import BACKEND
from torch_stand_in.streams import CUDAGraph, Stream, graph, stream, synchronize

__all__ = ["BACKEND", "CUDAGraph", "Stream", "graph", "stream", "synchronize"]
