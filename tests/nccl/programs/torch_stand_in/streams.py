import contextlib
import ctypes
from unittest import mock

from bindings import made_by, ok

# The process's global scope has Lockstep's hooks, as a library that is linked to NCCL would.
library = ctypes.CDLL(None)


class Stream:
    def __init__(self, is_default=False):
        self.handle = None if is_default else made_by(library.cuStreamCreate, 1)
        self.is_capturing = False

    def record_event(self):
        event = made_by(library.cuEventCreate, 0)
        ok(library.cuEventRecord(event, self.handle))
        return event

    def wait_event(self, event):
        ok(library.cuStreamWaitEvent(self.handle, event, 0))

    def synchronize(self):
        ok(library.cuStreamSynchronize(self.handle))


_streams = [Stream(is_default=True)]


def current_stream():
    return _streams[-1]


@contextlib.contextmanager
def stream(chosen):
    _streams.append(chosen)
    yield
    _streams.pop()


def synchronize():
    ok(library.cuCtxSynchronize())


class CUDAGraph:
    runnable = None

    def replay(self):
        ok(library.cuGraphLaunch(self.runnable, current_stream().handle))

    def reset(self):
        ok(library.cuGraphExecDestroy(self.runnable))


@contextlib.contextmanager
def graph(recorded):
    synchronize()
    capturing, captured = Stream(), ctypes.c_void_p()
    capturing.is_capturing = True
    ok(library.cuStreamBeginCapture_v2(capturing.handle, 0))
    in_capture = {"is_initialized": lambda: True, "is_current_stream_capturing": lambda: current_stream().is_capturing}
    with stream(capturing), mock.patch.multiple("torch.cuda", **in_capture):
        yield
    ok(library.cuStreamEndCapture(capturing.handle, ctypes.byref(captured)))
    recorded.runnable = made_by(library.cuGraphInstantiateWithFlags, captured, ctypes.c_ulonglong(0))
