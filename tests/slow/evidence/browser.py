"""Drives a headless Chromium over a pipe, by the DevTools protocol, in a namespace that has no network."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

from tests.support.programs import program
from tests.support.waiting import until

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --disable-smooth-scrolling --remote-debugging-pipe"""
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27}


@contextmanager
def chromium(profile):
    is_root = os.geteuid() == 0
    isolate = ["unshare", "--net", *([] if is_root else ["--map-current-user"])]
    command = [
        program("chromium"),
        *_FLAGS.split(),
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * is_root,
    ]
    on_pipes = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with subprocess.Popen(
        [*isolate, *on_pipes, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as p:
        yield Browser(p)  # it exits when its pipe closes


class Browser:
    def __init__(self, process):
        self._process, self._ids, self._unread, self._session = process, count(1), b"", {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has exited"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, path, *, scheme="light", width=1280, height=800):
        """Returns the milliseconds from the start of navigation until the page was first drawn whole."""
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        until(lambda: self.js("1") and self.heard("Page.loadEventFired"))
        return self.js(
            "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        )

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def js(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.js(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def click(self, selector):
        box = self.js(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def press(self, *keys, shift=False):
        for key in keys:
            text = {"text": key} if len(key) == 1 else {"text": "\r"} if key == "Enter" else {}
            common = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0), "modifiers": 8 * shift}
            self.call("Input.dispatchKeyEvent", type="keyDown", **common, **text)
            self.call("Input.dispatchKeyEvent", type="keyUp", **common)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
