"""Tables that have columns of their own, as people read them."""

from spanfold.analysis.database import Database, described
from spanfold.analysis.display import answer_grid
from spanfold.analysis.findings import findings, findings_of
from spanfold.cli.output import print_heading, print_note, print_omitted, print_table
from spanfold.support.text import printable


def print_answer(database: Database, by: str, limit: int) -> None:
    layout, grid = described(by), answer_grid(database, by, limit)
    print_heading(layout.title)
    print_table(grid.headings, grid.lines)
    print_omitted(len(database.table(by)) - len(grid.rows))
    print_findings(database, by)
    for note in layout.notes(database):
        print_note(note)


def print_findings(database: Database, by: str) -> None:
    for finding in findings_of(database, by):
        print_note(finding.text)


def print_runs(database: Database, limit: int) -> bool:
    """Lead with the runs, if there are several. Processes that were recorded together count as one."""
    if len(database.profile.header.sources) < 2 or len(database.rows("select distinct job from jobs")) < 2:
        return False
    print_answer(database, "run", limit)
    print_note(
        "What follows is of all the runs together. --where run=NAME picks one, and gives its findings."
    )
    print()
    return True


def print_opening(database: Database, limit: int, arguments: str) -> None:
    """What comes before the tree: the findings, and the devices."""
    found = findings(database, arguments)
    for text, command in found:
        print_note(text)
        print(printable(f"    {command}"))
    print(end="\n" * bool(found))
    if len(database.table("device")):
        print_answer(database, "device", limit)
        print()
