"""Flat tables: records summed by name, category, operator, shape, group, layer or path."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.work import BEFORE
from spanfold.analysis.summary import figures, names, sizes
from spanfold.analysis.summary.groups import QUESTIONS, Rules, Sorter
from spanfold.errors import warn
from spanfold.model.arrays import Ints, Mask
from spanfold.support.text import listed
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Measure, Records
from spanfold.trees.walks import outermost

NO_LAYER = "(no layer)"

_MOST_MEMBERS = 50
# No model has this much of its time in one layer.
_LOPSIDED = 0.9


@dataclass(frozen=True)
class Key:
    """What records are summed by. Where it is `nested`, an entry's total includes its children.

    The rows in `calls` count as calls, and those of them that share a `caller` as one. An entry is
    `of_stages` if it holds records of many names, which all saw the same tokens.
    """

    name: Labels
    calls: Mask | None = None
    nested: bool = False
    shows_asides: bool = False
    shape: Labels | None = None
    layer: Ints | None = None
    caller: Ints | None = None
    of_stages: bool = False


def named(name: Labels) -> Key:
    return Key(name, np.broadcast_to(True, len(name.codes)), nested=True, shows_asides=True)


def key_for(records: Records, by: str, rules: Rules, token: str | None, sorter: Sorter | None = None) -> Key:
    if by in ("name", "path"):
        return named(names.stable_names(records) if by == "name" else names.path_names(records))
    if by == "category":
        category = records.labels("category")
        return replace(named(category.replace(~category.present, "(no category)")), of_stages=True)
    if by in QUESTIONS:
        return Key((sorter or Sorter(records, token)).groups(rules))
    if by == "layer":
        layer = names.layers(records, token)
        numbers, example = classes(layer + 1)
        texts = (f"layer {each}" if each >= 0 else NO_LAYER for each in layer[example].tolist())
        return Key(Labels.of(numbers, texts), layer=layer)
    name, owner, calls = names.operators(records, token)
    return Key(
        name, calls, nested=True, shape=names.shapes(records, owner) if by == "shape" else None, caller=owner
    )


def table(records: Records, key: Key, self_only: bool = False) -> pa.Table:
    """A row for each entry of each section. `self_only` leaves out all figures but self, share and calls."""
    sections = (records.producer, records.labels("basis"), records.lane)
    details = [] if key.shape is None else [key.shape.codes]
    details += [] if key.layer is None else [key.layer + 1]
    # A stage may run in the background in one layer and in line in another. It is one entry, and a part.
    background = records.aside.among("overlap") & ~records.span & key.shows_asides
    aside = np.where(background, 0, records.aside.codes)
    entries = figures.Entries(*classes(*(each.codes for each in sections), aside, key.name.codes, *details))
    if background.any():
        parts = np.flatnonzero(~records.aside.present)
        entries.example[entries.of_row[parts]] = parts
    section, _ = classes(*(each.codes[entries.example] for each in sections))
    stated = {} if self_only else sizes.stated(records, entries)
    more = [("shape", pa.string())] * (key.shape is not None) + [("layer", pa.int64())] * (
        key.layer is not None
    )
    schema = pa.schema(
        [
            *figures.SECTION,
            ("name", pa.string()),
            *more,
            *figures.FIGURES,
            *((name, pa.int64()) for name in stated),
        ]
    )
    found = (
        (measure, figures.to_table(schema, columns | stated, rows))
        for measure in records.measures()
        for columns, rows in [_columns(records, measure, key, entries, section, self_only)]
    )
    return figures.in_sections(schema, records, found)


def _columns(
    records: Records, measure: Measure, key: Key, entries: figures.Entries, section: Ints, self_only: bool
) -> tuple[dict[str, Any], Ints]:
    """Every entry's columns, and the entries to list, in order."""
    example, counted = entries.example, ~records.aside.present
    own = entries.sum(measure.own, counted)
    columns: dict[str, Any] = figures.section_columns(records, measure, example) | {
        "name": key.name.take(example),
        "shape": key.shape and key.shape.take(example),
        "layer": None if key.layer is None else np.where(key.layer[example] < 0, np.nan, key.layer[example]),
        "self": own,
        "share": figures.ratio(own, np.bincount(section, np.nan_to_num(own)).astype(float)[section]),
    }
    total = own
    if key.calls is not None:
        columns |= entries.per_call(records, measure, key.calls, key.caller, counts_only=self_only)
    if not self_only:
        if key.nested:
            total = entries.sum(measure.total, outermost(measure.parent, entries.of_row))
        columns |= {"total": total, **entries.spread(records, measure.own, counted)}
        if key.calls is not None:
            time = np.where(np.isnan(own), total, own) if key.of_stages else None
            columns |= entries.per_token(records, measure, key.calls, time)

    aside = ~counted[example]
    # A row that only holds others, such as a step, is no entry of a table that divides up self time.
    holder = (own == 0) & (columns["name"].among(names.NO_OPERATOR, NO_LAYER) | (key.calls is None))
    rows = np.flatnonzero(~np.isnan(total) & (key.shows_asides | ~(aside | holder)))
    lanes = np.argsort(np.argsort([text or "" for text in records.lane.texts]))[columns["lane"].codes]
    by_number = key.layer is not None and key.calls is None
    within = np.nan_to_num(columns["layer"], nan=np.inf) if by_number else -np.nan_to_num(own)
    return columns, rows[np.lexsort((-total[rows], within[rows], aside[rows], lanes[rows]))]


def warn_of_token(by_layer: pa.Table, token: str | None) -> None:
    """Say so if `token` puts nearly all of the first section's time into one layer."""
    for _, part in list(figures.parts_by(by_layer, ("producer", "basis", "unit")))[: bool(token)]:
        layers = [row for row in part.select(["name", "self"]).to_pylist() if row["name"] != NO_LAYER]
        whole, largest = (
            sum(row["self"] for row in layers),
            max(layers, key=lambda row: row["self"], default=None),
        )
        if largest and largest["self"] > _LOPSIDED * whole:
            warn(
                f"--layer-token {token} puts {largest['self'] / whole:.1%} of the layers' time in "
                f"{largest['name']}, so its numbers are probably not layers; see the names with --by module"
            )


def with_members(found: pa.Table, records: Records, key: Key, token: str | None) -> pa.Table:
    """A table of groups with `members`: the operators in each, the largest first."""
    split = table(records, replace(key, shape=names.operators(records, token)[0]), self_only=True)
    unnamed = (names.NO_OPERATOR, BEFORE)
    identity = [*(name for name, _ in figures.SECTION), "name"]
    members = {
        entry: listed([each for each in part["shape"].to_pylist() if each not in unnamed], _MOST_MEMBERS)
        for entry, part in figures.parts_by(split, identity)
    }
    texts = [members.get(tuple(row.values())) or None for row in found.select(identity).to_pylist()]
    return found.append_column("members", pa.array(texts, pa.string()))


def with_empty_groups(found: pa.Table, rules: Rules) -> pa.Table:
    """`found` with a zero for each of the user's groups that a section has nothing of."""
    rows = []
    for _, part in figures.parts_by(found, [name for name, _ in figures.SECTION]):
        rows += (own := part.to_pylist())
        blank = {name: own[0][name] for name in ("producer", "basis", "unit", "lane", "relation")}
        blank |= {"total": 0, "self": 0, "share": 0}
        rows += [blank | {"name": group} for group in rules.patterns if group not in part["name"].to_pylist()]
    return pa.Table.from_pylist(rows, found.schema)
