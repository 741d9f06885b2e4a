"""`spanfold info`."""

import click

import spanfold
from spanfold.cli import options
from spanfold.support.text import printable


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@options.reading
def info(source: str, reading: options.Reading) -> None:
    """Say what a profile holds: sources, records, time range, tracks, warnings, hosts and metadata."""
    from spanfold.analysis.overview import overview, rest_of_header

    profile = spanfold.read(source, **reading)
    for label, text in (*overview(profile), *rest_of_header(profile.header)):
        print(f"{label:<10}{printable(text)}")
