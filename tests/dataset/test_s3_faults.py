"""S3 against a small server on loopback that misbehaves on request."""

import gc
import hashlib
import http.server
import os
import re
import threading
import time

import pytest

import spanfold
from spanfold import SpanfoldError
from spanfold.support import files
from tests.dataset.runs import trace
from tests.servers import HOST, aws_environment

URL, KEY = "s3://bucket/t", "/bucket/t"
SPANS = 9000  # more than one ranged read


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.fault(self) or self.usual()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", f'"{hashlib.sha1(self.server.objects.get(self.path, b"")).hexdigest()}"')
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def usual(self):
        if self.path.endswith("?uploads"):
            return (
                200,
                b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>",
            )
        if self.path != KEY:
            return 200, b""
        if (content := self.server.objects.get(self.path)) is None:
            return 404, b""
        if self.command == "HEAD":
            return 200, content
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        return (206, content[first : last + 1]) if first < len(content) else (416, b"")

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.requests, server.objects, server.fault = [], {KEY: trace("a", spans=SPANS)}, lambda _: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in aws_environment(tmp_path, server.server_port).items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


def on_reads(server, numbers, fault):
    """Call `fault` for these GET requests, counted from 1. If it returns a reply, that is sent."""
    server.fault = lambda request: fault() if request.command == "GET" and reads(server) in numbers else None


def reads(server):
    return server.requests.count(f"GET {KEY}")


@pytest.mark.parametrize("replacement", [{KEY: trace("b", spans=SPANS)}, {KEY: trace("b")}, {}])
def test_an_object_that_changes_during_a_read_is_refused(server, replacement):
    on_reads(server, [2], lambda: setattr(server, "objects", replacement))
    with pytest.raises(SpanfoldError, match=f"^{URL}: the object changed while it was being read"):
        spanfold.read(URL)


def test_a_stored_profile_that_changes_between_scans_is_refused(server, tmp_path):
    builder = spanfold.Builder("test")
    builder.total(os.urandom(6 << 20).hex(), duration_ns=1)
    builder.build().write(tmp_path / "t.parquet")
    server.objects[KEY] = (tmp_path / "t.parquet").read_bytes()
    profile = spanfold.read(URL)
    server.objects[KEY] = bytes(len(server.objects[KEY]))
    with pytest.raises(SpanfoldError, match=f"^{URL}: the object changed"):
        profile.write(tmp_path / "t.arrow")


@pytest.mark.parametrize(
    ("count", "fault"), [(1, lambda: (206, b"")), (4, lambda: (503, b"")), (1, lambda: time.sleep(4.5))]
)
def test_a_passing_fault_is_outlasted(server, count, fault):
    on_reads(server, range(2, 2 + count), fault)
    assert spanfold.read(URL).table.num_rows == SPANS


@pytest.mark.parametrize("attempts", [2, 3])
@pytest.mark.parametrize("reply", [(206, b""), (206, b"short"), (503, b""), (500, b"")])
def test_a_lasting_fault_is_blamed_on_the_server(server, monkeypatch, reply, attempts):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(attempts))
    on_reads(server, range(2, 99), lambda: reply)
    with pytest.raises(SpanfoldError, match=f"^{URL}: cannot read it: .*server is up.*AWS_MAX_ATTEMPTS$"):
        spanfold.read(URL)
    assert reads(server) == 1 + attempts


@pytest.mark.parametrize("content", [b"\xf9", b"a\xf8"])
def test_the_last_byte_may_be_any(server, monkeypatch, content):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    server.objects[KEY] = content
    assert files.open_input(URL).read() == content


def test_a_number_of_attempts_must_be_one(server, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "many")
    with pytest.raises(SpanfoldError, match="AWS_MAX_ATTEMPTS is 'many'"):
        spanfold.read(URL)


def test_credentials_that_are_limited_to_a_prefix_can_write(server):
    server.fault = lambda request: None if request.path.startswith("/bucket/mine/") else (403, b"")
    with files.replacing("s3://bucket/mine/t") as stream:
        stream.write(b"content")
    assert server.requests[-1] == "POST /bucket/mine/t?uploadId=1"
    with pytest.raises(SpanfoldError, match="access denied"), files.replacing("s3://bucket/theirs/t"):
        pass


def test_an_upload_that_fails_half_way_is_not_completed(server):
    full = 403, b"<Error><Code>QuotaExceeded</Code><Message>no room</Message></Error>"
    server.fault = lambda request: full if "partNumber=2" in request.path else None
    with pytest.raises(SpanfoldError, match="no room"), files.replacing("s3://full/t") as stream:
        stream.write(bytes(45 << 20))
    gc.collect()
    assert [each for each in server.requests if each.startswith("POST")] == ["POST /full/t?uploads"]
