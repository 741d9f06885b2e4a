"""What the page says about two profiles. Every figure is one of `diff`'s."""

import contextlib
import warnings
from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis.diff import compare
from spanfold.analysis.summary.groups import Groups
from spanfold.errors import SpanfoldError, SpanfoldWarning, warn
from spanfold.model.profile import Profile
from spanfold.report import pruning
from spanfold.report.pruning import Json, Section

_OTHER_SIDE = ("new_producer", "new_basis", "new_unit", "compared")


@dataclass(frozen=True)
class Differences:
    warnings: list[str]
    tables: dict[str, dict[Section, pa.Table]]


def gather(base: Profile, new: Profile, groups: Groups | None, token: str | None) -> Differences:
    """The comparison that `diff` would choose, then those by op and by group."""
    with warnings.catch_warnings(record=True, action="always", category=SpanfoldWarning) as raised:
        first = compare(base, new, None, groups, token)
    tables = {first.by: first.table}
    with warnings.catch_warnings(action="ignore", category=SpanfoldWarning):
        for by in ("op", "group"):
            if by not in tables:
                with contextlib.suppress(SpanfoldError):  # a profile may have no operators
                    tables[by] = compare(base, new, by, None, token).table
    messages = [str(each.message) for each in raised or ()]
    for message in messages:
        warn(message)
    return Differences(messages, {by: pruning.sections(table) for by, table in tables.items()})


def describe(found: Differences, limit: int) -> Json:
    """`found` with at most `limit` rows in each list."""
    sections: dict[Section, dict[str, pa.Table]] = {}
    for by, tables in found.tables.items():
        for key, table in tables.items():
            other = tuple(table[name][0].as_py() for name in _OTHER_SIDE)
            sections.setdefault(key + other, {})[by] = table.drop_columns(list(_OTHER_SIDE))
    shown = list(sections)[: min(limit, pruning.MOST_SECTIONS)]
    return {
        "warnings": [pruning.text(each) for each in found.warnings[:limit]],
        "sections": [
            pruning.heading(key, (*pruning.SECTION, *_OTHER_SIDE))
            | {"tables": {by: _table(table, limit) for by, table in sections[key].items()}}
            for key in shown
        ],
        "omitted_sections": len(sections) - len(shown),
    }


def _table(table: pa.Table, limit: int) -> Json:
    status = table["status"].to_pylist()
    sums = {side: sum(each or 0 for each in table[side].to_pylist()) for side in ("base", "new")}
    return (
        pruning.first_rows(table, limit) | sums | {each: status.count(each) for each in ("added", "removed")}
    )
