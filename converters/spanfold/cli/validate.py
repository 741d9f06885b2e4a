import typer

from spanfold.cli import options
from spanfold.support.text import counted, printable

CHECK_FAILED = 1


def validate(source: options.Input, format: options.From = None) -> None:
    """Check a profile against the format's specification. Exits with 1 if it has a problem."""
    from spanfold.readers.validate import validate as problems_of

    found = problems_of(source, format=format)
    for problem in found:
        print(
            printable(f"{problem.code}: {counted(problem.count, 'time')}; {problem.place}: {problem.message}")
        )
    if found:
        raise typer.Exit(CHECK_FAILED)
    print("valid")
