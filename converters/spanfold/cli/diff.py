"""`spanfold diff`."""

import contextlib
import math
import sys
from typing import TYPE_CHECKING

import click

from spanfold.analysis import catalog
from spanfold.cli import options, output, terminal
from spanfold.errors import SpanfoldError

if TYPE_CHECKING:
    from spanfold.model.profile import Profile


@click.command(cls=options.Sectioned)
@click.argument("base")
@click.argument("new")
@options.by(catalog.DIFF, "What to match, by default names, or across runtimes blocks or kinds")
@click.option(
    "--fail-over",
    metavar="PERCENT",
    help="Exit with 1 if NEW is slower by more, as in 5%; with 2 if unclear.",
)
@click.option(
    "--gate",
    type=options.one_of("auto", "sums"),
    default="auto",
    help="What to judge. auto: time per token, else the median step, else sums.",
)
@click.option(
    "--format",
    type=options.one_of(*output.FORMATS),
    default="table",
    help="A table to read, or every row and column as data.",
)
@options.limit(15)
@options.groups
@options.layer_token
@options.scope
@options.reading
def diff(
    base: str,
    new: str,
    by: str | None,
    fail_over: str | None,
    gate: str,
    format: str,
    limit: int,
    groups: str | None,
    layer_token: str | None,
    scope: options.Scope,
    reading: options.Reading,
) -> int:
    """Show what changed between two profiles, and whether NEW is slower."""
    from spanfold.analysis.diff import compare
    from spanfold.analysis.diff.gate import by_sums, regressions
    from spanfold.cli import changes

    allowed = None if fail_over is None else _fraction(fail_over)
    before, after = (_read(each, scope, reading) for each in (base, new))
    comparison = compare(before, after, by, groups, layer_token)
    if format != "table" and allowed is None:
        output.write_data(comparison.table, format)
        return 0
    verdict = by_sums(comparison.table) if gate == "sums" else comparison.verdict
    failures = [] if allowed is None else regressions(comparison.table, allowed, verdict)
    with contextlib.redirect_stdout(sys.stdout if format == "table" else sys.stderr):
        changes.print_verdict(verdict)
    if format == "table":
        changes.print_changes(comparison, limit)
    else:
        output.write_data(comparison.table, format)
    for failure in failures:
        terminal.say("failed", f"{failure}, over the limit of {fail_over}")
    return terminal.CHECK_FAILED if failures else 0


def _read(source: str, scope: options.Scope, reading: options.Reading) -> "Profile":
    from spanfold.api import read
    from spanfold.edit.scope import scoped

    profile = read(source, **reading)
    try:
        return scoped(profile, **scope)
    except SpanfoldError as error:
        raise SpanfoldError(f"{source}: {error}") from error


def _fraction(text: str) -> float:
    # A bare 0.05 could mean 5% or 0.05%.
    number, sign, rest = text.strip().replace(",", ".").partition("%")
    try:
        if sign and not rest.strip("%") and 0 <= float(number) < math.inf:
            return float(number) / 100
    except ValueError:
        pass
    raise SpanfoldError(f"--fail-over {text}: give a percentage with its sign, such as 5%")
