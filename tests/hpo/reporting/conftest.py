import os
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture
def serve():
    started = []

    def start(storage, *flags, **variables):
        command = [sys.executable, "-m", "hpo", "dashboard", "--port", "0", *flags]
        environment = os.environ | {"HPO_STORAGE": storage} | variables
        started.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        return started[-1].stdout.readline().decode().strip()

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def proxy():
    """Starts one that takes `prefix` off each path and replaces Host, as nginx does by default."""
    started = []

    def start(port, prefix=""):
        class Proxy(BaseHTTPRequestHandler):
            def do_GET(self):
                if not self.path.startswith(prefix):
                    return self.send_error(404)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = dict(self.headers) | {"Host": f"127.0.0.1:{port}"}
                path = self.path.removeprefix(prefix)
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request(self.command, path, body, headers)
                    reply = connection.getresponse()
                    status, body, headers = reply.status, reply.read(), reply.getheaders()
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

        started.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}{prefix}/"

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def errors(page):
    """What the page has thrown or logged as an error. A test takes out any that it expects."""
    found = []
    page.on("console", lambda message: message.type == "error" and found.append(message.text))
    page.on("pageerror", lambda error: found.append(str(error)))
    yield found
    assert not found
