"""The `spanfold` command: its subcommands and exit codes."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from spanfold.cli import terminal
from spanfold.cli.convert import convert
from spanfold.cli.diff import diff
from spanfold.cli.estimate import estimate
from spanfold.cli.info import info
from spanfold.cli.record import record
from spanfold.cli.report import report
from spanfold.cli.sql import sql
from spanfold.cli.startup import prepare_process
from spanfold.cli.summary import summary
from spanfold.cli.trend import trend
from spanfold.cli.validate import validate
from spanfold.cli.view import view
from spanfold.errors import SpanfoldError

BAD_INPUT = 2
INTERRUPTED = 130
# As a shell reports a program that SIGPIPE ended.
CLOSED_PIPE = 141


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with _stopping_at_closed_pipe():
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _stopping_at_closed_pipe():  # --help and --version print here
            return super().parse_args(ctx, args)


@contextlib.contextmanager
def _stopping_at_closed_pipe() -> Iterator[None]:
    """Click would exit with 1, which here says that a check failed."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(CLOSED_PIPE) from None


@click.group(
    cls=_Commands,
    commands=[convert, info, validate, summary, diff, trend, sql, estimate, record, report, view],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="spanfold", message="%(prog)s %(version)s")
def spanfold() -> None:
    """Read any ML profiler's output: sum it, compare it, open it in Perfetto, store it as Parquet.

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
    except SpanfoldError as error:
        terminal.say("error", error)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:  # before the command began, or while it was cleaning up
        terminal.say("error", "interrupted")
        sys.exit(INTERRUPTED)
