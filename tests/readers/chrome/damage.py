"""Traces in each of Kineto's layouts, to be damaged, and what is read from them."""

import io
import json
from typing import NamedTuple
from unittest import mock

from spanfold.readers import input, read_stream
from spanfold.readers.chrome.json import pieces

BASE = 1_700_000_000_000_000_000


def _packed(event):
    return "\n  {\n    " + json.dumps(event)[1:-1].replace(', "ts"', ',\n    "ts"') + "\n  }"


def _key_per_line(event):
    return "\n" + json.dumps(event, indent=2).replace(',\n  "args"', '\n\n  ,\n  "args"')


LAYOUTS = {
    "packed": _packed,
    "key-per-line": _key_per_line,
    "event-per-line": lambda event: "\n" + json.dumps(event, separators=(",", ":")),
    "one-line": json.dumps,
    "sorted-crlf": lambda event: json.dumps(event, indent=4, sort_keys=True).replace("\n", "\r\n"),
}


def span(number, **changes):
    event = {"ph": "X", "cat": "cpu_op", "name": f"op{number}", "pid": 1, "tid": 2, "ts": 10 * number + 10}
    return {**event, "dur": 5, "args": {"n": number}, **changes}


def trace(events, layout="packed", before=None, after=None):
    """An event that is bytes is written as it is."""
    head = json.dumps({"schemaVersion": 1, **(before or {})})[:-1]
    tail = json.dumps({**(after or {}), "traceName": "t.json", "baseTimeNanoseconds": BASE})[1:]
    texts = [event if isinstance(event, bytes) else LAYOUTS[layout](event).encode() for event in events]
    return b'%b, "traceEvents": [%b\n],\n%b' % (head.encode(), b",".join(texts), tail.encode())


class Read(NamedTuple):
    rows: list
    header: object

    @property
    def source(self):
        return self.header.sources[0]

    @property
    def names(self):
        return [row["name"] for row in self.rows]

    @property
    def notices(self):
        return {notice.code: (notice.count, notice.place) for notice in self.source.warnings}


def read(data, piece_bytes=pieces.PIECE_BYTES, chunk_bytes=input.CHUNK_BYTES):
    with (
        mock.patch.object(pieces, "PIECE_BYTES", piece_bytes),
        mock.patch.object(input, "CHUNK_BYTES", chunk_bytes),
        mock.patch.dict("os.environ", SPANFOLD_JOBS="1"),
    ):
        profile = read_stream("t.json", io.BytesIO(data), "chrome", input.Options())
    return Read(profile.table.select(["name", "start_ns", "duration_ns", "args"]).to_pylist(), profile.header)


def byte(offset):
    return f"byte {offset:,}"
