"""Drives headless Chromium through its DevTools protocol, on pipes."""

import base64
import itertools
import json
import select
import subprocess

from support import jobs

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, profile, *flags):
        # The protocol is on descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", "chromium", f"--user-data-dir={profile}"]
        self.process = jobs.start(
            [*command, *FLAGS, *flags], yielding=False, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.ids, self.unread, self.events, self.session = itertools.count(1), b"", [], {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.ask(f"{domain}.enable")

    def close(self):
        jobs.kill(self.process)
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], jobs.PATIENCE_S)[0], "Chromium does not answer"
            piece = self.process.stdout.buffer.raw.read(1 << 20)
            assert piece, "Chromium has ended"
            self.unread += piece
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def ask(self, method, **params):
        number = next(self.ids)
        self.process.stdin.write(json.dumps({"id": number, "method": method, "params": params, **self.session}) + "\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != number:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def told(self, method):
        """The events of this kind since the page was opened."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width, scheme="light"):
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=720, deviceScaleFactor=1, mobile=width < 700)
        self.ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        while not self.told("Page.loadEventFired"):
            self.receive()

    def value_of(self, expression):
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def save_picture(self, path, most_height=4000):
        width, height = self.value_of("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": min(height, most_height), "scale": 1}
        picture = self.ask("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))
