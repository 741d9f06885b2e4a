"""`spanfold report`."""

from typing import Annotated

from typer import Argument, Option

from spanfold.cli import options
from spanfold.cli.summary import Groups, LayerToken


def report(
    source: options.Input,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="The .html file to write.", show_default=False)
    ],
    new: Annotated[
        str | None, Argument(metavar="[NEW]", help="A second profile, to show what changed since IN.")
    ] = None,
    groups: Groups = None,
    layer_token: LayerToken = None,
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Write one HTML page, which works offline, of where the time went or what changed."""
    from spanfold.api import read
    from spanfold.readers.locate import short_names
    from spanfold.report import page
    from spanfold.support.files import identity

    sources = [source] if new is None else [source, new]
    page.check(output, map(identity, sources), groups)
    profiles = [
        read(each, format=format, strict=strict, cumulative=cumulative, strategy=strategy, unit=unit)
        for each in sources
    ]
    titles = ["standard input" if name == "-" else name for name in short_names(sources)]
    page.write(profiles, titles, output, groups, layer_token)
