"""A trace's metadata events, which go to the header. Some writers repeat a few of them without end."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, combined, integers, nullable
from spanfold.readers.chrome.json.decode import Piece
from spanfold.support.text import microseconds
from spanfold.timeline.events import members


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
        self._starts: dict[bytes, int] = {}
        self._count = 0

    def add(self, piece: Piece, rows: Ints, names: pa.Array, args: pa.Array) -> Iterator[bytes]:
        """Take these rows of a piece, and yield the JSON of the distinct ones."""
        self._count += len(rows)
        where, codes, texts = piece.texts.get("extra", (rows[:0], rows[:0], []))
        extra = np.full(len(piece.start), -1)
        extra[where] = codes
        args = args.take(nullable(rows))
        same = combined(
            piece.signature_codes[rows],
            piece.name_codes[rows],
            extra[rows],
            integers(args.dictionary_encode().indices),
        )
        last = np.zeros(same.max() + 1, np.int64)
        last[same] = np.arange(len(rows))
        last.sort()
        kept = rows[last]
        texts_of = names.take(nullable(kept)).to_pylist(), args.take(nullable(last)).to_pylist()
        numbers = (column[kept].tolist() for column in (piece.signature_codes, extra, piece.start))
        for name, text, signature, own, start in zip(*texts_of, *numbers, strict=True):
            phase, category, pid, tid, scope, binding = piece.signatures[signature]
            written = None if text in (b"", b"null") else msgspec.Raw(text)
            name = None if name is None else name.decode()
            json = msgspec.json.encode(_Event(phase, category, name, pid, tid, written, scope, binding))
            if own >= 0:
                json = msgspec.json.encode(members(json.decode()) | members(texts[own].decode()))
            self._starts.pop(json, None)
            self._starts[json] = start
            yield json

    @property
    def repeats(self) -> int:
        return self._count - len(self._starts)

    def texts(self) -> tuple[str, ...]:
        return tuple(
            (event if start == NULL else b'%b,"ts":%b}' % (event[:-1], microseconds(start).encode())).decode()
            for event, start in self._starts.items()
        )
