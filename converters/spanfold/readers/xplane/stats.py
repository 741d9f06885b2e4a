"""XPlane's stats: the attributes of a plane, of an event, or of all events with one name."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, find, integers, is_any, labels
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.readers.events.columns import joined, joined_by_row, quoted

_ID, _DOUBLE, _UNSIGNED, _SIGNED, _STRING, _BYTES, _REFERENCE = range(1, 8)


class Table(NamedTuple):
    """A plane's metadata of events or of stats: messages by id, each with a name."""

    ids: Ints
    entries: Messages
    names: pa.Array

    @classmethod
    def of(cls, plane: Messages, field: int) -> "Table":
        _, pairs = plane.children(field)
        order = np.argsort(pairs.number(1), kind="stable")
        entries = pairs.child(2, order)
        return cls(pairs.number(1)[order], entries, entries.nested(2).text())


class Stats:
    """The stats of a column of messages. Most recur, so each distinct one is decoded once.

    row  stats            `_row`  `_stat`    distinct
    0    id=7, op="add"   0, 0    0, 1       0: id=7
    1    id=8, op="add"   1, 1    2, 1       1: op="add"    2: id=8
    """

    def __init__(self, owners: Messages, field: int, names: Table) -> None:
        self._row, self._stat, distinct = owners.distinct(field)
        self._rows, self._names, self._distinct = owners.rows, names.names, distinct
        self._key = find(names.ids, distinct.number(_ID))
        self._keys = labels(self._key, names.names)
        signed = distinct.number(_SIGNED, absent=NULL)
        self._integer = np.where(distinct.has(_UNSIGNED), distinct.number(_UNSIGNED), signed)
        # A reference stands for the name of the stat with that id.
        self._reference = np.where(distinct.has(_REFERENCE), find(names.ids, distinct.number(_REFERENCE)), -1)
        self._texts = pa.concat_arrays([names.names, distinct.text(_STRING)])
        self._text = np.where(self._reference < 0, len(names.ids) + np.arange(distinct.rows), self._reference)

    def number(self, name: str) -> Ints:
        """The stat's 64 bits for each row, or NULL."""
        return self._by_row(name, self._integer, NULL)

    def text(self, name: str) -> pa.DictionaryArray:
        return labels(self._by_row(name, self._text, -1), self._texts)

    def sizes(self) -> Ints:
        """For each row, at least the bytes of text that its references and keys stand for."""
        lengths = np.append(integers(pc.binary_length(self._names)), 0)
        weights = (lengths[self._key] + lengths[self._reference])[self._stat]
        return np.bincount(self._row, weights, self._rows).astype(np.int64)

    def members(self) -> pa.Array:
        """`,"key":value` for each stat of a row, end to end, or null. Bytes are given by their size alone."""
        distinct = self._distinct
        doubles, data = distinct.optional(_DOUBLE, np.float64), distinct.nested(_BYTES)
        values = pc.coalesce(
            joined('"(', pa.array(data.end - data.start, mask=~distinct.has(_BYTES, NESTED)), ' bytes)"'),
            quoted(self._texts.take(self._text)),
            pc.if_else(pc.is_finite(doubles), doubles.cast(pa.string()), quoted(doubles)),
            distinct.optional(_UNSIGNED, np.uint64).cast(pa.string()),
            distinct.optional(_SIGNED).cast(pa.string()),
            "null",
        )
        keys = quoted(self._keys.dictionary).take(self._keys.indices).fill_null('"(unnamed)"')
        return joined_by_row(joined(",", keys, ":", values).take(self._stat), self._row, self._rows, "")

    def _by_row(self, name: str, values: Ints, absent: int) -> Ints:
        """Each row's value for the stat of this name, from those of the distinct stats."""
        column = np.full(self._rows, absent)
        if (is_named := is_any(self._keys, name)).any():
            uses = np.flatnonzero(is_named[self._stat])
            column[self._row[uses]] = values[self._stat[uses]]
        return column
