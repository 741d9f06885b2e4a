"""Gathers chosen rows of a profile's batches into NumPy columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, Mask, find, integers, is_any, nullable, valid
from spanfold.model.columns import LABEL, VOCABULARY
from spanfold.model.profile import Bounds, Profile, scan, schema_of
from spanfold.support.workers import jobs
from spanfold.trees.labels import Labels, split

# The codes of a column of the format's own words take one byte, unless it has more texts than this.
_FEW = 60


class Rows(NamedTuple):
    """Which rows to load: those that pass `test`, which reads the columns in `reads`."""

    test: Callable[[pa.RecordBatch], Mask]
    reads: tuple[str, ...]


def rows_with(kinds: Sequence[str], roles: Sequence[str] = ()) -> Rows:
    """The rows of these kinds and, if any are given, of these roles."""
    if not roles:
        return Rows(lambda batch: is_any(batch["kind"], *kinds), ("kind",))
    return Rows(lambda batch: is_any(batch["kind"], *kinds) & is_any(batch["role"], *roles), ("kind", "role"))


def batches(profile: Profile, names: Sequence[str], within: Bounds | None = None) -> Iterator[pa.RecordBatch]:
    """Those of the columns that the profile has. Each batch is decoded while the one before is used."""
    known = schema_of(profile).names
    found = scan(profile, [name for name in names if name in known], within)
    if jobs() < 2:
        yield from found
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, found, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, found, None)
            yield batch


def bounds(columns: Mapping[str, Ints]) -> Bounds:
    """The range of each column that has no null, by which a later scan can skip batches."""
    found = {name: (int(values.min()), int(values.max())) for name, values in columns.items()}
    return {name: each for name, each in found.items() if each[0] != NULL}


def gather(profile: Profile, rows: Rows, within: Bounds | None, names: Sequence[str]) -> dict[str, Any]:
    columns = Columns(profile, names)
    for batch in batches(profile, (*rows.reads, *names), within):
        columns.add(batch, np.flatnonzero(rows.test(batch)))
    return columns.finish()


def args_of(profile: Profile, source: Labels, ids: Ints, within: Bounds) -> pa.ChunkedArray:
    """The `args` of the records with these sources and ids, which may repeat, in their order."""
    members = {source.texts[source.codes[each[0]]]: each for each in split(source.codes)}
    wanted = {name: np.unique(ids[each], return_inverse=True) for name, each in members.items()}
    # For each distinct id, where its args are among those found.
    seen = {name: np.full(len(distinct), -1) for name, (distinct, _) in wanted.items()}
    found, count = [], 0
    for batch in batches(profile, ["source_id", "id", "args"], within):
        for name in wanted.keys() & set(batch["source_id"].unique().to_pylist()):
            place = find(wanted[name][0], integers(batch["id"]))
            hits = np.flatnonzero((place >= 0) & is_any(batch["source_id"], name))
            seen[name][place[hits]] = count + np.arange(len(hits))
            found.append(batch["args"].take(hits).cast(pa.large_string()))
            count += len(hits)
    places = np.empty(len(ids), np.int64)
    for name, each in members.items():
        places[each] = seen[name][wanted[name][1]]
    return pa.chunked_array(found, pa.large_string()).take(nullable(places, -1))


class Columns:
    """The columns gathered so far. One that the profile lacks, being of a later format, is text and null."""

    def __init__(self, profile: Profile, names: Sequence[str]) -> None:
        types = {field.name: field.type for field in schema_of(profile)}
        self._columns = {name: _Column(types.get(name, LABEL), name in VOCABULARY) for name in names}

    def add(self, batch: pa.RecordBatch, rows: Ints) -> None:
        present = set(batch.schema.names)
        for name, column in self._columns.items() if len(rows) else ():
            column.add(batch[name] if name in present else pa.nulls(batch.num_rows), rows)

    def finish(self) -> dict[str, Any]:
        return {name: column.finish() for name, column in self._columns.items()}


class _Column:
    """A column that has one value throughout takes no memory. Others grow in place, and are never copied."""

    def __init__(self, type: pa.DataType, few_texts: bool) -> None:
        self._is_text = type in (LABEL, pa.string())
        self._type = type
        self._code = np.int8 if few_texts else np.int32
        self._null: Any = np.int8(0) if self._is_text else np.nan if type == pa.float64() else np.int64(NULL)
        self._texts: dict[str | None, int] = {None: 0}
        self._first, self._count = np.array([self._null]), 0
        self._bytes: bytearray | None = None

    def add(self, array: pa.Array, rows: Ints) -> None:
        if array.null_count == len(array):
            values = np.broadcast_to(self._null, len(rows))
        elif self._is_text:
            values = self._codes(array.dictionary_encode(), rows)
        elif array.type == pa.float64():
            values = array.to_numpy(zero_copy_only=False)[rows]
        else:
            values = _chosen(array, rows, NULL)
            values = values.astype(np.promote_types(values.dtype, f"i{self._type.byte_width}"), copy=False)
        if not self._count:
            self._first = values[:1].copy()
        distinct = values[:1] if values.strides == (0,) else values
        if self._bytes is not None or not _all_are(distinct, self._first[0]):
            wide = np.promote_types(self._first.dtype, values.dtype)
            if self._bytes is None or wide != self._first.dtype:
                self._bytes, self._first = (
                    bytearray(self._values().astype(wide).data),
                    self._first.astype(wide),
                )
            self._bytes += np.ascontiguousarray(values, wide).data
        self._count += len(rows)

    def _codes(self, array: pa.DictionaryArray, rows: Ints) -> npt.NDArray[Any]:
        if len(rows) * 4 < len(array.dictionary):
            array = array.take(nullable(rows)).dictionary_decode().dictionary_encode()
            rows = np.arange(len(rows))
        codes = [self._texts.setdefault(text, len(self._texts)) for text in array.dictionary.to_pylist()]
        code = self._code if len(self._texts) <= _FEW else np.int32
        if len(codes) == 1 and not array.null_count:
            return np.broadcast_to(code(codes[0]), len(rows))
        return np.array([*codes, 0], code).take(_chosen(array.indices, rows, -1), mode="wrap")

    def _values(self) -> npt.NDArray[Any]:
        if self._bytes is None:
            return np.broadcast_to(self._first[0], self._count)
        return np.frombuffer(self._bytes, self._first.dtype)

    def finish(self) -> Any:
        if self._is_text and self._bytes is None:
            self._first = self._first.astype(np.promote_types(self._first.dtype, self._code))
        return Labels(self._values(), list(self._texts)) if self._is_text else self._values()


def _all_are(values: npt.NDArray[Any], value: Any) -> bool:
    return bool((np.isnan(values) if np.isnan(value) else values == value).all())


def _chosen(array: pa.Array, rows: Ints, null: int) -> Ints:
    stored = np.frombuffer(array.buffers()[1], f"i{array.type.byte_width}", array.offset + len(array))
    values = stored[array.offset :].take(rows, mode="wrap")  # "wrap" skips the bounds check
    if array.null_count and not (present := valid(array).take(rows, mode="wrap")).all():
        return np.where(present, values, np.int64(null))
    return values
