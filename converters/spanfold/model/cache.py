"""Keeps the columns of a profile that is scanned many times, if it is small enough for memory."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from spanfold.model.columns import BATCH_ROWS, Bounds
from spanfold.model.profile import Profile, coalesced, derive, known_rows, scan, schema_of

_MOST_ROWS = 2_500_000
# `args` is most of a profile's size.
_MOST_ROWS_WITH_ARGS = 250_000
# Where sources have fewer rows than this, a scan costs the same however many columns it reads.
_SMALL_SOURCE = 2_000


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
    def __init__(self, profile: Profile, rows: int) -> None:
        self._profile, self._rows = profile, rows
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._lock = threading.Lock()
        is_small = rows < _SMALL_SOURCE * len(profile.header.sources)
        self._always = [name for name in schema_of(profile).names if name != "args"] * is_small

    def scan(self, columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        if "args" in columns and self._rows > _MOST_ROWS_WITH_ARGS:
            return scan(self._profile, columns, within)
        with self._lock:
            if missing := [n for n in dict.fromkeys([*columns, *self._always]) if n not in self._columns]:
                self._load(missing)
        batches: list[pa.RecordBatch] = pa.table({name: self._columns[name] for name in columns}).to_batches()
        return iter(batches)

    def _load(self, names: list[str]) -> None:
        chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
        nulls: dict[tuple[int, pa.DataType], pa.Array] = {}
        for batch in coalesced(scan(self._profile, names), BATCH_ROWS):
            for name, column in zip(names, batch.columns, strict=True):
                if column.null_count == len(column):  # many are, and one copy serves them all
                    column = nulls.setdefault((len(column), column.type), column)
                chunks[name].append(column)
        for name in names:
            self._columns[name] = pa.chunked_array(chunks[name], schema_of(self._profile).field(name).type)
