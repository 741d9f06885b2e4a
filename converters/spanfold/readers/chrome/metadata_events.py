"""A trace's metadata events, which go to the header. Some writers repeat a few of them without end."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, Ints, combined, integers, nullable
from spanfold.readers.chrome.json.decode import Piece
from spanfold.support.text import microseconds
from spanfold.timeline.events import members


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
        columns = names.take(nullable(rows[last])).to_pylist(), args.take(nullable(last)).to_pylist()
        for row, name, text in zip(rows[last].tolist(), *columns, strict=True):
            phase, category, pid, tid, scope, binding = piece.signatures[piece.signature_codes[row]]
            event = {
                **{
                    "ph": phase,
                    "cat": category,
                    "name": None if name is None else name.decode(),
                    "pid": pid,
                    "tid": tid,
                },
                **{"args": None if text in (b"", b"null") else msgspec.Raw(text), "s": scope, "bp": binding},
            }
            others = members(texts[extra[row]].decode()) if extra[row] >= 0 else {}
            json = msgspec.json.encode(
                {key: value for key, value in event.items() if value is not None} | others
            )
            self._starts.pop(json, None)
            self._starts[json] = int(piece.start[row])
            yield json

    @property
    def repeats(self) -> int:
        return self._count - len(self._starts)

    def texts(self) -> tuple[str, ...]:
        return tuple(
            (event if start == NULL else b'%b,"ts":%b}' % (event[:-1], microseconds(start).encode())).decode()
            for event, start in self._starts.items()
        )
