"""Enough of the Hub's HTTP interface, on 127.0.0.1, for the real client to push and to download."""

import base64
import json
import re
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_REPO = r"([^/]+/[^/]+)"


@contextmanager
def loopback_hub():
    """Yields the address, and the repositories as {repo id: {file name: content}}."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repos = {}
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.address, server.repos
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            self.server.repos.setdefault(repo, {})
            return self._json({"url": f"{self.server.address}/{repo}"})
        if self.path == "/api/validate-yaml":
            return self._json({})
        repo, action = re.match(rf"/api/models/{_REPO}/(\w+)/", self.path).groups()
        if action == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self._json(
                {"files": [{"path": file["path"], **mode} for file in json.loads(body)["files"]]}
            )
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                self.server.repos[repo][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.server.repos[repo][line["value"]["path"]]
        commit = self._commit(repo)
        return self._json({"commitUrl": f"{self.server.address}/{repo}/commit/{commit}", "commitOid": commit})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if match := re.fullmatch(rf"/api/models/{_REPO}(/revision/\w+)?", path):
            return self._json({"id": match[1], "sha": self._commit(match[1])})
        if match := re.fullmatch(rf"/api/models/{_REPO}/tree/\w+", path):
            files = self.server.repos[match[1]].items()
            return self._json(
                [
                    {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
                    for name, data in files
                ]
            )
        match = re.fullmatch(rf"/{_REPO}/resolve/\w+/(.+)", path)
        data = match and self.server.repos[match[1]].get(match[2])
        if data is None:
            return self._send(404, b"", {"X-Error-Code": "EntryNotFound"})
        return self._send(
            200, data, {"ETag": sha1(data).hexdigest(), "X-Repo-Commit": self._commit(match[1])}
        )

    do_HEAD = do_GET

    def _commit(self, repo):
        return sha1(repr(sorted(self.server.repos[repo].items())).encode()).hexdigest()

    def _json(self, value):
        self._send(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
