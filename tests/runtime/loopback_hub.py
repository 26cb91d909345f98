"""Enough of the Hub's HTTP interface, on 127.0.0.1, for the real client to push and to download."""

import base64
import json
import re
import threading
from contextlib import contextmanager
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

_REPO = r"([^/]+/[^/]+)"
_ROUTE = (
    r"(/api)?/(models/|(?P<kind>datasets/))?(?P<repo>[^/]+/[^/]+)"
    r"(/(?P<action>revision|tree|resolve)/(?P<revision>\w+)(/(?P<name>.*))?)?"
)


class LoopbackHub(ThreadingHTTPServer):
    """`repos` is {repo id: {file name: content}}, and a data set's id begins with `datasets/`.

    To change a repository's files is to commit; its earlier commits stay readable. `requests` lists the
    (method, path) of every request. The hub unpacks as `address, repos`.

    `credentials` has the Authorization headers that came with reads of each repository. The files of a
    repository in `gates` need the token given there, and one in `unlisted` serves files and nothing else.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.commits, self.requests = {}, {}, []
        self.credentials, self.gates, self.unlisted = {}, {}, set()

    def __iter__(self):
        return iter((self.address, self.repos))


@contextmanager
def loopback_hub():
    with LoopbackHub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.command, self.path))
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
        self.server.requests.append((self.command, self.path))
        url = urlsplit(self.path)
        route = re.fullmatch(_ROUTE, unquote(url.path))
        if not route:
            return self._missing("EntryNotFound")
        repo = (route["kind"] or "") + route["repo"]
        if repo not in self.server.repos:
            return self._missing("RepoNotFound")
        credential = self.headers["Authorization"]
        self.server.credentials.setdefault(repo, set()).add(credential)
        if repo in self.server.unlisted and route["action"] != "resolve":
            return self._send(404, b"", {})
        token = self.server.gates.get(repo)
        if token and route["action"] == "resolve" and credential != f"Bearer {token}":
            return self._send(403, b"", {"X-Error-Code": "GatedRepo", "X-Error-Message": "Ask the owner."})
        commit = route["revision"] if route["revision"] in self.server.commits else self._commit(repo)
        files, name = self.server.commits[commit], route["name"] or ""
        if route["action"] == "tree":
            entries = _tree(files, name, recursive="recursive=true" in url.query.lower())
            return self._json(entries) if entries or not name else self._missing("EntryNotFound")
        if route["action"] != "resolve":
            return self._json({"id": route["repo"], "sha": commit})
        headers = {"X-Repo-Commit": commit}
        if name not in files:
            return self._send(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        data = files[name]
        headers["ETag"] = sha1(data).hexdigest()
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            return self._send(206, data[int(wanted[1]) : int(wanted[2]) + 1], headers)
        return self._send(200, data, headers)

    do_HEAD = do_GET

    def _commit(self, repo):
        files = dict(self.server.repos[repo])
        commit = sha1(repr(_tree(files, "", recursive=True)).encode()).hexdigest()
        self.server.commits[commit] = files
        return commit

    def _missing(self, code):
        self._send(404, b"", {"X-Error-Code": code})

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


def _tree(files, folder, recursive):
    entries = {}
    for name, data in files.items():
        entries[name] = {"type": "file", "size": len(data), "oid": sha1(data).hexdigest()}
        for parent in PurePosixPath(name).parents[:-1]:
            entries[str(parent)] = {"type": "directory", "size": 0, "oid": "0" * 40}
    return [
        {"path": name, **entry}
        for name, entry in sorted(entries.items())
        if PurePosixPath(folder) in PurePosixPath(name).parents[: None if recursive else 1]
    ]
