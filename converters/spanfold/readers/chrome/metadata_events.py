"""A trace's metadata events, which go to the header. Some writers repeat a few of them without end."""

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, combined, first_rows, integers, nullable
from spanfold.readers.chrome.json.decode import Piece
from spanfold.support.text import microseconds
from spanfold.timeline.events import members

# Among more events than this, repeats are found sooner by whole columns than one at a time.
_FEW = 200


class _Event(msgspec.Struct, omit_defaults=True):
    ph: str | None = None
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    args: msgspec.Raw | None = None
    s: str | None = None
    bp: str | None = None


class MetadataEvents:
    """Of events that are equal but for their time, the last is kept and the others are counted."""

    def __init__(self) -> None:
        # By the JSON of each distinct event, which lacks its `ts`.
        self.starts: dict[bytes, int] = {}
        self._count = 0

    def add(self, piece: Piece, rows: Ints, names: pa.Array, args: pa.Array) -> None:
        """Take these rows of a piece."""
        self._count += len(rows)
        where, codes, texts = piece.texts.get("extra", (rows[:0], rows[:0], []))
        extra = np.full(len(piece.start), -1)
        extra[where] = codes
        if len(rows) > _FEW:
            latest = rows[::-1]
            written = integers(args.take(nullable(latest)).dictionary_encode().indices)
            same = combined(piece.signature_codes[latest], piece.name_codes[latest], extra[latest], written)
            rows = latest[first_rows(same)][::-1]
        texts_of = (column.take(nullable(rows)).cast(pa.string()).to_pylist() for column in (names, args))
        numbers = (column[rows].tolist() for column in (piece.signature_codes, extra, piece.start))
        for name, text, code, own, start in zip(*texts_of, *numbers, strict=True):
            phase, category, pid, tid, scope, binding = msgspec.structs.astuple(piece.signatures[code])
            raw = None if text in ("", "null") else msgspec.Raw(text)
            json = msgspec.json.encode(_Event(phase, category, name, pid, tid, raw, scope, binding))
            if own >= 0:
                json = msgspec.json.encode(members(json.decode()) | members(texts[own].decode()))
            self.starts.pop(json, None)
            self.starts[json] = start

    @property
    def repeats(self) -> int:
        return self._count - len(self.starts)

    def texts(self) -> tuple[str, ...]:
        return tuple(
            (event if start == NULL else b'%b,"ts":%b}' % (event[:-1], microseconds(start).encode())).decode()
            for event, start in self.starts.items()
        )
