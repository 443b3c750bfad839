"""A tab of Chromium with no debugger on its scripts.

Playwright's makes each `Error` record its stack, for which the dashboard's bundle is parsed again.
That takes 0.6 s of a first opening, which no user spends.
"""

import itertools
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import IO, Any

COMMAND = (  # the protocol is read from descriptor 3, and written to 4
    "exec chromium --headless --no-sandbox --window-size=1280,800 --remote-debugging-pipe "
    '--user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1'
)
PATIENCE_SECONDS = 60


class Tab:
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies, self._numbers = requests, replies, itertools.count()
        self._session = dict[str, str]()
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method: str, **params: object) -> Any:
        request = {"id": next(self._numbers), "method": method, "params": params}
        self._requests.write(json.dumps(request | self._session).encode() + b"\0")
        self._requests.flush()
        while True:
            characters = itertools.takewhile(b"\0".__ne__, iter(lambda: self._replies.read(1), b""))
            if (reply := json.loads(b"".join(characters))).get("id") == request["id"]:
                return reply.get("result", {})

    def wait_for(self, expression: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (
            not self.call("Runtime.evaluate", expression=expression).get("result", {}).get("value")
        ):
            if time.monotonic() > deadline:
                raise TimeoutError(expression)
            time.sleep(0.02)

    def open(self, url: str, until: str = "true") -> None:
        self.call("Page.navigate", url=url)
        self.wait_for(until)


@contextmanager
def new_tab() -> Iterator[Tab]:
    """In a browser of its own, with an empty cache."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = "sh", "-c", COMMAND, profile
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            assert browser.stdin and browser.stdout
            try:
                yield Tab(browser.stdin, browser.stdout)
            finally:
                browser.terminate()
