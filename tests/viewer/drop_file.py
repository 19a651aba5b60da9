"""drop_file.py WINDOW FILE: drops a file on an X window as a file manager does, by the XDND protocol."""

import ctypes
import sys
from ctypes import Structure, Union, c_char_p, c_int, c_long, c_ulong, c_void_p
from pathlib import Path

SELECTION_REQUEST, SELECTION_NOTIFY, CLIENT_MESSAGE = 30, 31, 33
XDND_VERSION = 5


def event_type(*fields):
    common = [("type", c_int), ("serial", c_ulong), ("sent", c_int), ("display", c_void_p)]
    return type("XEvent", (Structure,), {"_fields_": [*common, *fields]})


def words(names):
    return [(name, c_ulong) for name in names.split()]


class Event(Union):
    _fields_ = (
        ("message", event_type(*words("window kind"), ("format", c_int), ("data", c_long * 5))),
        ("request", event_type(*words("owner requestor selection target property time"))),
        ("notice", event_type(*words("requestor selection target property time"))),
        ("padding", c_long * 24),
    )


x11 = ctypes.CDLL("libX11.so.6")
x11.XOpenDisplay.restype = c_void_p
display = c_void_p(x11.XOpenDisplay(None))
target = int(sys.argv[1])
source = x11.XCreateSimpleWindow(display, c_ulong(x11.XDefaultRootWindow(display)), 0, 0, 1, 1, 0, None, None)


def atom(name):
    return x11.XInternAtom(display, c_char_p(name.encode()), 0)


def send(event):
    x11.XSendEvent(display, c_ulong(target), 0, c_long(0), ctypes.byref(event))


def tell(kind, *data):
    event = Event()
    event.message.type, event.message.window, event.message.kind = CLIENT_MESSAGE, target, atom(kind)
    event.message.format = 32
    event.message.data = (c_long * 5)(source, *data)
    send(event)


x11.XSetSelectionOwner(display, c_ulong(atom("XdndSelection")), c_ulong(source), c_ulong(0))
tell("XdndEnter", XDND_VERSION << 24, atom("text/uri-list"))
tell("XdndPosition", 0, 300 << 16 | 300, 0, atom("XdndActionCopy"))
tell("XdndDrop")

asked = Event()
while asked.request.type != SELECTION_REQUEST:
    x11.XNextEvent(display, ctypes.byref(asked))
request = asked.request
uri = f"{Path(sys.argv[2]).as_uri()}\r\n".encode()
x11.XChangeProperty(display, c_ulong(target), c_ulong(request.property), c_ulong(request.target), 8, 0, uri, len(uri))
answer = Event()
answer.notice.type, answer.notice.requestor, answer.notice.selection = SELECTION_NOTIFY, target, request.selection
answer.notice.target, answer.notice.property = request.target, request.property
send(answer)
while asked.message.type != CLIENT_MESSAGE or asked.message.kind != atom("XdndFinished"):
    x11.XNextEvent(display, ctypes.byref(asked))
