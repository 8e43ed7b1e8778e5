"""A model hub on loopback, and a guard that lets a program reach nothing else."""

import hashlib
import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_guarded: list[StandInHub] = []


def _guard(event: str, arguments: tuple) -> None:
    """Python calls this before any thread looks a host up or connects to it."""
    if _guarded and event in ("socket.getaddrinfo", "socket.connect"):
        address = arguments[1] if event == "socket.connect" else arguments
        if tuple(address[:2]) != _guarded[0].server_address:
            _guarded[0].blocked.append(address[0])
            raise OSError(f"the test blocks {address[0]}")


sys.addaudithook(_guard)


class StandInHub(HTTPServer):
    """Serves the files in `root/OWNER/MODEL/COMMIT/`. The commit that sorts last is `main`."""

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.asked: list[str] = []
        self.agents: set[str] = set()
        self.blocked: list[str] = []

    @contextmanager
    def alone(self) -> Iterator[StandInHub]:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        _guarded.append(self)
        try:
            yield self
        finally:
            _guarded.clear()
            self.shutdown()
            self.server_close()

    def commit(self, owner: str, model: str, revision: str = "main") -> Path | None:
        pattern = "*" if revision == "main" else revision
        return max((self.root / owner / model).glob(pattern), default=None)


class _Handler(BaseHTTPRequestHandler):
    server: StandInHub

    def do_GET(self) -> None:
        self.server.asked.append(path := unquote(urlsplit(self.path).path))
        self.server.agents.add(self.headers["User-Agent"])
        match path.split("/")[1:]:
            case ["api", "models", owner, model, "tree", revision]:
                folder = self.server.commit(owner, model, revision)
                files = [
                    {"type": "file", "path": file.name, "size": 1, "oid": "0"}
                    for file in (folder.iterdir() if folder else ())
                ]
                self._send(folder, json.dumps(files).encode())
            case [owner, model, "resolve", revision, name]:
                folder = self.server.commit(owner, model, revision)
                found = folder and (folder / name).exists()
                self._send(folder, (folder / name).read_bytes() if found else None)
            case _:
                self._send(None, None)

    do_HEAD = do_POST = do_GET

    def _send(self, folder: Path | None, content: bytes | None) -> None:
        self.send_response(200 if folder and content else 404)
        if not (folder and content):
            self.send_header("X-Error-Code", "EntryNotFound" if folder else "RepoNotFound")
        if folder:
            self.send_header("X-Repo-Commit", folder.name)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content or b"")

    def log_message(self, *_: object) -> None:
        pass
