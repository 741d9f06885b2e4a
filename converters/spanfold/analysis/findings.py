"""The few sentences that open a summary and a report. Each comes from a table, whose command repeats it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from spanfold.analysis import catalog
from spanfold.analysis.database import Database, described
from spanfold.analysis.names import BEFORE, NO_OPERATOR
from spanfold.analysis.summary import uncaptured
from spanfold.analysis.tables import Finding
from spanfold.analysis.tables.wording import NOTABLE, devices, rounded, short
from spanfold.analysis.walked import start_pass
from spanfold.support.figures import amount

_MOST = 5
# The share of a section from which one operator, or work that has none, is worth a sentence.
_DOMINANT = 0.25
# That one of fewer names than this is large says nothing.
_FEWEST = 3

# The rows of `--by op` that are operators, in the first section. Collectives have findings of their own.
_OPERATORS = """
with spent as (
    select
        operator as name, basis, unit, sum(self) as total, sum(total) over () as whole,
        bool_or(role in ('operator', 'kernel', 'copy', 'device')) as is_work,
        2 * coalesce(sum(self) filter (communicates), 0) > total as is_collective
    from (select * exclude (total) from sums)
    join paths using (path)
    join sections using (producer, basis, unit)
    where position = 1 and standing = 'part' and lane is null
        and (basis = 'device' or (select count(distinct producer) from sections) = 1)
    group by operator, basis, unit
)
select * from spent where is_work and not is_collective and total > 0 and not list_contains($unnamed, name)
order by total desc, name
limit $fewest
"""


class Opening(NamedTuple):
    text: str
    command: str


def findings(database: Database, arguments: str = "IN") -> list[Opening]:
    """At most five, largest first. `arguments` is how a command names the profile."""
    database.once(start_pass)
    database.prepare(["by_device", "steps"])
    found = [(each, by) for by in (*catalog.TABLES, "op") for each in findings_of(database, by)]
    found.sort(key=lambda pair: -pair[0].size)
    return [Opening(each.text, f"spanfold summary {arguments} --by {by}") for each, by in found[:_MOST]]


def findings_of(database: Database, by: str) -> list[Finding]:
    return database.once(_finder(by)) if by in (*catalog.TABLES, "op") else []


@cache
def _finder(by: str) -> Callable[[Database], list[Finding]]:
    find = _largest_operator if by == "op" else described(by).findings
    return lambda database: list(find(database))


def _largest_operator(database: Database) -> Iterator[Finding]:
    """Or else graph replays that lack their capture, as those have no operators."""
    replayed, whole = database.once(uncaptured)
    if replayed and replayed >= _DOMINANT * whole:
        text = f"Graph replays took {rounded(replayed / whole)} of device time, and their capture is missing."
        yield Finding(replayed, f"{text} Give it with --capture FILE to see their operators.")
        return
    rows = database.rows(_OPERATORS, unnamed=[NO_OPERATOR, BEFORE], fewest=_FEWEST)
    if len(rows) < _FEWEST:
        return
    name, basis, unit, total, section = list(rows[0].values())[:5]
    if total >= _DOMINANT * section and (unit != "ns" or total >= NOTABLE * database.once(devices).window_ns):
        of = f"{basis} {'time' if unit == 'ns' else unit} ({amount(total, unit)})"
        yield Finding(total * (unit == "ns"), f"{short(name)} took {rounded(total / section)} of {of}.")
