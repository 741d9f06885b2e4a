"""`spanfold validate`."""

import click

import spanfold
from spanfold.cli import options
from spanfold.support.text import counted, printable

CHECK_FAILED = 1


@click.command()
@click.argument("source", metavar="IN")
@options.input_format
def validate(source: str, input_format: str | None) -> int:
    """Check a profile against the format's specification. Exits with 1 if it has a problem."""
    found = spanfold.validate(source, format=input_format)
    for problem in found:
        times = counted(problem.count, "time")
        print(printable(f"{problem.code}: {times}; {problem.place}: {problem.message}"))
    if found:
        return CHECK_FAILED
    print("valid")
    return 0
