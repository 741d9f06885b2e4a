"""What changed between two profiles. docs/diff.md describes the columns and the gate."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis import catalog, names
from spanfold.analysis.database import Database, described
from spanfold.analysis.diff import entries
from spanfold.analysis.diff.gate import fraction, judge, judge_sums
from spanfold.analysis.diff.outcome import Verdict
from spanfold.analysis.summary import BY_LAUNCH, check, flat, warn_of_graphs
from spanfold.analysis.summary.groups import Groups, Rules, load, shared_question
from spanfold.analysis.walked import all_paths
from spanfold.edit.cut import Names, Numbers
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError, SpanfoldWarning, warn
from spanfold.model.cache import fits
from spanfold.model.profile import Profile, known_rows
from spanfold.support.text import counted
from spanfold.support.workers import jobs

_T = TypeVar("_T")

# Profiles with more records than this between them are summed one after the other, to save memory.
_AT_ONCE = 2_000_000
_DEVICE_TIMES = {
    "window_ns": "window",
    "busy_ns": "busy",
    "idle_ns": "idle",
    "exposed_communication_ns": "exposed communication",
}
_AMOUNTS = """
select
    (select count(distinct run) from sources) as run,
    (select count(*) // greatest(count(distinct source_id), 1) from own_steps) as step,
    (select count(distinct coalesce(rank, 0)) from sources) as rank
"""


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

    Without `by`, entries are blocks or kinds across runtimes, operators or kinds across GPUs, paths against
    a prediction, and otherwise names, with the numbers of layers merged.
    The other arguments are those of `summary`, and apply to both profiles.
    """
    base, new = (
        scoped(each, steps=steps, tracks=tracks, step_span=step_span, step_start=step_start, capture=capture)
        for each in (base, new)
    )
    return compare(base, new, by, groups, layer_token).table


def verdict(
    base: Profile,
    new: Profile,
    *,
    fail_over: float | str | None = None,
    gate: str = "auto",
    steps: Numbers | None = None,
    tracks: Names | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
) -> Verdict:
    """Whether `new` is slower than `base`, as `spanfold diff` says it and `--verdict` writes it.

    `fail_over` is a fraction, or text such as "5%". `gate` is `auto`, `elapsed` or `sums`. The other
    arguments are those of `summary`, and apply to both profiles.
    """
    limit = fraction(fail_over)
    if gate not in catalog.GATES:
        raise SpanfoldError(f"there is no gate {gate!r}; choose from {', '.join(catalog.GATES)}")
    base, new = (
        scoped(each, steps=steps, tracks=tracks, step_span=step_span, step_start=step_start)
        for each in (base, new)
    )
    if gate != "sums":
        return judge(Database(base), Database(new), limit, gate == "elapsed")
    with warnings.catch_warnings(action="ignore", category=SpanfoldWarning):
        return compare(base, new, None, None, None).verdict(limit, gate)


class DeviceTime(NamedTuple):
    """In nanoseconds, on the average device."""

    name: str
    base: float
    new: float


@dataclass(frozen=True)
class Comparison:
    table: pa.Table
    by: str
    base: Database
    new: Database

    def verdict(self, limit: float | None = None, gate: str = "auto") -> Verdict:
        if gate == "sums":
            return judge_sums(self.base, self.new, self.table, limit)
        _on_both(lambda each: each.prepare(["samples", "lost_launches"]), self.base, self.new)
        return judge(self.base, self.new, limit, gate == "elapsed")

    def device_times(self) -> list[DeviceTime]:
        """Over the whole of each recording. There are none unless both have a device."""
        tables = _on_both(lambda each: each.table("device"), self.base, self.new)
        times = (
            DeviceTime(name, *(pc.mean(each[column]).as_py() for each in tables))
            for column, name in _DEVICE_TIMES.items()
        )
        return [each for each in times if each.base or each.new] if all(map(len, tables)) else []


def compare(
    base: Profile, new: Profile, by: str | None, groups: Groups | None, token: str | None
) -> Comparison:
    return compare_loaded(Database(base, token), Database(new, token), by, groups, only_once=True)


def compare_loaded(
    base: Database, new: Database, by: str | None, groups: Groups | None, only_once: bool = False
) -> Comparison:
    """If large sides are compared `only_once`, the call paths of each are freed once they are summed."""
    sides = base, new
    chosen = by or ("group" if groups is not None else _default(*sides))
    check(chosen, catalog.DIFF, groups)
    rules = load(groups, chosen)

    def entries_of(side: Database) -> pa.Table:
        found = _entries(side, chosen, rules, by is None)
        if not fits(side.profile) or (only_once and not _are_small(*sides)):
            side.forget()
        return found

    old, now = _on_both(entries_of, *sides)
    rules.warn()
    for whose, table in (("base", old), ("new", now)):
        if chosen == "layer" and set(table["name"].unique().to_pylist()) <= {flat.NO_LAYER}:
            raise SpanfoldError(f"in the {whose} profile, {names.no_layers(base.layer_token)}")
        if not len(table):
            advice = f": {described(chosen).missing}" if chosen in catalog.TABLES else ""
            raise SpanfoldError(f"the {whose} profile has nothing to compare by {chosen}{advice}")
    table = entries.paired(sides[0], old, now)
    [before], [after] = _on_both(lambda each: each.rows(_AMOUNTS), *sides)
    unlike = [noun for noun in before if before[noun] != after[noun]]
    if unlike and table["compared"].unique().to_pylist() == ["amount"]:
        noun = unlike[0]
        warn(
            f"the base has {counted(before[noun], noun)} and the new profile {after[noun]:,}; "
            f"the entries' sums are not per {noun}"
        )
    return Comparison(table, chosen, *sides)


def _are_small(*sides: Database) -> bool:
    return sum(known_rows(each.profile) or 0 for each in sides) <= _AT_ONCE


def _on_both(ask: Callable[[Database], _T], *sides: Database) -> list[_T]:
    at_once = _are_small(*sides) and sides[0] is not sides[1]
    with ThreadPoolExecutor(min(jobs(), 2) if at_once else 1) as pool:
        return list(pool.map(ask, sides))


def _default(*sides: Database) -> str:
    """Kernels are named differently on each GPU and in each runtime."""
    stated = [each.rows("select distinct producer, device from sources") for each in sides]
    ours, theirs = ({row["producer"] for row in rows} for rows in stated)
    if not ours & theirs:
        return shared_question(*(each.once(flat.sorter) for each in sides))
    old, now = ({row["device"] for row in rows} - {None} for rows in stated)
    if old and now and not old & now and all(each.rows("from device_names limit 1") for each in sides):
        mostly = (
            "select sum(duration_ns) filter (launch_op is not null) > sum(duration_ns) / 2 as has from work"
        )
        return "op" if all(each.rows(mostly)[0]["has"] for each in sides) else "kind"
    return "path" if ours == theirs == {"estimate"} else "name"


def _entries(database: Database, by: str, rules: Rules, merge_layers: bool) -> pa.Table:
    if by in catalog.TABLES:
        return _of_table(database, by)
    key = flat.key_for(database, by, rules)
    if by == "name" and merge_layers:
        key = flat.named(names.merged_suffixes(database.once(all_paths).records, key.name))
    table = flat.table(database, key, in_full=False)
    if by in BY_LAUNCH:
        warn_of_graphs(database)
    if by == "layer":
        flat.warn_of_token(table, database.layer_token)
    if "shape" in table.column_names:
        both = pc.binary_join_element_wise(table["name"], table["shape"], " ")
        name = pc.if_else(pc.not_equal(table["shape"], "").fill_null(False), both, table["name"])
        table = table.set_column(table.column_names.index("name"), "name", name)
    return table.select([*entries.Section._fields, "name", "self", "calls"])


def _of_table(database: Database, by: str) -> pa.Table:
    """A table with columns of its own, as one section."""
    table = database.table(by)
    calls = "calls" if "calls" in table.column_names else "null::bigint"
    return database.query(
        f"""select null::text as producer, $basis as basis, 'ns' as unit, null::text as lane, name,
        coalesce(total, 0) as self, {calls} as calls from listed""",
        listed=table,
        basis="device" if by != "sync" and database.rows("from device_names limit 1") else "wall",
    )
