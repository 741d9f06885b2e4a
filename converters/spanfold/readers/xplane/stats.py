"""XPlane's stats: the attributes of a plane, of an event, or of all events with one name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, booleans, find, integers, nullable
from spanfold.readers.binary.wire import FIXED64, NESTED, Messages
from spanfold.readers.events.columns import joined, quoted

_ID, _DOUBLE, _UNSIGNED, _SIGNED, _STRING, _BYTES, _REFERENCE = range(1, 8)


class Table(NamedTuple):
    """A plane's metadata of events or of stats: messages by id, each with a name."""

    ids: Ints
    entries: Messages
    names: pa.Array

    @classmethod
    def of(cls, plane: Messages, field: int) -> "Table":
        pairs = Messages(plane.repeated(field)[1])
        order = np.argsort(pairs.number(1), kind="stable")
        entries = Messages(pairs.nested(2).take(order))
        return cls(pairs.number(1)[order], entries, entries.nested(2).text())


class Stats:
    """The stats of a column of messages. Most recur, so each distinct one is decoded once.

    row  stats            `_row`  `_stat`    distinct
    0    id=7, op="add"   0, 0    0, 1       0: id=7
    1    id=8, op="add"   1, 1    2, 1       1: op="add"    2: id=8
    """

    def __init__(self, owners: Messages, field: int, names: Table) -> None:
        self._rows, self._names = owners.rows, names.names
        self._row, stats = owners.repeated(field)
        encoded = stats.binary().dictionary_encode()
        self._stat = integers(encoded.indices)
        examples = np.empty(len(encoded.dictionary), np.int64)
        examples[self._stat] = np.arange(stats.rows)
        self._distinct = distinct = Messages(stats.take(examples))
        self._key = find(names.ids, distinct.number(_ID))
        used = np.flatnonzero(np.bincount(self._key + 1)[1:])
        self._keys = dict(zip(used.tolist(), self._names.take(used).to_pylist(), strict=True))
        self._is_integer = distinct.has(_SIGNED) | distinct.has(_UNSIGNED)
        self._integer = np.where(
            self._is_integer, distinct.number(_SIGNED) | distinct.number(_UNSIGNED), NULL
        )
        # A reference stands for the name of the stat with that id.
        self._reference = np.where(distinct.has(_REFERENCE), find(names.ids, distinct.number(_REFERENCE)), -1)

    def number(self, name: str) -> Ints:
        """The stat's 64 bits for each row, or NULL."""
        stat = self._of_rows(name)
        return np.full(self._rows, NULL) if stat is None else np.append(self._integer, NULL)[stat]

    def text(self, name: str) -> pa.DictionaryArray | None:
        if (stat := self._of_rows(name)) is None:
            return None
        stats = nullable(stat, -1).dictionary_encode()
        texts = self._texts(integers(stats.dictionary)).dictionary_encode()
        return texts.take(stats.indices)

    def sizes(self) -> Ints:
        """For each row, at least the bytes of text that its references and keys stand for."""
        lengths = np.append(integers(pc.binary_length(self._names)), 0)
        weights = (lengths[self._key] + lengths[self._reference])[self._stat]
        return np.bincount(self._row, weights, self._rows).astype(np.int64)

    def members(self) -> pa.Array:
        """`,"key":value` for each stat of a row, end to end. Bytes are given by their size alone."""
        distinct = self._distinct
        doubles = distinct.number(_DOUBLE, FIXED64).view(np.float64)
        is_double, is_unsigned = distinct.has(_DOUBLE, FIXED64), distinct.has(_UNSIGNED)
        data = distinct.nested(_BYTES)
        cases: tuple[tuple[Mask, Callable[[Ints], pa.Array]], ...] = (
            (self._is_integer & ~is_unsigned, lambda at: pa.array(self._integer[at])),
            (is_unsigned, lambda at: pa.array(self._integer[at].view(np.uint64))),
            (is_double & np.isfinite(doubles), lambda at: pa.array(doubles[at])),
            (is_double & ~np.isfinite(doubles), lambda at: quoted(pa.array(doubles[at]))),
            (distinct.has(_STRING, NESTED) | (self._reference >= 0), lambda at: quoted(self._texts(at))),
            (
                distinct.has(_BYTES, NESTED),
                lambda at: joined('"(', pa.array((data.end - data.start)[at]), ' bytes)"'),
            ),
        )
        place, values = np.zeros(distinct.rows, np.int64), [pa.array(["null"])]
        for chosen, value in cases:
            if len(at := np.flatnonzero(chosen)):
                place[at] = sum(map(len, values)) + np.arange(len(at))
                values.append(value(at).cast(pa.string()))
        keys = joined(",", quoted(pa.array([*self._keys.values(), "(unnamed)"])), ":")
        key = find(np.array(list(self._keys), np.int64), self._key) % len(keys)
        members = joined(keys.take(key), pa.concat_arrays(values).take(place)).take(self._stat)
        bounds = np.searchsorted(self._row, np.arange(self._rows + 1)).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(bounds, members), "")

    def _of_rows(self, name: str) -> Ints | None:
        """For each row, which distinct stat it has of this name, or -1."""
        if not (keys := [key for key, each in self._keys.items() if each == name]):
            return None
        found = np.flatnonzero(np.isin(self._key, keys)[self._stat])
        stat = np.full(self._rows, -1)
        stat[self._row[found]] = self._stat[found]
        return stat

    def _texts(self, stats: Ints) -> pa.Array:
        own = self._distinct.nested(_STRING).take(stats).text()
        own = pc.if_else(booleans(self._distinct.has(_STRING, NESTED)[stats]), own, None)
        return pc.coalesce(self._names.take(nullable(self._reference[stats], -1)), own)
