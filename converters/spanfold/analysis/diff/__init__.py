"""What changed between two profiles. docs/diff.md describes the columns."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis import catalog, names
from spanfold.analysis.database import Database, described
from spanfold.analysis.diff import entries, gate
from spanfold.analysis.diff.entries import Section, Sections
from spanfold.analysis.diff.gate import regressions
from spanfold.analysis.diff.verdict import Verdict
from spanfold.analysis.overview import models
from spanfold.analysis.steps.survey import survey
from spanfold.analysis.summary import BY_LAUNCH, check, flat, warn_of_graphs
from spanfold.analysis.summary.groups import Groups, Rules, load, shared_question
from spanfold.analysis.walked import all_paths
from spanfold.edit.cut import Names, Numbers
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile, known_rows
from spanfold.support.text import counted, listed
from spanfold.support.workers import jobs

__all__ = ["Comparison", "compare", "diff", "regressions"]

# Profiles with more records than this between them are summed one after the other, to save memory.
_AT_ONCE = 8_000_000


def diff(
    base: Profile,
    new: Profile,
    by: str | None = None,
    *,
    groups: Groups | None = None,
    layer_token: str | None = None,
    steps: Numbers | None = None,
    tracks: Names | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
    capture: Profile | None = None,
) -> pa.Table:
    """Each entry's self time in `base` and in `new`, a section at a time, the largest change first.

    The columns are the section (`producer`, `basis`, `unit`, `lane`, and `new_producer`, `new_basis`,
    `new_unit`), `compared`, `name`, `status` (`matched`, `added` or `removed`), `base`, `new`, `change`,
    `base_share`, `new_share`, `share_change`, `base_calls` and `new_calls`. `compared` is `amount`, or
    `share` where the profiles have no section in common.

    Without `by`, entries are blocks or kinds across runtimes, paths against a prediction, and otherwise
    names, with the numbers of layers merged.
    The other arguments are those of `summary`, and apply to both profiles.
    """
    base, new = (
        scoped(each, steps=steps, tracks=tracks, step_span=step_span, step_start=step_start, capture=capture)
        for each in (base, new)
    )
    return compare(base, new, by, groups, layer_token).table


@dataclass(frozen=True)
class _Side:
    database: Database
    entries: Sections
    sums: dict[Section, float]
    steps: int
    ranks: int


@dataclass(frozen=True)
class Comparison:
    table: pa.Table
    by: str
    sides: tuple[_Side, _Side]

    @property
    def base_devices(self) -> pa.Table:
        return self.sides[0].database.table("device")

    @property
    def new_devices(self) -> pa.Table:
        return self.sides[1].database.table("device")

    @cached_property
    def verdict(self) -> Verdict:
        return gate.judge(*(gate.Side(side.database.once(survey), side.sums) for side in self.sides))

    @property
    def unmatched(self) -> tuple[float, float]:
        """In the first section, the share of the base that was removed and of the new that was added."""
        return entries.unmatched(next(iter(entries.sections_of(self.table).values()), self.table))


def compare(
    base: Profile, new: Profile, by: str | None, groups: Groups | None, token: str | None
) -> Comparison:
    chosen = by or ("group" if groups is not None else _default(base, new))
    check(chosen, catalog.DIFF, groups)
    subjects = [Database(each, token) for each in (base, new)]
    if chosen == "block" and by is None:
        chosen = shared_question(*(each.once(flat.sorter) for each in subjects))
    rules = load(groups, chosen)
    small = sum(known_rows(each) or 0 for each in (base, new)) <= _AT_ONCE
    with ThreadPoolExecutor(min(jobs(), 2) if small and base is not new else 1) as pool:
        before, after = pool.map(lambda database: _side(database, chosen, rules, by is None), subjects)
    rules.warn()
    for name, side in (("base", before), ("new", after)):
        named = (each["name"].unique().to_pylist() for each in side.entries.values())
        if chosen == "layer" and all(each == [flat.NO_LAYER] for each in named):
            raise SpanfoldError(f"in the {name} profile, {names.no_layers(token)}")
        if not side.entries:
            advice = f": {described(chosen).missing}" if chosen in catalog.TABLES else ""
            raise SpanfoldError(f"the {name} profile has nothing to compare by {chosen}{advice}")
    if not before.entries.keys() & after.entries.keys():
        return Comparison(entries.shares(before.entries, after.entries), chosen, (before, after))
    if before.steps != after.steps:
        warn(
            f"the base has {counted(before.steps, 'step')} and the new profile {after.steps:,}; "
            "the entries' sums are not per step"
        )
    elif before.ranks != after.ranks:
        warn(
            f"the base has {counted(before.ranks, 'rank')} and the new profile {after.ranks:,}; "
            "the entries' sums are over all ranks"
        )
    old, now = (listed(sorted(models(each.header))) for each in (base, new))
    if old and now and old != now:
        warn(f"the base ran the model {old}, and the new profile {now}")
    return Comparison(entries.amounts(before.entries, after.entries), chosen, (before, after))


def _default(base: Profile, new: Profile) -> str:
    """Across runtimes it is `block`, which gives way to `kind` if either side cannot tell its blocks."""
    ours, theirs = ({source.producer for source in each.header.sources} for each in (base, new))
    if not ours & theirs:
        return "block"
    return "path" if ours == theirs == {"estimate"} else "name"


def _side(database: Database, by: str, rules: Rules, merge_layers: bool) -> _Side:
    records = database.once(all_paths).records
    key = flat.key_for(database, "name" if by in catalog.TABLES else by, rules)
    if by == "name" and merge_layers:
        key = flat.named(names.merged_suffixes(records, key.name))
    table = flat.table(database, key, in_full=False)
    if by in BY_LAUNCH:
        warn_of_graphs(database)
    if by == "layer":
        flat.warn_of_token(table, database.layer_token)
    if "shape" in table.column_names:
        both = pc.binary_join_element_wise(table["name"], table["shape"], " ")
        name = pc.if_else(pc.not_equal(table["shape"], "").fill_null(False), both, table["name"])
        table = table.set_column(table.column_names.index("name"), "name", name)
    found = entries.sections_of(table)
    sums = {section: entries.total(part, "self") for section, part in found.items()}
    by_rank = Counter(row["rank"] for row in database.rows("select rank from own_steps"))
    ranks = len({source.rank for source in records.header.sources})
    compared = _summed(database.table(by)) if by in catalog.TABLES else found
    return _Side(database, compared, sums, max(by_rank.values(), default=0), ranks)


def _summed(table: pa.Table) -> Sections:
    """A table with columns of its own, as one section of device time."""
    calls = table["calls"] if "calls" in table.column_names else pa.nulls(len(table), pa.int64())
    rows = pa.table({"name": table["name"], "self": table["total"], "calls": calls})
    sums = rows.group_by("name", use_threads=False).aggregate([("self", "sum"), ("calls", "sum")])
    summed = pa.table(
        {"name": sums["name"], "self": sums["self_sum"].fill_null(0), "calls": sums["calls_sum"]}
    )
    return {Section(None, "device", "ns", None): summed} if len(table) else {}
