"""`spanfold report`."""

import shlex
from pathlib import PurePath

import click

import spanfold
from spanfold.cli import options
from spanfold.cli.invocation import arguments_given, as_argument


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@click.argument("new", required=False)
@click.option("--output", "-o", metavar="OUT", required=True, help="The .html file to write.")
@click.option(
    "--over",
    metavar="LABEL",
    help="The label that orders a dataset's runs. By default, one that tells them apart.",
)
@options.groups
@options.layer_token
@options.redact
@options.loading
def report(
    source: str,
    new: str | None,
    output: str,
    over: str | None,
    groups: str | None,
    layer_token: str | None,
    redact: bool,
    load: options.Loader,
) -> None:
    """Write one HTML page, which works offline, of where the time went in IN, or of what changed in NEW."""
    from spanfold.producers.private import without_hosts
    from spanfold.readers.input.locate import short_names
    from spanfold.report import page
    from spanfold.support.files import identity

    sources = [source] if new is None else [source, new]
    page.check(output, map(identity, sources), groups)
    # A finding's command names one input, with the options that were given for both.
    given = shlex.split(arguments_given())[len(sources) :]
    shown = []
    for each, name, part in zip(sources, short_names(sources), ("IN", "NEW"), strict=False):
        profile, title = load(each), "standard input" if name == "-" else name
        if redact:
            shown.append(page.Shown(spanfold.redact(profile), part, part))
        else:
            location = name if PurePath(each).is_absolute() or "://" in each else each
            shown.append(
                page.Shown(without_hosts(profile), title, shlex.join([as_argument(location), *given]))
            )
    page.write(shown, output, groups, layer_token, over)
