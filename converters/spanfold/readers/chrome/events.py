"""Every event of a trace, in file order, with its bulky parts in scratch space."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, offsets
from spanfold.readers.chrome.decode import EventClass, Piece
from spanfold.readers.chrome.store import Column, Sparse, Texts

_SPARSE = ("correlation_id", "bytes", "flow_id", "step", "shape", "extra")


class Events:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.count = 0
        self.not_events = 0
        self.class_code, self.name = Column(np.int32), Column(np.int32)
        self.start, self.duration = Column(np.int64), Column(np.int64)
        # Names, shapes and extras; `name` and the sparse text columns hold their numbers.
        self.texts = Texts()
        self.odd_starts: dict[int, bytes] = {}
        self.odd_durations: dict[int, bytes] = {}
        self.metadata: dict[int, bytes] = {}
        self._args = Texts()
        self._classes: dict[EventClass, int] = {}
        self._parts: dict[str, list[tuple[Ints, Ints]]] = defaultdict(list)
        for piece in pieces:
            if len(piece.start):
                self._add(piece)
            self.not_events += piece.not_events
        self.classes = list(self._classes)
        empty = np.empty(0, np.int64)
        self.sparse = {
            name: Sparse(*map(np.concatenate, zip((empty, empty), *self._parts.pop(name, []), strict=True)))
            for name in _SPARSE
        }

    def _add(self, piece: Piece) -> None:
        codes = np.array([self._classes.setdefault(c, len(self._classes)) for c in piece.classes])
        self.class_code.append(codes[piece.class_codes])
        numbers = self.texts.add([name or "" for name in piece.names]) + np.arange(len(piece.names))
        numbers[[name is None for name in piece.names]] = -1
        self.name.append(numbers[piece.name_codes])
        self.start.append(piece.start)
        self.duration.append(piece.duration)
        # Stored as they came: a gap, the first event's args, a gap, the second's, and so on.
        self._args.add_joined(memoryview(piece.args)[: piece.args_bounds[-1]], piece.args_bounds)
        for name, (rows, values) in piece.numbers.items():
            self._parts[name].append((rows + self.count, values))
        for name, (rows, values, texts) in piece.texts.items():
            if texts:
                self._parts[name].append((rows + self.count, values + self.texts.add(texts)))
        for kept, found in (
            (self.odd_starts, piece.odd_starts.items()),
            (self.odd_durations, piece.odd_durations.items()),
            (self.metadata, piece.metadata),
        ):
            kept.update((row + self.count, text) for row, text in found)
        self.count += len(piece.start)

    def args(self, rows: Ints) -> pa.Array:
        """The JSON text of these events' args."""
        args = self._args.take(rows.astype(np.int64) * 2 + 1)
        sizes = np.diff(offsets(args))
        present = sizes > 0
        if (sizes == len("null")).any():
            present &= pc.not_equal(args, "null").to_numpy(zero_copy_only=False)
        if present.all():
            return args
        validity = pa.py_buffer(np.packbits(present, bitorder="little"))
        return pa.Array.from_buffers(pa.string(), len(args), [validity, *args.buffers()[1:]])

    def names(self, rows: Ints) -> pa.DictionaryArray:
        return self.texts.labels(self.name.view()[rows])

    def place(self, row: int) -> str:
        [name] = self.names(np.array([row])).to_pylist()
        return f"event {row + 1:,}" + (f" ({name[:60]})" if name else "")
