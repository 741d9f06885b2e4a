"""The `spanfold` command: its subcommands and exit codes."""

import sys
from collections.abc import Sequence

import click

from spanfold.cli import terminal
from spanfold.cli.convert import convert
from spanfold.cli.diff import diff
from spanfold.cli.estimate import estimate
from spanfold.cli.info import info
from spanfold.cli.record import record
from spanfold.cli.report import report
from spanfold.cli.startup import prepare_process
from spanfold.cli.summary import summary
from spanfold.cli.validate import validate
from spanfold.cli.view import view
from spanfold.errors import SpanfoldError

BAD_INPUT = 2
INTERRUPTED = 130


@click.group(
    commands=[convert, info, validate, summary, diff, estimate, record, report, view],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="spanfold", message="%(prog)s %(version)s")
def spanfold() -> None:
    """Open PyTorch, KTransformers, ggml and QNN profiles in Perfetto, and store them as Parquet.

    Example: spanfold convert trace.json.gz -o trace.pftrace -o trace.parquet
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        with terminal.reporting():
            # Globs are expanded by the commands, in the same way on every system.
            code = spanfold.main(arguments, "spanfold", standalone_mode=False, windows_expand_args=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "spanfold"
        terminal.say("error", f"{error.format_message()} See '{command} --help'.")
    except SpanfoldError as error:
        terminal.say("error", error)
    except click.Abort:
        terminal.say("error", "interrupted")
        return INTERRUPTED
    else:
        return int(code or 0)
    return BAD_INPUT


def run() -> None:
    try:
        prepare_process()
        sys.exit(main())
    except KeyboardInterrupt:  # before the command began, or while it was cleaning up
        terminal.say("error", "interrupted")
        sys.exit(INTERRUPTED)
