"""Real servers on 127.0.0.1, and a guard that keeps their clients there."""

import re
import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def keep_to_loopback(patch):
    """Refuse to look up or connect to any other host. Returns the list of such attempts."""
    attempts, look_up, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host != "127.0.0.1":
            attempts.append(host)
            raise OSError(f"{host} is not 127.0.0.1")

    patch.setattr(
        socket, "getaddrinfo", lambda host, *rest, **more: check(host) or look_up(host, *rest, **more)
    )
    patch.setattr(socket.socket, "connect", lambda self, address: check(address[0]) or connect(self, address))
    patch.setenv("NO_PROXY", "*")
    patch.setenv("no_proxy", "*")
    return attempts


class Plain(SimpleHTTPRequestHandler):
    """`python -m http.server`, which ignores ranges."""

    def log_message(self, *_):
        pass


class Ranged(Plain):
    def do_GET(self):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not wanted:
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return self.wfile.write(data)


class Unsized(Plain):
    def send_header(self, keyword, value):
        if keyword != "Content-Length":
            super().send_header(keyword, value)


class Dropping(Plain):
    def copyfile(self, source, outputfile):
        outputfile.write(source.read(1000))


@contextmanager
def web_server(folder, handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.handle_error = lambda *_: None  # Clients hang up once they have what they need.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
