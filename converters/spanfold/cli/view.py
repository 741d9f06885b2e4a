"""`spanfold view`."""

import click

import spanfold
from spanfold.cli import options


@click.command(cls=options.Sectioned)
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
@click.option(
    "--group-tracks",
    is_flag=True,
    help="Put all tracks in one ordered group, by rank, not in processes and threads.",
)
@options.clock_mhz
@options.redact
@options.loading
def view(
    source: str,
    ui: str,
    port: int,
    no_browser: bool,
    group_tracks: bool,
    clock_mhz: float | None,
    redact: bool,
    load: options.Loader,
) -> None:
    """Open a profile or a .pftrace in the Perfetto UI."""
    from spanfold.viewer import is_perfetto, show

    def loaded() -> "spanfold.Profile":
        profile = load(source)
        return spanfold.redact(profile) if redact else profile

    is_cut = load.reading["where"] or any(each is not None for each in load.scope.values())
    profile = None if is_perfetto(source) and not (redact or group_tracks or is_cut) else loaded
    show("" if redact else source, profile, ui, port, not no_browser, clock_mhz, group_tracks)
