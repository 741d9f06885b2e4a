"""`spanfold diff`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import PurePath

import click

import spanfold
from spanfold.analysis import catalog
from spanfold.cli import options, terminal, values
from spanfold.errors import SpanfoldError


@click.command(cls=options.Sectioned)
@click.argument("base")
@click.argument("new", required=False)
@click.option(
    "--base",
    "base_runs",
    metavar="KEY=VALUE",
    multiple=True,
    help="The runs of BASE to take, as for --where.",
)
@click.option(
    "--new",
    "new_runs",
    metavar="KEY=VALUE",
    multiple=True,
    help="The runs to compare with them: of NEW, or of BASE if it is the only input.",
)
@options.by(
    catalog.DIFF, "What to match, by default names, or across GPUs and runtimes operators, blocks or kinds"
)
@click.option(
    "--fail-over",
    metavar="PERCENT",
    help="Exit with 1 if NEW is slower by more, as in 5%; with 2 if unclear.",
)
@click.option(
    "--gate",
    type=options.one_of(*catalog.GATES),
    default="auto",
    help="What to judge. auto: each case's elapsed time and work. elapsed: its time alone. sums: plain sums.",
)
@click.option("--verdict", "verdict_path", metavar="FILE", help="Write the verdict to a .json or .md file.")
@options.table_or_data("every row and column")
@options.limit(15)
@options.groups
@options.layer_token
@options.loading
def diff(
    base: str,
    new: str | None,
    base_runs: Sequence[str],
    new_runs: Sequence[str],
    by: str | None,
    fail_over: str | None,
    gate: str,
    verdict_path: str | None,
    format: str,
    limit: int,
    groups: str | None,
    layer_token: str | None,
    load: options.Loader,
) -> int:
    """Show what changed between two profiles, and whether NEW is slower."""
    from spanfold.analysis.diff import compare
    from spanfold.analysis.diff.gate import fraction
    from spanfold.analysis.diff.outcome import Verdict
    from spanfold.cli import changes, output
    from spanfold.support.files import replacing

    allowed, suffix = fraction(fail_over), PurePath(verdict_path or "").suffix.lower()
    if verdict_path is not None and suffix not in (".json", ".md"):
        raise SpanfoldError(f"--verdict {verdict_path}: give a file that ends in .json or .md")
    if new is None and not (base_runs and new_runs):
        raise SpanfoldError("give two profiles, or one with both --base KEY=VALUE and --new KEY=VALUE")

    def write(verdict: Verdict) -> None:
        if verdict_path is not None:
            with replacing(verdict_path) as stream:
                stream.write((verdict.to_json() if suffix == ".json" else verdict.to_markdown()).encode())

    try:
        before = _read(base, values.pairs("--base", base_runs), load)
        after = _read(new or base, values.pairs("--new", new_runs), load)
        comparison = compare(before, after, by, groups, layer_token)
    except SpanfoldError as error:  # or an earlier run's verdict would stand
        write(Verdict("cannot judge", 2, f"Cannot judge: {error}.", allowed, [], []))
        raise
    if format != "table" and allowed is None and verdict_path is None:
        output.write_data(comparison.table, format)
        return 0
    verdict = comparison.verdict(allowed, gate)
    write(verdict)
    with contextlib.redirect_stdout(sys.stdout if format == "table" else sys.stderr):
        changes.print_verdict(verdict, limit)
    if format == "table":
        changes.print_changes(comparison, limit)
    else:
        output.write_data(comparison.table, format)
    for case in [each for each in verdict.cases if each.failed][: limit or None]:
        seems_within = round(case.growth, 3) <= (allowed or 0)  # as the sentence rounds it
        terminal.say("failed", f"{case}, {'just over' if seems_within else 'over'} the limit of {fail_over}")
    if verdict.outcome == "cannot judge":
        raise SpanfoldError("the gate " + verdict.reason.replace("Cannot", "cannot", 1).rstrip("."))
    return verdict.exit_code


def _read(source: str, runs: dict[str, list[str]], load: options.Loader) -> "spanfold.Profile":
    from spanfold.edit.scope import scoped

    if both := runs.keys() & load.reading["where"].keys():
        raise SpanfoldError(
            f"--where and --base or --new both choose by {min(both)}; leave it out of --where"
        )
    profile = spanfold.read(source, **load.reading | {"where": load.reading["where"] | runs})
    try:
        return scoped(profile, **load.scope)
    except SpanfoldError as error:
        raise SpanfoldError(f"{source}: {error}") from error
