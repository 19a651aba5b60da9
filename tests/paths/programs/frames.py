"""Calls a library without the GIL from awkward places, and prints the stack that Python itself reports for each."""

import asyncio
import ctypes
import json
import os
import sys
import threading

library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
library.lib_start()
expected = []


def noted():
    frames = []
    frame = sys._getframe(1)
    while frame:
        if not frame.f_code.co_filename.startswith(os.path.dirname(os.__file__)):
            frames.append((os.path.basename(frame.f_code.co_filename), frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    expected.append(frames)
    return library.lib_norm


class Model:
    noted()()

    def __init__(self):
        noted()()

    def batches(self):
        yield noted()()
        yield noted()()


async def later():
    await asyncio.sleep(0)
    noted()()


def größe():
    for _ in range(2):
        try:
            noted()()
            raise KeyError
        except KeyError:
            noted()()
        finally:
            noted()()


# Often enough for the interpreter to specialise the calls.
for _ in range(12):
    list(Model().batches())
    sorted([1], key=lambda _: noted()())
größe()
asyncio.run(later())
thread = threading.Thread(target=größe)
thread.start()
thread.join()
# Each piece of code is freed before the next is made, and may get its address.
for gap in (0, 1, 2, 3, 130, 300, 5000):
    for name in ("cell.py", "zelle_ä.py", "セル.py", "🐍.py"):
        exec(compile("x = 0\n" + "\n" * gap + "noted()()", name, "exec"))
exec(compile("x = 0\n" * 400 + "while x < 2:\n    x += 1\n" + "\n" * 200 + "    noted()()", "long.py", "exec"))
library.lib_end()
print(json.dumps(expected))
