"""The texts that a sequence defines once and then names by number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, booleans, integers, nullable, offsets
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.support import limits
from spanfold.support.perfetto_fields import OWN, Gpu, Interned, Packet

# Each table that is read, and the field of an entry that has its text.
_TEXT_FIELDS = {
    **dict.fromkeys((Interned.CATEGORIES, Interned.NAMES, Interned.GPU_LANES), Interned.TEXT),
    **dict.fromkeys((Interned.ANNOTATION_NAMES, Interned.ANNOTATION_STRINGS), Interned.TEXT),
    Interned.KERNELS: Gpu.DEMANGLED_NAME,
    Interned.KERNEL_ARGUMENTS: Interned.TEXT,
}


class LimitError(Exception):
    """Its message says which limit the trace passes."""


def repeated(texts: pa.StringArray, rows: Ints) -> pa.StringArray:
    """`texts[rows]`, with null for -1. Many small events can name one long text."""
    if np.append(np.diff(offsets(texts)), 0)[rows].sum() > limits.PACKET_TEXT_BYTES:
        raise LimitError(
            f"a few MiB of its packets name over {limits.PACKET_TEXT_BYTES // limits.MIB} MiB of text"
        )
    return texts.take(nullable(rows, -1))


def text_of(messages: Messages, field: int) -> pa.StringArray:
    """The field's text for each message, or null."""
    present = messages.has(field, NESTED)
    if not present.any():
        return pa.nulls(messages.rows, pa.string())
    texts = messages.nested(field).text()
    return texts if present.all() else pc.if_else(booleans(present), texts, None)


def _keys(epoch: Ints, ids: Ints) -> pa.Array:
    return pa.array(epoch << 40 ^ ids)


class Table:
    """The entries of all sequences. `own` is what spanfold adds to an entry in its own output."""

    def __init__(self) -> None:
        self.texts = self.own = pa.array([], pa.string())
        self._epoch = self._ids = np.empty(0, np.int64)
        self.unknown = 0

    def add(self, epoch: Ints, entries: Messages, field: int) -> None:
        self._epoch, self._ids = (
            np.append(self._epoch, epoch),
            np.append(self._ids, entries.number(Interned.ID)),
        )
        self.texts = pa.concat_arrays([self.texts, text_of(entries, field)])
        self.own = pa.concat_arrays([self.own, text_of(entries, OWN)])

    def keep(self, epochs: Ints) -> None:
        if not (kept := np.isin(self._epoch, epochs)).all():
            self._epoch, self._ids = self._epoch[kept], self._ids[kept]
            self.texts, self.own = self.texts.filter(kept), self.own.filter(kept)

    def find(self, epoch: Ints, ids: Ints, wanted: Mask) -> Ints:
        """The entry of each wanted id, or -1. Of two with one id, the first counts."""
        found = np.full(len(ids), -1)
        if wanted.any():
            places = pc.index_in(_keys(epoch[wanted], ids[wanted]), _keys(self._epoch, self._ids))
            found[wanted], self.unknown = integers(places, -1), self.unknown + places.null_count
        return found

    def of(self, epoch: Ints, messages: Messages, field: int) -> Ints:
        """The entry that each message names in `field`, or -1."""
        return self.find(epoch, messages.number(field), messages.has(field))

    def text(self, epoch: Ints, messages: Messages, field: int) -> pa.StringArray:
        return repeated(self.texts, self.of(epoch, messages, field))


class Tables(dict[int, Table]):
    def __init__(self) -> None:
        super().__init__({number: Table() for number in _TEXT_FIELDS})

    def add(self, packets: Messages, epoch: Ints) -> tuple[Ints, Messages]:
        """Returns the interned data of a block, and the epoch of each."""
        rows, listed = packets.repeated(Packet.INTERNED)
        interned = Messages(listed)
        for number, table in self.items():
            owner, entries = interned.repeated(number)
            if entries.rows:
                table.add(epoch[rows[owner]], Messages(entries), _TEXT_FIELDS[number])
        return epoch[rows], interned
