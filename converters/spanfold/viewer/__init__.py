"""`spanfold.view`: hand a trace to the Perfetto UI."""

import getpass
import os
import shutil
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import PurePath
from typing import BinaryIO, cast
from urllib.parse import quote, urlsplit

from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.producers.private import without_hosts
from spanfold.support.files import Location, describe, open_input, reading, writing
from spanfold.support.text import printable
from spanfold.viewer.server import HOST, TraceServer
from spanfold.writers import FORMATS, check_clock
from spanfold.writers.flame import draw

PUBLIC_UI = "https://ui.perfetto.dev"
# The public UI's content security policy lets it fetch from no other local port.
UI_PORT = 9001

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PERFETTO_SUFFIXES = tuple(suffix + more for suffix in FORMATS["perfetto"] for more in ("", ".gz", ".zst"))


def view(
    profile: Profile | Location,
    *,
    ui: str = PUBLIC_UI,
    port: int = UI_PORT,
    open_browser: bool = True,
    clock_mhz: float | None = None,
    group_tracks: bool = False,
) -> None:
    """Open a profile or a .pftrace in the Perfetto UI at `ui`, and return once the UI has fetched it.

    The trace is served on 127.0.0.1 at `port`, or at any free port for 0, and its address is printed.
    `clock_mhz` and `group_tracks` are as for `Profile.write`.
    """
    if isinstance(profile, Profile):
        show("", lambda: profile, ui, port, open_browser, clock_mhz, group_tracks)
    elif isinstance(profile, str | os.PathLike) and is_perfetto(os.fspath(profile)) and not group_tracks:
        show(os.fspath(profile), None, ui, port, open_browser, clock_mhz, group_tracks)
    else:
        raise SpanfoldError(
            "view takes a profile or, to show as it is, the path of a .pftrace; "
            "get a profile from spanfold.read"
        )


def is_perfetto(location: str) -> bool:
    return location.lower().endswith(_PERFETTO_SUFFIXES)


def show(
    location: str,
    read: Callable[[], Profile] | None,
    ui: str,
    port: int,
    open_browser: bool,
    clock_mhz: float | None,
    group_tracks: bool,
) -> None:
    """Serve the profile that `read` gives, or without `read` the file at `location` as it is."""
    check_clock(clock_mhz)
    origin = origin_of(ui)
    name = PurePath(location).name.partition(".")[0] or "trace"
    # The port comes first, so that a taken one is reported before a long conversion.
    with _listening(port, origin, f"{name}.pftrace") as server, ExitStack() as files:
        trace = _converted(read(), clock_mhz, group_tracks, files) if read else _as_it_is(location, files)
        browser_port = UI_PORT if origin == PUBLIC_UI else server.port
        address = ui_address(ui, f"http://{HOST}:{browser_port}{server.path}")
        print(instructions(address, browser_port, server.port), flush=True)
        if open_browser and browser_port == server.port and _has_browser():
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        server.serve_until_fetched(trace)
    print("The UI has the trace.")


def origin_of(ui: str) -> str:
    """The `Origin` that a browser sends from the page at `ui`."""
    with suppress(ValueError):
        parts = urlsplit(ui.strip())
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname.encode("idna").decode()
            port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
            return f"{parts.scheme}://{host}{port}"
    raise SpanfoldError(f"{ui!r} is not the address of a Perfetto UI; write it as in http://localhost:10000")


def ui_address(ui: str, trace_url: str) -> str:
    parts = urlsplit(ui.strip())
    path = parts.path if parts.path.endswith(("/", ".html")) else f"{parts.path}/"
    return parts._replace(path=path, fragment=f"!/?url={quote(trace_url, safe='')}").geturl()


def instructions(address: str, browser_port: int, port: int) -> str:
    machine = socket.gethostname()
    with suppress(OSError, KeyError):  # a container's user may have no name
        machine = f"{getpass.getuser()}@{machine}"
    when = "Over SSH" if browser_port == port else f"This UI reads only from port {browser_port}, so"
    lines = (
        "Open this address:",
        f"  {address}",
        f"{when} first run this on the machine with the browser:",
        f"  ssh -N -L {browser_port}:{HOST}:{port} {machine}",
        "Waiting for the UI to fetch the trace. Ctrl-C stops.",
    )
    return "\n".join(map(printable, lines))


def _has_browser() -> bool:
    """Without a desktop, `webbrowser` would start a text browser in the terminal."""
    if "BROWSER" in os.environ:
        return True
    desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return desktop and "SSH_CONNECTION" not in os.environ


def _listening(port: int, origin: str, name: str) -> TraceServer:
    if not 0 <= port <= 65535:
        raise SpanfoldError(f"there is no port {port}; give a number from 0 to 65535")
    try:
        return TraceServer(port, origin, name)
    except OSError as error:
        raise SpanfoldError(
            f"cannot serve on {HOST} port {port}: {describe(error)}; stop what has the port (another "
            "spanfold view, an SSH tunnel or Perfetto's trace_processor), or choose another with --port"
        ) from error


def _scratch(fill: Callable[[BinaryIO], None], files: ExitStack) -> BinaryIO:
    """A file with no name, which the system removes however the process ends."""
    with writing(tempfile.gettempdir()):
        stream = cast(BinaryIO, files.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
        fill(stream)
        stream.flush()
    return stream


def _converted(profile: Profile, clock_mhz: float | None, group_tracks: bool, files: ExitStack) -> BinaryIO:
    from spanfold.writers import perfetto

    drawn = draw(without_hosts(profile), clock_mhz)
    return _scratch(lambda sink: perfetto.write(drawn, sink, group_tracks), files)


def _as_it_is(location: str, files: ExitStack) -> BinaryIO:
    stream = files.enter_context(open_input(location))
    if location.lower().endswith(".zst"):  # the UI inflates only gzip
        stream = _scratch(partial(_inflate, location, stream), files)
    elif not stream.seekable():
        stream = _scratch(partial(shutil.copyfileobj, stream), files)
    with reading(location):
        if not stream.seek(0, os.SEEK_END):
            raise SpanfoldError(f"{location}: the file is empty; check that it was written in full")
    return stream


def _inflate(location: str, stream: BinaryIO, sink: BinaryIO) -> None:
    from spanfold.support.zstd import zstd

    try:
        shutil.copyfileobj(zstd.ZstdFile(stream), sink)
    except (zstd.ZstdError, EOFError) as error:
        raise SpanfoldError(f"{location}: cannot decompress it: {error}; copy the file again") from error
