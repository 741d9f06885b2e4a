"""Flat tables: records summed by name, category, operator, shape, group, layer or path."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spanfold.analysis import names
from spanfold.analysis.database import Database
from spanfold.analysis.summary.figures import FIGURES, SECTION, Entries, figures, parts_by
from spanfold.analysis.summary.groups import QUESTIONS, Rules, Sorter
from spanfold.analysis.walked import all_paths, operators
from spanfold.errors import warn
from spanfold.model.arrays import Ints, Mask, nullable
from spanfold.model.columns import DEVICE_WORK
from spanfold.support.text import listed
from spanfold.trees.labels import Labels, classes
from spanfold.trees.walks import outermost

NO_LAYER = "(no layer)"

_MOST_MEMBERS = 50
# No model has this much of its time in one layer.
_LOPSIDED = 0.9
_SIZES = """
select entry, sum(params)::bigint as params, sum(macs)::bigint as macs
from sizes
join entries using (path)
group by entry
"""


@dataclass(frozen=True)
class Key:
    """What call paths are summed by. Where it is `nested`, an entry's total includes its children.

    The paths in `calls` count as calls. `by_operator`, so does the device work of each call of an operator.
    An entry is `of_stages` if it holds records of many names, which all saw the same tokens.
    """

    name: Labels
    calls: Mask | None = None
    nested: bool = False
    shows_uncounted: bool = False
    shape: Labels | None = None
    layer: Ints | None = None
    by_operator: bool = False
    of_stages: bool = False


def named(name: Labels) -> Key:
    return Key(name, np.ones(len(name.codes), np.bool_), nested=True, shows_uncounted=True)


def sorter(database: Database) -> Sorter:
    records = database.once(all_paths).records
    spent = database.query("select path, unit, sum(self) as self from sums group by all")
    by_unit = {unit: np.zeros(len(records)) for unit, _, _ in records.units()}
    for (unit,), part in parts_by(spent, ["unit"]):
        by_unit[unit][part["path"].to_numpy()] = part["self"].fill_null(0).to_numpy()
    return Sorter(records, database.layer_token, list(by_unit.values()))


def key_for(database: Database, by: str, rules: Rules) -> Key:
    records = database.once(all_paths).records
    if by in ("name", "path"):
        return named(names.stable_names(records) if by == "name" else names.path_names(records))
    if by == "category":
        category = records.labels("category")
        return replace(named(category.replace(~category.present, "(no category)")), of_stages=True)
    if by in QUESTIONS:
        return Key(database.once(sorter).groups(rules))
    if by == "layer":
        layer = names.layers(records, database.layer_token)
        numbers, example = classes(layer + 1)
        texts = (f"layer {each}" if each >= 0 else NO_LAYER for each in layer[example].tolist())
        return Key(Labels.of(numbers, texts), layer=layer)
    found = database.once(operators)
    shape = names.shapes(records, found.owner) if by == "shape" else None
    return Key(found.name, found.is_call, nested=True, shape=shape, by_operator=True)


def table(database: Database, key: Key, in_full: bool = True) -> pa.Table:
    """A row for each entry of each section. Unless `in_full`, its figures are self, share and calls."""
    records = database.once(all_paths).records
    none, adds = np.zeros(len(records), np.bool_), ~records.uncounted.present
    given = {"shape": None if key.shape is None else key.shape.codes, "layer": key.layer}
    details = {name: each for name, each in given.items() if each is not None}
    # A stage may run in the background in one layer and in line in another. It is one entry, and a part.
    background = records.uncounted.among("overlap") & ~records.span & key.shows_uncounted
    apart = (records.producer, records.labels("basis"), records.lane, key.name)
    number, example = classes(
        *(each.codes for each in apart), np.where(background, 0, records.uncounted.codes), *details.values()
    )
    parts = np.flatnonzero(adds)[::-1]
    example[number[parts]] = parts

    is_call = none if key.calls is None else key.calls
    is_launched = records.span & records.role.among(*DEVICE_WORK) & key.by_operator
    entries = [
        Entries(unit, has_amount, example[number], top, adds, is_call, is_launched)
        for unit, has_amount, above in records.units()
        for top in [outermost(above, number) if key.nested and in_full else ~none]
    ]
    keys = {
        "path": example,
        "name": key.name.take(example).arrow(),
        "shape": (key.shape or key.name).take(example).arrow(),
        "layer": nullable(np.full(len(example), -1) if key.layer is None else key.layer[example], -1),
        "is_rest": key.name.take(example).among(names.NO_OPERATOR),
        "holds_only": key.name.take(example).among(names.NO_OPERATOR, NO_LAYER) | (key.calls is None),
    }
    found = database.query(
        "flat",
        figures=figures(
            database, entries, in_full=in_full, stages=records.labels("name") if key.of_stages else None
        ),
        keys=pa.table(keys),
        nested=key.nested and in_full,
        shows_uncounted=key.shows_uncounted,
        by_number=key.layer is not None and key.calls is None,
    )
    shown = found.select([*SECTION, "name", *details, *FIGURES])
    return _with_sizes(database, shown, found["entry"], example[number]) if in_full else shown


def _with_sizes(database: Database, found: pa.Table, shown: pa.ChunkedArray, entry: Ints) -> pa.Table:
    """With parameters and multiply-accumulates, where a table of layers states them."""
    records = database.once(all_paths).records
    if not (records.role.among("operator") & ~records.span).any():
        return found
    sizes = database.query(_SIZES, entries=pa.table({"path": np.arange(len(entry)), "entry": entry}))
    place = dict(zip(sizes["entry"].to_pylist(), range(len(sizes)), strict=True))
    for name in ("params", "macs") if len(sizes) else ():
        found = found.append_column(
            name, sizes[name].take(pa.array(map(place.get, shown.to_pylist()), pa.int64()))
        )
    return found


def warn_of_token(by_layer: pa.Table, token: str | None) -> None:
    """Say so if `token` puts nearly all of the first section's time into one layer."""
    for _, part in list(parts_by(by_layer, ("producer", "basis", "unit")))[: bool(token)]:
        layers = {row["name"]: row["self"] for row in part.to_pylist() if row["name"] != NO_LAYER}
        whole, largest = sum(layers.values()), max(layers, key=layers.__getitem__, default=None)
        if largest and layers[largest] > _LOPSIDED * whole:
            warn(
                f"--layer-token {token} puts {layers[largest] / whole:.1%} of the layers' time in "
                f"{largest}, so its numbers are probably not layers; see the names with --by module"
            )


def with_members(found: pa.Table, database: Database, key: Key) -> pa.Table:
    """A table of groups with the operators in each, the largest first, and their shares of the group."""
    split = table(database, replace(key, shape=database.once(operators).name), in_full=False)
    identity = [*SECTION, "name"]
    members: dict[tuple[str, ...], list[dict[str, object]]] = {}
    for entry, part in parts_by(split, identity):
        names_in, times = part["shape"].to_pylist(), part["self"].to_pylist()
        whole = sum(times) or 1
        members[entry] = [
            {"name": name, "share": time / whole}
            for name, time in zip(names_in, times, strict=True)
            if name not in (names.NO_OPERATOR, names.BEFORE)
        ]
    own = [members.get(tuple(row.values()), []) for row in found.select(identity).to_pylist()]
    texts = [listed([str(each["name"]) for each in row], _MOST_MEMBERS) or None for row in own]
    shares = pa.list_(pa.struct([("name", pa.string()), ("share", pa.float64())]))
    found = found.append_column("members", pa.array(texts, pa.string()))
    return found.append_column(
        "member_shares", pa.array([row[:_MOST_MEMBERS] or None for row in own], shares)
    )


def with_empty_groups(found: pa.Table, rules: Rules) -> pa.Table:
    """`found` with a zero for each of the user's groups that a section has nothing of."""
    rows = []
    for _, part in parts_by(found, SECTION):
        rows += (own := part.to_pylist())
        blank = {name: own[0][name] for name in (*SECTION, "relation")} | {"total": 0, "self": 0, "share": 0}
        rows += [blank | {"name": group} for group in rules.patterns if group not in part["name"].to_pylist()]
    return pa.Table.from_pylist(rows, found.schema)
