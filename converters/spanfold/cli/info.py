"""`spanfold info`."""

import click

from spanfold.cli import options
from spanfold.support.text import printable


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@options.reading
def info(source: str, reading: options.Reading) -> None:
    """Say what a profile holds: sources, records, time range, tracks and warnings."""
    from spanfold.analysis.overview import overview
    from spanfold.api import read

    for label, text in overview(read(source, **reading)):
        print(f"{label:<10}{printable(text)}")
