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
    """The same records, in batches whose integers and text codes are no wider than each needs.

    Those are for choosing and grouping rows. Arithmetic on them can overflow: it needs `widened` ones.
    """
    rows = known_rows(profile)
    if rows is None:
        rows = sum(map(len, scan(profile, ["kind"])))
    scanner = _Cache(profile, rows).scan if rows <= _MOST_ROWS else partial(scan, profile)
    return derive(profile, scanner=scanner, rows=rows, counted=True)


def fits(profile: Profile) -> bool:
    """Whether a result of `cached` is held in memory."""
    return (known_rows(profile) or 0) <= _MOST_ROWS


def widened(profile: Profile) -> Profile:
    """A result of `cached`, with the types of any other profile."""

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(schema_of(profile).field, columns))
        for batch in scan(profile, columns, within):
            yield pa.record_batch(list(map(retyped, batch.columns, schema.types)), schema)

    return derive(profile, scanner=scanner, rows=known_rows(profile), counted=True)


class _Cache:
    """Each column is held in batches of the same lengths."""

    def __init__(self, profile: Profile, rows: int) -> None:
        self._profile, self._rows = profile, rows
        self._columns: dict[str, list[pa.Array]] = {}
        self._lengths: list[int] = []
        self._lock = threading.Lock()
        is_small = rows < _SMALL_SOURCE * len(profile.header.sources)
        self._always = [name for name in schema_of(profile).names if name != "args"] * is_small

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        reads_args = "args" in columns and self._rows > _MOST_ROWS_WITH_ARGS
        if reads_args and within:
            yield from scan(self._profile, columns, within)
            return
        held = [name for name in (*columns, *self._always) if not (reads_args and name == "args")]
        with self._lock:
            if missing := [name for name in dict.fromkeys(held) if name not in self._columns]:
                self._load(missing)
            found: dict[str, Iterable[pa.Array]] = dict(self._columns)
        if reads_args:
            found["args"] = (batch["args"] for batch in self._read(["args"]))
        for arrays in zip(*(found[name] for name in columns), strict=True):
            yield pa.record_batch(list(arrays), names=list(columns))

    def _read(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        batches = coalesced(scan(self._profile, names), BATCH_ROWS)
        return _of_lengths(batches, self._lengths) if self._lengths else batches

    def _load(self, names: list[str]) -> None:
        chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
        nulls: dict[tuple[int, pa.DataType], pa.Array] = {}
        for batch in self._read(names):
            for name, column in zip(names, batch.columns, strict=True):
                if column.null_count == len(column):  # many are, and one copy serves them all
                    chunks[name].append(nulls.setdefault((len(column), column.type), column))
                else:
                    chunks[name].append(_narrowed(column) if self._rows > _MOST_ROWS_WITH_ARGS else column)
        self._columns |= chunks
        self._lengths = list(map(len, chunks[names[0]]))


def _of_lengths(batches: Iterator[pa.RecordBatch], lengths: Iterable[int]) -> Iterator[pa.RecordBatch]:
    rest = None
    for length in lengths:
        while rest is None or len(rest) < length:
            rest = pa.concat_batches([rest, next(batches)]) if rest else next(batches)
        yield rest.slice(0, length)
        rest = rest.slice(length)


def _narrowed(column: pa.Array) -> pa.Array:
    if column.type == LABEL:
        return retyped(column, pa.dictionary(_narrowest(len(column.dictionary)), pa.string()))
    if not pa.types.is_signed_integer(column.type):
        return column
    ends = pc.min_max(column).as_py()
    return retyped(column, _narrowest(max(ends["max"], -ends["min"])))


def _narrowest(largest: int) -> pa.DataType:
    return next((each for each in _NARROW if largest < 1 << each.bit_width - 1), pa.int64())


def retyped(column: pa.Array, type: pa.DataType) -> pa.Array:
    if column.type == type:
        return column
    if pa.types.is_dictionary(type):
        indices = column.indices.cast(type.index_type, safe=False)
        return pa.DictionaryArray.from_arrays(indices, column.dictionary, safe=False)
    return column.cast(type, safe=False)
