"""The texts that a sequence defines once and then names by number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, integers, nullable, offsets
from spanfold.readers.binary.wire import Messages
from spanfold.support import limits
from spanfold.support.perfetto_fields import OWN, Gpu, Interned

TABLES = (
    *(Interned.CATEGORIES, Interned.NAMES, Interned.ANNOTATION_NAMES, Interned.ANNOTATION_STRINGS),
    *(Interned.GPU_LANES, Interned.KERNELS, Interned.KERNEL_ARGUMENTS),
)


class LimitError(Exception):
    """Its message says which limit the trace passes."""


def repeated(texts: pa.StringArray, rows: Ints) -> pa.StringArray:
    """`texts[rows]`, with null for -1. Many small events can name one long text."""
    if np.append(np.diff(offsets(texts)), 0)[rows].sum() > limits.PACKET_TEXT_BYTES:
        raise LimitError(
            f"a few MiB of its packets name over {limits.PACKET_TEXT_BYTES // limits.MIB} MiB of text"
        )
    return texts.take(nullable(rows, -1))


def _keys(epoch: Ints, ids: Ints) -> pa.Array:
    return pa.array(epoch << 40 ^ ids)


class Table:
    """The entries of all sequences in one of `TABLES`. `own` is what spanfold adds to one in its output."""

    def __init__(self, field: int) -> None:
        self._field = field
        self.texts = self.own = pa.array([], pa.string())
        self._epoch = self._ids = np.empty(0, np.int64)
        self.unknown = 0

    def add(self, epoch: Ints, interned: Messages) -> None:
        owner, entries = interned.children(self._field)
        if entries.rows:
            texts = entries.text(Gpu.DEMANGLED_NAME if self._field == Interned.KERNELS else Interned.TEXT)
            self._epoch = np.append(self._epoch, epoch[owner])
            self._ids = np.append(self._ids, entries.number(Interned.ID))
            self.texts = pa.concat_arrays([self.texts, texts])
            self.own = pa.concat_arrays([self.own, entries.text(OWN)])

    def keep(self, epochs: Ints) -> None:
        if not (kept := np.isin(self._epoch, epochs)).all():
            self._epoch, self._ids = self._epoch[kept], self._ids[kept]
            self.texts, self.own = self.texts.filter(kept), self.own.filter(kept)

    def find(self, epoch: Ints, ids: Ints) -> Ints:
        """The entry of each id, or -1. Of two with one id, the first counts."""
        places = pc.index_in(_keys(epoch, ids), _keys(self._epoch, self._ids))
        self.unknown += places.null_count
        return integers(places, -1)

    def of(self, epoch: Ints, messages: Messages, field: int) -> Ints:
        """The entry that each message names in `field`, or -1."""
        found = np.full(messages.rows, -1)
        if (named := messages.has(field)).any():
            found[named] = self.find(epoch[named], messages.number(field)[named])
        return found

    def text(self, epoch: Ints, messages: Messages, field: int) -> pa.StringArray:
        return repeated(self.texts, self.of(epoch, messages, field))
