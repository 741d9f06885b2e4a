"""`view`, always on a free loopback port and with a UI address of the test's own."""

import contextlib
import functools
import gzip
import http.client
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import webbrowser
from urllib.parse import unquote, urlsplit

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.support.zstd import zstd
from spanfold.viewer import instructions, origin_of, ui_address
from tests.support import FIXTURES, shared
from tests.traces import profile_of, span

TRACE = FIXTURES / "tiny-transformer.json.gz"
UI = "http://ui.invalid"  # only ever a header's value


@contextlib.contextmanager
def viewing(source, ui, scratch, *options):
    command = [sys.executable, "-m", "spanfold", "view", source, "--ui", ui, "--port", "0", "--no-browser"]
    command += options
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            lines = [process.stdout.readline().strip() for _ in range(4)]
            yield process, lines[1], lines[3]
        finally:
            process.kill()


def trace_url(address):
    return urlsplit(unquote(address.partition("?url=")[2]))


def ask(url, method="GET", path=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", url.port, timeout=60)) as connection:
        connection.request(method, path or url.path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()


def test_one_file_is_served_as_it_is_to_one_origin(tmp_path):
    (source := tmp_path / "a b#é.pftrace").write_bytes(content := bytes(range(256)) * 9000)
    with viewing(source, UI, tmp_path) as (process, address, ssh):
        url = trace_url(address)
        assert url.hostname == "127.0.0.1"
        assert ssh.startswith(f"ssh -N -L {url.port}:127.0.0.1:{url.port} ")
        for path in ("/", "/status", "/a%20b%23%C3%A9.pftrace", f"{url.path}/..", f"{url.path}x"):
            assert ask(url, path=path) == (404, None, b"")
        assert ask(url, "POST", "/status", Origin=UI)[0] == 404
        assert ask(url, Origin="http://other.invalid") == (404, None, b"")
        assert ask(url, Host="other.invalid") == (404, None, b"")
        assert ask(url, "OPTIONS", Origin=UI) == (204, UI, b"")
        assert ask(url) == (200, None, content)
        assert ask(url, Origin=UI) == (200, UI, content)
        assert process.wait(60) == 0


def test_a_killed_viewer_leaves_no_file(tmp_path):
    with viewing(TRACE, UI, tmp_path) as (_, address, _):
        assert ask(trace_url(address))[0] == 200
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ("a.parquet", ["--steps", "1-", "--group-tracks"]),
        ("a.pftrace", ["--steps", "1-", "--group-tracks"]),
        ("a.pftrace", ["--redact"]),
    ],
)
def test_options_serve_what_convert_writes_with_them(tmp_path, stored, options):
    events = [span(f"ProfilerStep#{n}", 10 * n, 9, args={"note": "mine"}) for n in range(3)]
    profile_of(tmp_path, events, host_name="gpu-7").write(tmp_path / stored)
    assert main(["convert", str(tmp_path / stored), *options, "-o", str(tmp_path / "b.pftrace")]) == 0
    with viewing(tmp_path / stored, UI, tmp_path, *options) as (_, address, _):
        assert ask(trace_url(address))[2] == (tmp_path / "b.pftrace").read_bytes()


@pytest.mark.parametrize("compressed", [False, True])
def test_the_function_opens_the_browser_at_what_convert_writes(tmp_path, monkeypatch, compressed):
    profile, answers, answered = spanfold.read(FIXTURES / "kt/lora.json"), [], threading.Event()
    profile.write(tmp_path / "a.pftrace")
    expected = (tmp_path / "a.pftrace").read_bytes()
    (tmp_path / "a.pftrace.zst").write_bytes(zstd.compress(expected))

    def fetch(address):
        answers.append(ask(trace_url(address), Origin=UI))
        answered.set()

    monkeypatch.setenv("BROWSER", "unused")
    monkeypatch.setattr(webbrowser, "open", fetch)
    spanfold.view(tmp_path / "a.pftrace.zst" if compressed else profile, ui=UI, port=0)
    assert answered.wait(60)
    assert answers == [(200, UI, expected)]


def test_a_taken_port_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["view", str(TRACE), "--ui", UI, "--port", str(port), "--no-browser"]) == 2
    error = capsys.readouterr().err
    assert f"port {port}" in error
    assert "--port" in error


@pytest.mark.parametrize(
    ("name", "ui", "message"),
    [
        ("empty.pftrace", UI, "the file is empty"),
        ("missing.pftrace", UI, "cannot read it"),
        ("empty.pftrace", "ui.invalid", "not the address of a Perfetto UI"),
        ("empty.pftrace", "http://ui.invalid:port", "not the address of a Perfetto UI"),
    ],
)
def test_refusals(tmp_path, capsys, name, ui, message):
    (tmp_path / "empty.pftrace").touch()
    assert main(["view", str(tmp_path / name), "--ui", ui, "--port", "0", "--no-browser"]) == 2
    assert message in capsys.readouterr().err


def test_addresses():
    assert origin_of("HTTPS://UI.invalid:443/perfetto/") == "https://ui.invalid"
    assert ui_address(f"{UI}/v1#!/viewer", "http://h/t") == f"{UI}/v1/#!/?url=http%3A%2F%2Fh%2Ft"
    assert "-L 9001:127.0.0.1:9100 " in instructions(UI, 9001, 9100)


def test_the_perfetto_ui_loads_the_trace_from_another_origin(browser, tmp_path):
    find = ["node", "-p", "require(process.argv[1]).uiRoot()", shared("tools/perfetto-dist.cjs")]
    root = subprocess.run(find, capture_output=True, text=True, check=True).stdout.strip()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    events = json.loads(gzip.decompress(TRACE.read_bytes()))["traceEvents"]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ui = f"http://127.0.0.1:{server.server_port}/?testing=1"
        page = browser.new_page(service_workers="block")
        try:
            with viewing(TRACE, ui, tmp_path) as (process, address, _):
                page.goto(address)
                page.wait_for_function("() => Boolean(window.app?.trace)", timeout=90_000)
                found = page.evaluate("""async () => {
                    const rows = await app.trace.engine.query("select id from slice where name = 'aten::mm'");
                    return rows.numRows();
                }""")
                assert found == sum(event.get("name") == "aten::mm" for event in events) > 0
                assert process.wait(60) == 0
        finally:
            page.close()
            server.shutdown()
