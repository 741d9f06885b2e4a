"""Flat tables: records summed by name, category, operator, shape, group, layer or path."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.forest import outermost
from spanfold.analysis.base.labels import Labels, classes
from spanfold.analysis.base.records import Measure, Records
from spanfold.analysis.summary import figures, names
from spanfold.analysis.summary.groups import Rules, group_names
from spanfold.model.arrays import Ints, Mask

NO_LAYER = "(no layer)"


@dataclass(frozen=True)
class Key:
    """What records are summed by. Where it is `nested`, an entry's total includes its children."""

    name: Labels
    calls: Mask | None = None
    nested: bool = False
    shows_asides: bool = False
    shape: Labels | None = None
    layer: Ints | None = None


def key_for(records: Records, by: str, rules: Rules, token: str | None) -> Key:
    every = np.ones(records.count, np.bool_)
    if by in ("name", "path"):
        name = names.stable_names(records) if by == "name" else names.path_names(records)
        return Key(name, every, nested=True, shows_asides=True)
    if by == "category":
        category = records.labels("category")
        return Key(
            category.replace(~category.present, "(no category)"), every, nested=True, shows_asides=True
        )
    if by == "group":
        return Key(group_names(records, rules, token))
    if by == "layer":
        layer = names.layers(records, token)
        numbers, example = classes(layer + 1)
        texts = (f"layer {each}" if each >= 0 else NO_LAYER for each in layer[example].tolist())
        return Key(Labels.of(numbers, texts), layer=layer)
    name, owner, calls = names.operators(records, token)
    shape = records.labels("shape").take(owner) if by == "shape" else None
    return Key(name, calls, nested=True, shape=shape)


def table(records: Records, key: Key, self_only: bool = False) -> pa.Table:
    """A row for each entry of each section. `self_only` leaves out all figures but self, share and calls."""
    more = [("shape", pa.string())] * (key.shape is not None) + [("layer", pa.int64())] * (
        key.layer is not None
    )
    schema = pa.schema([*figures.SECTION, ("name", pa.string()), *more, *figures.FIGURES])
    section, _ = classes(records.producer.codes, records.labels("basis").codes, records.lane.codes)
    details = [] if key.shape is None else [key.shape.codes]
    details += [] if key.layer is None else [key.layer + 1]
    # A stage may run in the background in one layer and in line in another. It is one entry, and a part.
    background = records.aside.among("overlap") & ~records.span & key.shows_asides
    aside = np.where(background, 0, records.aside.codes)
    entries = figures.Entries(*classes(section, aside, key.name.codes, *details))
    if background.any():
        parts = np.flatnonzero(~records.aside.present)
        entries.example[entries.of_row[parts]] = parts
    found = (
        (measure, _table(schema, records, measure, key, entries, section[entries.example], self_only))
        for measure in records.measures()
    )
    return figures.in_sections(schema, records, found)


def _table(
    schema: pa.Schema,
    records: Records,
    measure: Measure,
    key: Key,
    entries: figures.Entries,
    section: Ints,
    self_only: bool,
) -> pa.Table:
    example = entries.example
    counted = np.where(records.aside.present, np.nan, measure.own)
    own = entries.sum(counted)
    columns: dict[str, Any] = figures.section_columns(records, measure, example) | {
        "name": key.name.take(example),
        "shape": key.shape and key.shape.take(example),
        "layer": None if key.layer is None else np.where(key.layer[example] < 0, np.nan, key.layer[example]),
        "self": own,
        "share": figures.ratio(own, np.bincount(section, np.nan_to_num(own)).astype(float)[section]),
    }
    total = own
    if key.calls is not None:
        columns |= entries.per_call(records, measure, key.calls, counts_only=self_only)
    if not self_only:
        if key.nested:
            total = entries.sum(measure.total, outermost(measure.parent, entries.of_row))
        columns |= {"total": total, **entries.spread(records, counted)}

    aside = records.aside.present[example]
    # A row that only holds others, such as a step, is no entry of a table that divides up self time.
    holder = (own == 0) & (key.name.among(names.NO_OPERATOR, NO_LAYER)[example] | (key.calls is None))
    rows = np.flatnonzero(~np.isnan(total) & (key.shows_asides | ~(aside | holder)))
    lanes = np.argsort(np.argsort([text or "" for text in records.lane.texts]))[columns["lane"].codes]
    by_number = key.layer is not None and key.calls is None
    within = np.nan_to_num(columns["layer"], nan=np.inf) if by_number else -np.nan_to_num(own)
    order = np.lexsort((-total[rows], within[rows], aside[rows], lanes[rows]))
    return figures.to_table(schema, columns, rows[order])


def with_empty_groups(found: pa.Table, rules: Rules) -> pa.Table:
    """`found` with a zero for each of the user's groups that a section has nothing of."""
    sections: dict[tuple[object, ...], list[dict[str, object]]] = {}
    for row in found.to_pylist():
        sections.setdefault(tuple(row[name] for name, _ in figures.SECTION), []).append(row)
    for rows in sections.values():
        named = {row["name"] for row in rows}
        blank = {name: rows[0][name] for name in ("producer", "basis", "unit", "lane", "relation")}
        zeros = {"total": 0, "self": 0, "share": 0}
        rows += [blank | zeros | {"name": group} for group in rules.patterns if group not in named]
    return pa.Table.from_pylist([row for rows in sections.values() for row in rows], found.schema)
