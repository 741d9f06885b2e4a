"""Cuts a trace's text into runs of whole events, and keeps what stands around them.

A cut is a guess. A piece that starts between two events and decodes as an array also ends between two, so
the decoder proves each guess. A piece that does not decode goes to `salvage`, and what it leaves over is
put in front of the next one.
"""

import contextlib
import itertools
import re
from collections.abc import Generator, Iterator

import msgspec

from spanfold.model.header import Notices
from spanfold.readers.chrome.decode import NOT_JSON, Piece, decode_piece
from spanfold.readers.chrome.salvage import Damaged, salvage
from spanfold.readers.input import Input
from spanfold.support import limits, workers

PIECE_BYTES = 1 << 20
# Fewer pieces than this are decoded sooner than worker processes start.
PIECES_WORTH_WORKERS = 32

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_BARE_ARRAY = re.compile(rb"\s*\[")
_BETWEEN_EVENTS = re.compile(rb'\}\s*(,)\s*\{\s*"(?:ph|name|cat|pid|tid|ts|args|dur|id|bp)"')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*(,)\s*\{")


class TraceText:
    """The text of one trace. Iterate over `pieces`, then read `metadata`."""

    def __init__(self, source: Input, notices: Notices) -> None:
        self.metadata: dict[str, msgspec.Raw] = {}
        self.bare = False
        self._source = source
        self._notices = notices
        self._chunks = (
            source.chunks() if source.encoding == "utf-8" else map(str.encode, source.text_chunks())
        )

    def pieces(self) -> Generator[Piece, None, None]:
        head, first = self._head()
        offset, rest, closed = len(head), b"", False
        with contextlib.closing(_decoded(_cut(first, self._chunks))) as decoded:
            for text, piece in decoded:
                if piece and not rest and not closed and len(piece.start) + piece.not_events:
                    offset += len(text) - 1
                    yield piece
                    continue
                rest += b"," * bool(rest) + text[1:-1]
                if not closed:
                    used, closed = yield from self._salvage(rest, offset)
                    offset, rest = offset + used, rest[used:]
                self._bound(len(rest), offset, closed)
        self._finish(head, rest, offset, closed)

    def _head(self) -> tuple[bytes, bytes]:
        """The text up to and including the `[` that opens the events, and what was read after it."""
        text, searched = bytearray(), 0
        for chunk in self._chunks:
            text += chunk
            if opening := _BARE_ARRAY.match(text):
                self.bare = True
                return bytes(text[: opening.end()]), bytes(text[opening.end() :])
            for key in _EVENTS_KEY.finditer(text, searched):
                with contextlib.suppress(*NOT_JSON):  # the words may be inside some metadata
                    msgspec.json.decode(text[: key.end()] + b"]}", type=msgspec.Raw)
                    return bytes(text[: key.end()]), bytes(text[key.end() :])
            searched = max(0, len(text) - 1024)
            self._bound(len(text), 0, True)
        if b'"nodes"' in text and b'"start_ts"' in text:
            raise self._source.error(
                "this is a PyTorch execution trace, which has no timings; give the profiler's trace instead"
            )
        try:
            msgspec.json.decode(text, type=msgspec.Raw)
        except NOT_JSON as error:
            raise self._source.error(
                f"the file is cut short or damaged before its events ({error}); export it again"
            ) from error
        raise self._source.error('it is JSON with no "traceEvents" list; give a Chrome or Kineto trace')

    def _salvage(self, text: bytes, offset: int) -> Generator[Piece, None, tuple[int, bool]]:
        try:
            piece, used, closed = salvage(text)
        except Damaged as damage:
            place = f"byte {offset + damage.offset:,}"
            raise self._source.error(f"{damage}; export the trace again", place) from damage
        yield piece
        return used, closed

    def _bound(self, size: int, offset: int, metadata: bool) -> None:
        limit = limits.DOCUMENT_BYTES if metadata else limits.EVENT_BYTES
        if size > limit:
            what = "the text around the events" if metadata else "an event"
            cause = f"{what} is larger than {limit // limits.MIB} MiB; check that this is a trace"
            raise self._source.error(cause, f"byte {offset:,}")

    def _finish(self, head: bytes, tail: bytes, offset: int, closed: bool) -> None:
        place = f"byte {offset:,}"
        # Chrome's format lets a bare array go without its closing bracket.
        whole = closed or (self.bare and not tail.strip())
        if self._source.damage or not whole:
            cause = self._source.damage or "the file is cut short"
            self._notices.add("cut-short", f"{cause}; the whole events before this place are kept", place)
        if self.bare:
            if closed and tail[1:].strip():
                raise self._source.error("there is more text after the events; give one trace a file", place)
            return
        try:
            self.metadata = msgspec.json.decode(
                head + (tail if closed else b"]}"), type=dict[str, msgspec.Raw]
            )
        except NOT_JSON as error:
            raise self._source.error(
                f"the text after the events is damaged ({error}); export it again", place
            ) from error
        del self.metadata["traceEvents"]


def _cut(first: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The text between guessed cuts, in brackets. Each cut takes out one comma."""
    held, size = [memoryview(first)], len(first)
    for chunk in chunks:
        view, start = memoryview(chunk), 0
        while start + PIECE_BYTES - size < len(chunk):
            # Far enough back from the chunk's end to find a cut, and near enough that pieces stay large.
            since = start + max(0, PIECE_BYTES * 15 // 16 - size)
            cut = _BETWEEN_EVENTS.search(chunk, since) or _BETWEEN_OBJECTS.search(chunk, since)
            comma = cut.start(1) if cut else chunk.find(b",", since) if size > 8 * PIECE_BYTES else -1
            if comma < 0:
                break
            yield b"".join([b"[", *held, view[start:comma], b"]"])
            held, size, start = [], 0, comma + 1
        held.append(view[start:])
        size += len(chunk) - start
        if size > limits.EVENT_BYTES:
            break
    yield b"".join([b"[", *held, b"]"])


def _decoded(texts: Iterator[bytes]) -> Generator[tuple[bytes, Piece | None], None, None]:
    ahead = list(itertools.islice(texts, PIECES_WORTH_WORKERS))
    parallel = len(ahead) == PIECES_WORTH_WORKERS and workers.jobs() > 1
    texts = itertools.chain((ahead.pop(0) for _ in range(len(ahead))), texts)
    if parallel:
        yield from workers.in_processes(decode_piece, texts, workers.jobs())
    else:
        yield from ((text, decode_piece(text)) for text in texts)
