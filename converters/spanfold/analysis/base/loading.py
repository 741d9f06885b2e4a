"""Gathers chosen rows of a profile's batches into NumPy columns."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.base.labels import Labels
from spanfold.model.arrays import NULL, Ints, Mask, is_any, valid
from spanfold.model.columns import LABEL
from spanfold.model.profile import Bounds, Profile, scan, schema_of
from spanfold.support.workers import jobs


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
    found = scan(profile, [name for name in dict.fromkeys(names) if name in known], within)
    if jobs() < 2:
        yield from found
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, found, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, found, None)
            yield batch


class Columns:
    """The columns gathered so far. One that the profile lacks, being of a later format, is text and null."""

    def __init__(self, profile: Profile, names: Sequence[str]) -> None:
        types = {field.name: field.type for field in schema_of(profile)}
        self._columns = {name: _Column(types.get(name, LABEL)) for name in names}

    def add(self, batch: pa.RecordBatch, rows: Ints) -> None:
        present = set(batch.schema.names)
        for name, column in self._columns.items() if len(rows) else ():
            column.add(batch[name] if name in present else pa.nulls(batch.num_rows), rows)

    def finish(self) -> dict[str, Any]:
        return {name: column.finish() for name, column in self._columns.items()}


class _Column:
    """A column that has one value throughout takes no memory."""

    def __init__(self, type: pa.DataType) -> None:
        self._is_text = type in (LABEL, pa.string())
        self._null: Any = np.int32(0) if self._is_text else np.nan if type == pa.float64() else np.int64(NULL)
        self._pieces: list[Any] = []
        self._texts: dict[str | None, int] = {None: 0}

    def add(self, array: pa.Array, rows: Ints) -> None:
        if array.null_count == len(array):
            values = np.broadcast_to(self._null, len(rows))
        elif self._is_text:
            values = self._codes(array if array.type == LABEL else array.dictionary_encode(), rows)
        elif array.type == pa.float64():
            values = array.to_numpy(zero_copy_only=False)[rows]
        else:
            values = _chosen(array, rows, NULL)
        constant = values.strides == (0,) or (values == values[0]).all()
        self._pieces.append(np.broadcast_to(values[0], len(rows)) if constant else values)

    def _codes(self, array: pa.DictionaryArray, rows: Ints) -> Ints:
        codes = [self._texts.setdefault(text, len(self._texts)) for text in array.dictionary.to_pylist()]
        if len(codes) == 1 and not array.null_count:
            return np.broadcast_to(np.int32(codes[0]), len(rows))
        return np.array([*codes, 0], np.int32).take(_chosen(array.indices, rows, -1), mode="wrap")

    def finish(self) -> Any:
        pieces, self._pieces = self._pieces, []
        first = pieces[0][0] if pieces else self._null
        if all(each.strides == (0,) and np.array_equal(each[0], first, equal_nan=True) for each in pieces):
            values = np.broadcast_to(first, sum(map(len, pieces)))
        else:
            values = np.concatenate(pieces)
        return Labels(values, list(self._texts)) if self._is_text else values


def _chosen(array: pa.Array, rows: Ints, null: int) -> Ints:
    stored = np.frombuffer(array.buffers()[1], f"i{array.type.byte_width}", array.offset + len(array))
    values = stored[array.offset :].take(rows, mode="wrap")  # "wrap" skips the bounds check
    if array.null_count and not (present := valid(array).take(rows, mode="wrap")).all():
        return np.where(present, values, np.int64(null))
    return values
