"""`spanfold view`."""

from functools import partial
from typing import Annotated

from typer import Option

from spanfold.cli import options


def view(
    source: options.Input,
    ui: Annotated[str, Option(metavar="URL", help="The Perfetto UI to open.")] = "https://ui.perfetto.dev",
    port: Annotated[
        int, Option("--port", metavar="PORT", help="The loopback port to serve on; 0 takes a free one.")
    ] = 9001,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    clock_mhz: options.ClockMhz = None,
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Open a profile or a .pftrace in the Perfetto UI."""
    from spanfold.api import read
    from spanfold.report.viewer import show

    reader = partial(read, format=format, strict=strict, cumulative=cumulative, strategy=strategy, unit=unit)
    show(source, reader, ui, port, not no_browser, clock_mhz)
