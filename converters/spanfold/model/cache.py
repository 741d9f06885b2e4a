"""Keeps the columns of a profile that is scanned many times, if it is small enough for memory."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.columns import BATCH_ROWS, LABEL, Bounds
from spanfold.model.profile import Profile, coalesced, derive, known_rows, scan, schema_of

_MOST_ROWS = 2_500_000
# `args` is most of a profile's size.
_MOST_ROWS_WITH_ARGS = 250_000
# Where sources have fewer rows than this, a scan costs the same however many columns it reads.
_SMALL_SOURCE = 2_000
_NARROW = (pa.int8(), pa.int16(), pa.int32())


def cached(profile: Profile) -> Profile:
    rows = known_rows(profile)
    if rows is None:
        rows = sum(map(len, scan(profile, ["kind"])))
    scanner = _Cache(profile, rows).scan if rows <= _MOST_ROWS else partial(scan, profile)
    return derive(profile, scanner=scanner, rows=rows, counted=True)


def fits(profile: Profile) -> bool:
    """Whether a result of `cached` is held in memory."""
    return (known_rows(profile) or 0) <= _MOST_ROWS


class _Cache:
    """Each column is held in batches of the same lengths, in the narrowest type that fits each."""

    def __init__(self, profile: Profile, rows: int) -> None:
        self._profile, self._rows = profile, rows
        self._columns: dict[str, list[pa.Array]] = {}
        self._lock = threading.Lock()
        is_small = rows < _SMALL_SOURCE * len(profile.header.sources)
        self._always = [name for name in schema_of(profile).names if name != "args"] * is_small

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        if "args" in columns and self._rows > _MOST_ROWS_WITH_ARGS:
            yield from scan(self._profile, columns, within)
            return
        with self._lock:
            if missing := [n for n in dict.fromkeys([*columns, *self._always]) if n not in self._columns]:
                self._load(missing)
        schema = pa.schema(map(schema_of(self._profile).field, columns))
        for arrays in zip(*(self._columns[name] for name in columns), strict=True):
            yield pa.record_batch(list(map(_retyped, arrays, schema.types)), schema)

    def _load(self, names: list[str]) -> None:
        batches = coalesced(scan(self._profile, names), BATCH_ROWS)
        if self._columns:
            batches = _of_lengths(batches, map(len, next(iter(self._columns.values()))))
        chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
        nulls: dict[tuple[int, pa.DataType], pa.Array] = {}
        for batch in batches:
            for name, column in zip(names, batch.columns, strict=True):
                if column.null_count == len(column):  # many are, and one copy serves them all
                    chunks[name].append(nulls.setdefault((len(column), column.type), column))
                else:
                    chunks[name].append(_narrowed(column) if self._rows > _MOST_ROWS_WITH_ARGS else column)
        self._columns |= chunks


def _of_lengths(batches: Iterator[pa.RecordBatch], lengths: Iterable[int]) -> Iterator[pa.RecordBatch]:
    rest = None
    for length in lengths:
        while rest is None or len(rest) < length:
            rest = pa.concat_batches([rest, next(batches)]) if rest else next(batches)
        yield rest.slice(0, length)
        rest = rest.slice(length)


def _narrowed(column: pa.Array) -> pa.Array:
    if column.type == LABEL:
        return _retyped(column, pa.dictionary(_narrowest(len(column.dictionary)), pa.string()))
    if not pa.types.is_signed_integer(column.type):
        return column
    ends = pc.min_max(column).as_py()
    return _retyped(column, _narrowest(max(ends["max"], -ends["min"])))


def _narrowest(largest: int) -> pa.DataType:
    return next((each for each in _NARROW if largest < 1 << each.bit_width - 1), pa.int64())


def _retyped(column: pa.Array, type: pa.DataType) -> pa.Array:
    if column.type == type:
        return column
    if pa.types.is_dictionary(type):
        indices = column.indices.cast(type.index_type, safe=False)
        return pa.DictionaryArray.from_arrays(indices, column.dictionary, safe=False)
    return column.cast(type, safe=False)
