"""Runs a PyTorch script so that its tensors are read as a GPU's are, by kernels on the stand-in's default stream.

usage: as_if_on_a_gpu.py queued|waited SCRIPT ARGUMENT...

"waited" is for a script that computes on the host, and so cannot leave the kernels to run later.
"""

import ctypes
import os
import runpy
import sys

from lockstep import _capture
from lockstep.hooks.torch_distributed import payload

_, mode, *sys.argv = sys.argv
driver = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
# All memory counts as pinned, which a kernel can read.
assert driver.cuMemHostRegister_v2(ctypes.c_void_p(1), ctypes.c_size_t(2**63), 0) == 0
payload._stream_of = lambda tensor: 0

if mode == "waited":
    record_input = _capture.record_input
    _capture.record_input = lambda *arguments: (record_input(*arguments), driver.cuStreamSynchronize(None))

sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
