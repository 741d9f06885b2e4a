"""What changed between two profiles. docs/diff.md describes the columns."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, get_args

import pyarrow as pa

from spanfold.analysis.base import records as base_records
from spanfold.analysis.summary import check, columns_for, devices, figures, tables
from spanfold.analysis.summary.groups import Groups, Rules, load
from spanfold.analysis.summary.names import no_layers
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile

By = Literal["name", "path", "category", "op", "shape", "group", "layer"]

SCHEMA = pa.schema(
    [
        *figures.SECTION,
        *((name, pa.string()) for name in ("new_producer", "new_basis", "new_unit", "compared")),
        *((name, pa.string()) for name in ("name", "status")),
        *(
            (name, pa.float64())
            for name in ("base", "new", "change", "base_share", "new_share", "share_change")
        ),
        *((name, pa.int64()) for name in ("base_calls", "new_calls")),
    ]
)


class Section(NamedTuple):
    producer: str | None
    basis: str | None
    unit: str
    lane: str | None

    def __str__(self) -> str:
        what = "time" if self.unit == "ns" else self.unit
        return " ".join(filter(None, [self.basis, what, self.lane and f"in {self.lane}"]))


class _Entry(NamedTuple):
    own: float
    calls: int | None


_Entries = dict[str, _Entry]


class _Side(NamedTuple):
    sections: dict[Section, _Entries]
    devices: pa.Table
    steps: int


class Comparison(NamedTuple):
    table: pa.Table
    by: str
    base_devices: pa.Table
    new_devices: pa.Table


def diff(
    base: Profile,
    new: Profile,
    by: By | None = None,
    *,
    groups: Groups | None = None,
    layer_token: str | None = None,
) -> pa.Table:
    """Each entry's self time in `base` and in `new`, a section at a time, the largest change first.

    The columns are the section (`producer`, `basis`, `unit`, `lane`, and `new_producer`, `new_basis`,
    `new_unit`), `compared`, `name`, `status` (`matched`, `added` or `removed`), `base`, `new`, `change`,
    `base_share`, `new_share`, `share_change`, `base_calls` and `new_calls`. `compared` is `amount`, or
    `share` where the profiles have no section in common.

    Without `by`, entries are groups across runtimes, paths against a prediction, and otherwise names.
    """
    return compare(base, new, by, groups, layer_token).table


def compare(
    base: Profile, new: Profile, by: By | None, groups: Groups | None, token: str | None
) -> Comparison:
    chosen = by or ("group" if groups is not None else _default(base, new))
    check(chosen, get_args(By), groups)
    rules = load(groups)
    with ThreadPoolExecutor(1 if base is new else 2) as pool:
        before, after = pool.map(lambda profile: _side(profile, chosen, rules, token), (base, new))
    for name, side in (("base", before), ("new", after)):
        if chosen == "layer" and all(each.keys() == {tables.NO_LAYER} for each in side.sections.values()):
            raise SpanfoldError(f"in the {name} profile, {no_layers(token)}")
        if not side.sections:
            raise SpanfoldError(f"the {name} profile has nothing to compare by {chosen}")
    same_kind = before.sections.keys() & after.sections.keys()
    rows = _amounts(before, after) if same_kind else _shares(before, after)
    return Comparison(pa.Table.from_pylist(rows, SCHEMA), chosen, before.devices, after.devices)


def _default(base: Profile, new: Profile) -> By:
    ours, theirs = ({source.producer for source in each.header.sources} for each in (base, new))
    if not ours & theirs:
        return "group"
    return "path" if ours == theirs == {"estimate"} else "name"


def _side(profile: Profile, by: str, rules: Rules, token: str | None) -> _Side:
    records = base_records.load(profile, (*base_records.COMMON, *devices.COLUMNS, *columns_for(by)))
    found = tables.table(records, tables.key_for(records, by, rules, token), self_only=True)
    wanted = [
        name for name in (*Section._fields, "name", "shape", "self", "calls") if name in found.schema.names
    ]
    sections: dict[Section, _Entries] = {}
    for row in found.select(wanted).to_pylist():
        name = f"{row['name']} {row['shape']}" if row.get("shape") else row["name"]
        section = Section(*(row[field] for field in Section._fields))
        sections.setdefault(section, {})[name] = _Entry(row["self"], row["calls"])
    steps = int((records.role.among("step") & ~records.aside.present).sum())
    return _Side(sections, devices.devices(records), steps)


def _amounts(before: _Side, after: _Side) -> list[dict[str, Any]]:
    if before.steps != after.steps:
        warn(
            f"the base has {before.steps:,} steps and the new profile {after.steps:,}; sums are not per step"
        )
    rows = []
    for section in before.sections | after.sections:
        old, new = before.sections.get(section, {}), after.sections.get(section, {})
        if not (old and new):
            warn(f"only the {'base' if old else 'new'} profile has {section}, so it cannot be compared")
        rows += sorted(_rows(section, section, old, new), key=lambda row: -abs(row["change"]))
    return rows


def _shares(before: _Side, after: _Side) -> list[dict[str, Any]]:
    (ours, old), (theirs, new) = (next(iter(side.sections.items())) for side in (before, after))
    warn(
        f"comparing shares, not amounts: the base is {ours} ({ours.producer}) "
        f"and the new profile is {theirs} ({theirs.producer})"
    )
    rows = _rows(ours, theirs, old, new)
    return sorted(rows, key=lambda row: (row["share_change"] is None, -abs(row["share_change"] or 0)))


def _rows(ours: Section, theirs: Section, old: _Entries, new: _Entries) -> list[dict[str, Any]]:
    # A cost model covers only some of the work, so its shares are of what both sides have.
    only_matched = (ours.basis == "predicted") != (theirs.basis == "predicted")
    names = old.keys() & new.keys() if only_matched else old.keys() | new.keys()
    old_shares, new_shares = _fractions(old, names), _fractions(new, names)
    alike = ours.unit == theirs.unit and (ours == theirs or ours.unit == "ns")
    section = ours._asdict() | {f"new_{field}": value for field, value in theirs._asdict().items()}
    rows = []
    for name in old | new:
        was, now = old.get(name, _Entry(0, None)), new.get(name, _Entry(0, None))
        if was.own or now.own:
            shared = name in old_shares and name in new_shares
            rows.append(
                section
                | {
                    "compared": "amount" if ours == theirs else "share",
                    "name": name,
                    "status": "added" if name not in old else "matched" if name in new else "removed",
                    "base": was.own if name in old else None,
                    "new": now.own if name in new else None,
                    "change": now.own - was.own if alike else None,
                    "base_share": old_shares.get(name) if name in old else None,
                    "new_share": new_shares.get(name) if name in new else None,
                    "share_change": new_shares[name] - old_shares[name] if shared else None,
                    "base_calls": was.calls,
                    "new_calls": now.calls,
                }
            )
    return rows


def _fractions(entries: _Entries, names: set[str]) -> dict[str, float]:
    whole = sum(entry.own for name, entry in entries.items() if name in names)
    return {name: entries[name].own / whole if name in entries else 0.0 for name in names} if whole else {}


def regressions(table: pa.Table, limit: float) -> list[str]:
    """In words, each section whose sum grew by more than the fraction `limit`, or each share that did."""
    found = []
    sums: dict[Section, tuple[float, float]] = {}
    rows, in_base = table.to_pylist(), set[Section]()
    for row in rows:
        if row["compared"] == "amount":
            old, new = sums.get(section := Section(*(row[field] for field in Section._fields)), (0, 0))
            sums[section] = old + (row["base"] or 0), new + (row["new"] or 0)
            in_base.update([section] * (row["base"] is not None))
        elif _exceeds(row["share_change"] or 0, limit):
            found.append(f"the share of {row['name']} grew by {row['share_change'] * 100:.2f} points")
    if rows and not sums and all(row["share_change"] is None for row in rows):
        raise SpanfoldError(
            "no entry is in both profiles, so there is nothing to check; pair them with --groups"
        )
    for section, (old, new) in sums.items():
        if old and _exceeds((new - old) / old, limit):
            found.append(f"{section} grew by {(new - old) / old:.2%}")
        elif new and not old and section in in_base:
            found.append(f"{section} grew from 0")
    return found


def _exceeds(growth: float, limit: float) -> bool:
    return growth > limit + 1e-12  # exactly at the limit passes, however the division rounds
