"""`spanfold validate`."""

import click

from spanfold.cli import options
from spanfold.cli.terminal import CHECK_FAILED
from spanfold.support.text import counted, printable


@click.command()
@click.argument("source", metavar="IN")
@options.input_format
def validate(source: str, input_format: str | None) -> int:
    """Check a profile against the format's specification. Exits with 1 if it has a problem."""
    from spanfold.api.validate import validate as problems_of

    found = problems_of(source, format=input_format)
    for problem in found:
        print(
            printable(f"{problem.code}: {counted(problem.count, 'time')}; {problem.place}: {problem.message}")
        )
    if found:
        return CHECK_FAILED
    print("valid")
    return 0
