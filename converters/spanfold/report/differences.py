"""What the page says about two profiles. Every figure is one of `diff`'s."""

import contextlib
import warnings
from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis.diff import compare, entries
from spanfold.analysis.diff.outcome import Verdict
from spanfold.analysis.summary.groups import Groups
from spanfold.errors import SpanfoldError, SpanfoldWarning
from spanfold.model.profile import Profile
from spanfold.report import pruning
from spanfold.report.notices import noted
from spanfold.report.pruning import Json, Section

_OTHER_SIDE = ("new_producer", "new_basis", "new_unit", "compared")


@dataclass(frozen=True)
class Differences:
    """`windows` is each side's time from a device's first work to its last, on average."""

    verdict: Verdict
    windows: list[float] | None
    warnings: list[str]
    tables: dict[str, dict[Section, pa.Table]]


def gather(base: Profile, new: Profile, groups: Groups | None, token: str | None) -> Differences:
    """The comparison that `diff` would choose, then those by op and by kind."""
    with noted() as notices:
        first = compare(base, new, None, groups, token)
        tables, verdict = {first.by: first.table}, first.verdict()
    windows = next(([each.base, each.new] for each in first.device_times()), None)
    with warnings.catch_warnings(action="ignore", category=SpanfoldWarning):
        for by in ("op", "kind"):
            if by not in tables:
                with contextlib.suppress(SpanfoldError):  # a profile may have no operators
                    tables[by] = compare(base, new, by, None, token).table
    return Differences(
        verdict, windows, notices, {by: pruning.sections(table) for by, table in tables.items()}
    )


def describe(found: Differences, limit: int) -> Json:
    """`found` with at most `limit` rows in each list."""
    sections: dict[Section, dict[str, pa.Table]] = {}
    for by, tables in found.tables.items():
        for key, table in tables.items():
            other = tuple(table[name][0].as_py() for name in _OTHER_SIDE)
            sections.setdefault(key + other, {})[by] = table.drop_columns(list(_OTHER_SIDE))
    shown = list(sections)[: min(limit, pruning.MOST_SECTIONS)]
    return {
        "verdict": _verdict(found.verdict, limit),
        "windows": found.windows,
        "warnings": pruning.lines(found.warnings, limit),
        "sections": [
            pruning.heading(key, limit, (*pruning.SECTION, *_OTHER_SIDE))
            | {"tables": {by: _table(table, limit) for by, table in sections[key].items()}}
            for key in shown
        ],
        "omitted_sections": len(sections) - len(shown),
    }


def _verdict(verdict: Verdict, limit: int) -> Json:
    checks = [
        {
            "what": pruning.text(each.title, limit),
            **{"unit": pruning.text(each.unit, limit), "word": each.word, "change": each.change},
            **{
                name: {"value": getattr(side, each.statistic), "samples": side.samples}
                for name, side in (("base", each.base), ("new", each.new))
            },
        }
        for each in verdict.cases[:limit]
        if each.base and each.new
    ]
    return {
        "headline": pruning.text(verdict.reason, limit),
        "rule": "each case",
        "checks": checks,
        "omitted": len(verdict.cases) - len(checks),
    }


def _table(table: pa.Table, limit: int) -> Json:
    status = table["status"].to_pylist()
    return pruning.first_rows(table, limit) | {
        **{side: entries.total(table, side) for side in ("base", "new")},
        **{each: status.count(each) for each in ("added", "removed")},
        **dict(zip(("removed_share", "added_share"), entries.unmatched(table), strict=True)),
    }
