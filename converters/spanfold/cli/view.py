"""`spanfold view`."""

from functools import partial

import click

from spanfold.cli import options


@click.command()
@click.argument("source", metavar="IN")
@click.option(
    "--ui", metavar="URL", default="https://ui.perfetto.dev", show_default=True, help="The Perfetto UI."
)
@click.option(
    "--port",
    metavar="PORT",
    default=9001,
    show_default=True,
    help="The loopback port to serve on; 0 takes a free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.clock_mhz
@options.reading
def view(
    source: str, ui: str, port: int, no_browser: bool, clock_mhz: float | None, reading: options.Reading
) -> None:
    """Open a profile or a .pftrace in the Perfetto UI."""
    from spanfold.api import read
    from spanfold.viewer import show

    show(source, partial(read, **reading), ui, port, not no_browser, clock_mhz)
