"""The `spanfold` command: its subcommands and exit codes."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from spanfold.cli import record, terminal
from spanfold.cli.convert import convert
from spanfold.cli.diff import diff
from spanfold.cli.estimate import estimate
from spanfold.cli.info import info
from spanfold.cli.report import report
from spanfold.cli.startup import prepare_process
from spanfold.cli.summary import summary
from spanfold.cli.validate import validate
from spanfold.cli.view import view
from spanfold.errors import SpanfoldError

BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(convert)
app.command()(info)
app.command()(validate)
app.command()(summary)
app.command()(diff)
app.command()(estimate)
app.command()(report)
app.command()(view)
app.add_typer(record.app, name="record")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"spanfold {version('spanfold')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _spanfold(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Open PyTorch, KTransformers, ggml and QNN profiles in Perfetto, and store them as Parquet.

    Example: spanfold convert trace.json.gz -o trace.pftrace -o trace.parquet
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        with terminal.reporting():
            app(arguments, prog_name="spanfold")
    except SpanfoldError as error:
        terminal.say("error", error)
        return BAD_INPUT
    except SystemExit as done:
        if done.code == INTERRUPTED:
            terminal.say("error", "interrupted")
        return int(done.code or 0)
    return 0


def run() -> None:
    try:
        prepare_process()
        sys.exit(main())
    except KeyboardInterrupt:  # before the command began, or while it was cleaning up
        terminal.say("error", "interrupted")
        sys.exit(INTERRUPTED)
