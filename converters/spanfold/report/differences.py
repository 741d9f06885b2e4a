"""What the page says about two profiles. Every figure is one of `diff`'s."""

import contextlib
import warnings
from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis import catalog
from spanfold.analysis.database import Database, described
from spanfold.analysis.diff import compare_loaded, display
from spanfold.analysis.diff.outcome import Verdict
from spanfold.analysis.display import Grid
from spanfold.analysis.summary.groups import Groups
from spanfold.errors import SpanfoldError, SpanfoldWarning
from spanfold.report import pruning
from spanfold.report.notices import noted
from spanfold.report.pruning import Json, Section


@dataclass(frozen=True)
class Differences:
    """`answers` are the changes in the catalog's tables, and `entries` those by name, op and the like."""

    verdict: Verdict
    devices: tuple[str, Grid]
    warnings: list[str]
    answers: dict[str, pa.Table]
    entries: dict[Section, dict[str, pa.Table]]


def gather(base: Database, new: Database, groups: Groups | None) -> Differences:
    """The comparison that `diff` would choose, those by op and by kind, and those of the catalog's tables."""
    with noted() as notices:
        first = compare_loaded(base, new, None, groups)
        verdict, devices = first.verdict(), display.devices(first)
    tables = {first.by: first.table}
    with warnings.catch_warnings(action="ignore", category=SpanfoldWarning):
        for by in ("op", "kind", *filter(catalog.TABLES.get, catalog.TABLES)):
            if by in catalog.TABLES and (has := bool(len(base.table(by)))) != bool(len(new.table(by))):
                notices.append(
                    f"only the {'base' if has else 'new'} profile has this table: {described(by).title}"
                )
            elif by not in tables:
                with contextlib.suppress(SpanfoldError):  # a side has nothing to compare
                    tables[by] = compare_loaded(base, new, by, None).table
    entries: dict[Section, dict[str, pa.Table]] = {}
    for by in (each for each in tables if each not in catalog.TABLES):
        for key, section in pruning.sections(tables[by]).items():
            entries.setdefault((*key, display.is_by_share(section)), {})[by] = section
    answers = {by: table for by, table in tables.items() if by in catalog.TABLES and len(table)}
    return Differences(verdict, devices, notices, answers, entries)


def describe(found: Differences, limit: int) -> Json:
    """`found` with at most `limit` rows in each list."""
    shown = list(found.entries.values())[: min(limit, pruning.MOST_SECTIONS)]
    several = len({key[0] for key in found.entries}) > 1
    verdict, (heading, devices) = found.verdict, found.devices
    return {
        "reason": pruning.text(verdict.reason, limit),
        "differ": pruning.lines(list(map(str, verdict.differences)), limit),
        "cases": pruning.table(verdict.grid(), len(verdict.cases), limit),
        "devices": {"title": heading, "table": pruning.table(devices, len(devices.rows), limit)},
        "warnings": pruning.lines(found.warnings, limit),
        "answers": [
            {"by": by, "title": described(by).title} | _changes(table, by, limit)
            for by, table in found.answers.items()
        ],
        "sections": [
            {
                "title": pruning.text(display.section_title(next(iter(tables.values())), several), limit),
                "tables": {by: _changes(section, by, limit) for by, section in tables.items()},
            }
            for tables in shown
        ],
        "omitted_sections": len(found.entries) - len(shown),
    }


def _changes(section: pa.Table, by: str, limit: int) -> Json:
    grid = display.entries_grid(section.slice(0, limit).to_pylist(), by)
    return pruning.table(grid, len(section), limit) | {
        "sums": not display.is_by_share(section) and display.sums(section),
        "unmatched": display.unmatched(section, by),
    }
