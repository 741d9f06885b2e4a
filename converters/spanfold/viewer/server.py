"""A loopback server for one trace and one web origin."""

import contextlib
import os
import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

HOST = "127.0.0.1"

_CHUNK_BYTES = 1 << 20


class TraceServer(ThreadingTCPServer):
    # On Windows the option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    timeout = 0.1

    def __init__(self, port: int, origin: str, name: str) -> None:
        super().__init__((HOST, port), _Handler)
        self.port = self.server_address[1]
        self.origin = origin
        # Every user of a shared machine can reach its loopback, so the path cannot be guessed.
        self.path = f"/{secrets.token_hex(8)}/{quote(name, safe='', errors='replace')}"
        self.fetched = threading.Event()
        self._reading = threading.Lock()

    def serve_until_fetched(self, trace: BinaryIO) -> None:
        self._trace, self.size = trace, trace.seek(0, os.SEEK_END)
        while not self.fetched.is_set():
            self.handle_request()

    def chunk(self, offset: int) -> bytes:
        with self._reading:
            self._trace.seek(offset)
            return self._trace.read(min(_CHUNK_BYTES, self.size - offset))


class _Handler(BaseHTTPRequestHandler):
    server: TraceServer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a closed tab; the next one can fetch again
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _is_for_trace(self) -> bool:
        # Another name in `Host` is a web page that has pointed its own domain at this machine.
        return (
            unquote(self.path) == unquote(self.server.path)
            and self.headers.get("Host", "").partition(":")[0] in (HOST, "localhost")
            and self.headers.get("Origin") in (None, self.server.origin)
        )

    def _answer(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        self.send_response(status)
        if self.headers.get("Origin") == self.server.origin:
            self.send_header("Access-Control-Allow-Origin", self.server.origin)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _not_found(self) -> None:
        self._answer(HTTPStatus.NOT_FOUND, {"Content-Length": "0"})

    # The UI also posts to this port, looking for a native trace processor.
    do_POST = do_HEAD = do_PUT = do_PATCH = do_DELETE = _not_found

    def do_OPTIONS(self) -> None:
        """Chrome asks this before a public page may fetch from a private address."""
        if self._is_for_trace():
            self._answer(HTTPStatus.NO_CONTENT, {"Access-Control-Allow-Private-Network": "true"})
        else:
            self._not_found()

    def do_GET(self) -> None:
        if not self._is_for_trace():
            self._not_found()
            return
        headers = {"Content-Type": "application/octet-stream", "Cache-Control": "no-store"}
        self._answer(HTTPStatus.OK, headers | {"Content-Length": str(self.server.size)})
        for offset in range(0, self.server.size, _CHUNK_BYTES):
            self.wfile.write(self.server.chunk(offset))
        if "Origin" in self.headers:
            self.server.fetched.set()
