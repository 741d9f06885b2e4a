"""Fills in what a table leaves out: sources, tracks, parents, self times and order. It works in memory."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any, labels, nullable, valid
from spanfold.model.columns import BATCH_ROWS, LABEL, LINKS, MEASURES, compact_batch
from spanfold.model.devices import DEVICE_ROLES, on_device
from spanfold.model.forest import Keys, depth_first, on_cycles, parents_first
from spanfold.model.header import Header, Notices, Source
from spanfold.model.nesting import Nester, nesting_order
from spanfold.model.orderly import is_orderly
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.model.self_time import self_times
from spanfold.model.spool import Spool
from spanfold.model.tracks import all_sources, place_rows

_ORDERED_BY = ("kind", "source_id", "id", "parent_id", "start_ns", "start_cycle", "duration_ns", "cycles")

Columns = dict[str, pa.Array]


def complete(
    profile: Profile, missing: Collection[str], like: Source, notices: Notices, *, ids_in_order: bool = False
) -> Profile:
    """`profile`, whose only problems are ids that name nothing, with none and in order.

    Nulls in the `missing` columns are worked out. Sources that the header lacks are made `like` this one.
    `notices` are added to the first source's warnings. `ids_in_order` says that the ids may still have the
    order in which spanfold wrote the rows.
    """
    columns = _load(profile, schema_of(profile).names)
    header = replace(profile.header, sources=all_sources(profile.header, columns, like) or (like,))
    tracks, placed = place_rows(header, columns)
    columns |= placed | _defaults(columns, missing)
    source = _source_numbers(header, columns)
    keys = Keys(source, integers(columns["id"]))
    rows = {name: keys.rows_of(integers(columns[name])) for name in LINKS}

    parent = rows["parent_id"]
    loose = (parent < 0) & (valid(columns["parent_id"]) | ("parent_id" in missing))
    if loose.any():
        parent[loose] = _enclosing(columns, keys.order)[loose]
        parent[loose & on_cycles(parent)] = -1  # the table's own parents outrank containment
    ids = np.append(integers(columns["id"]), NULL)
    columns |= {name: nullable(ids[linked]) for name, linked in rows.items()}
    for start, length, own in MEASURES:
        if own in missing:
            columns[own] = _self_times(columns, parent, start, length, notices)

    above = _above(columns, parent)
    by_id = ids_in_order and parents_first(above, keys.order)
    order = keys.order if by_id else _order(columns, source, above)
    first, *others = header.sources
    first = replace(first, warnings=(*first.warnings, *notices.all()))
    spool = Spool(_batches(columns, order, schema_of(profile)), schema_of(profile))
    return spool.profile(replace(header, sources=(first, *others), tracks=tracks))


def in_order(profile: Profile) -> bool:
    """Whether a profile with no problems has its rows in an order that spanfold itself might write."""
    if is_orderly(profile):
        return True
    columns = _load(profile, _ORDERED_BY)
    source = _source_numbers(profile.header, columns)
    keys, rows = Keys(source, integers(columns["id"])), np.arange(len(source))
    above = _above(columns, keys.rows_of(integers(columns["parent_id"])))
    if not parents_first(above, rows):
        return False
    return np.array_equal(keys.order, rows) or np.array_equal(_order(columns, source, above), rows)


def _load(profile: Profile, names: Collection[str]) -> Columns:
    chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
    for batch in scan(profile, list(names)):
        for name, column in zip(names, batch.columns, strict=True):
            chunks[name].append(column)
    columns = {}
    for name in names:
        kind = schema_of(profile).field(name).type
        whole = pa.chunked_array(chunks.pop(name), kind)
        columns[name] = (whole.cast(pa.large_string()) if kind == pa.string() else whole).combine_chunks()
    return columns


def _batches(columns: Columns, order: Ints, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for first in range(0, len(order), BATCH_ROWS):
        taken = {name: column.take(order[first : first + BATCH_ROWS]) for name, column in columns.items()}
        for name, column in taken.items():
            if column.type == LABEL:
                taken[name] = labels(integers(column.indices, -1), column.dictionary)
        yield compact_batch(taken, len(taken["id"]), schema)


def _source_numbers(header: Header, columns: Mapping[str, pa.Array]) -> Ints:
    places = {source.id: place for place, source in enumerate(header.sources)}
    numbers = np.array(
        [places.get(name, 0) for name in columns["source_id"].dictionary.to_pylist()], np.int64
    )
    return numbers[integers(columns["source_id"].indices, -1)]


def _defaults(columns: Columns, missing: Collection[str]) -> Columns:
    spans, measured = is_any(columns["kind"], "span"), is_any(columns["kind"], "span", "total")
    defaults = {
        "relation": labels(np.where(measured, 0, -1), ["part"]),
        "basis": labels(np.where(measured, is_any(columns["role"], *DEVICE_ROLES), -1), ["wall", "device"]),
        "calls": nullable(np.where(spans, 1, NULL)),
    }
    return {name: column for name, column in defaults.items() if name in missing}


def _enclosing(columns: Columns, by_id: Ints) -> Ints:
    """For each span, instant and flow point, the enclosing span of its track that starts last, or -1."""
    spans = is_any(columns["kind"], "span")
    pending = is_any(columns["kind"], "span", "instant", "flow") & valid(columns["track_id"])
    holds = spans & ~on_device(columns) & ~is_any(columns["phase"], "b")
    track, parent = integers(columns["track_id"], 0).astype(np.int64), np.full(len(spans), -1)
    for start_name, length_name, _ in MEASURES:
        rows = by_id[(pending & valid(columns[start_name]))[by_id]]
        pending[rows] = False
        if len(rows):
            start, length = integers(columns[start_name]), _lengths(columns[length_name], spans)
            rows = rows[nesting_order(start[rows], length[rows])]
            end = np.where(length[rows] == INT64_MAX, INT64_MAX, start[rows] + length[rows])
            encloses = holds[rows] & (end > start[rows])
            found, _ = Nester().feed(track[rows], start[rows], end, encloses, np.zeros(len(rows), np.bool_))
            parent[rows] = np.append(rows, -1)[found]
    return parent


def _lengths(lengths: pa.Array, spans: Mask) -> Ints:
    """A span with no end is the longest, and a point the shortest."""
    return np.where(spans, integers(lengths, INT64_MAX), 0)


def _self_times(
    columns: Columns, parent: Ints, start_name: str, length_name: str, notices: Notices
) -> pa.Array:
    own, excess = self_times(columns, parent, start_name, length_name)
    if len(exceeded := np.flatnonzero(excess)):
        name = columns["name"][exceeded[0]].as_py()
        message = (
            f"the parts of {name!r} add up to more than its {length_name}; its self time is left unknown"
        )
        notices.add("parts-exceed-parent", message, count=len(exceeded))
    return nullable(own)


def _above(columns: Columns, parent: Ints) -> Ints:
    """The row that each must follow. A flow point may be at a span that starts after it."""
    return np.where(is_any(columns["kind"], "flow"), -1, parent)


def _order(columns: Columns, source: Ints, above: Ints) -> Ints:
    """By source, start, length and id; and depth first where that alone would break up a tree."""
    spans, in_time = is_any(columns["kind"], "span"), valid(columns["start_ns"])
    start = integers(pc.coalesce(columns["start_ns"], columns["start_cycle"]), INT64_MAX)
    length = _lengths(pc.if_else(in_time, columns["duration_ns"], columns["cycles"]), spans)
    order = np.lexsort((integers(columns["id"]), ~length, start, ~in_time, source))
    if (above[is_any(columns["kind"], "total")] < 0).all() and parents_first(above, order):
        return order
    return depth_first(above, order)
