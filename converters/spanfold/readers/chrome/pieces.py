"""Cuts a trace's text into runs of whole events, and keeps what stands around them.

A cut is a guess. A piece that starts between two events and is read to its end also ends between two, so
reading proves each guess. What a piece leaves over is read again with the text that follows it.
"""

import contextlib
import itertools
import re
from collections.abc import Generator, Iterator

import msgspec

from spanfold.errors import SpanfoldError
from spanfold.model.header import Notices
from spanfold.readers.chrome.decode import Piece
from spanfold.readers.chrome.faults import MESSAGES, Tally
from spanfold.readers.chrome.metadata import read_members
from spanfold.readers.chrome.salvage import MOST_BYTES, NEXT_EVENT, Run, read_run, salvage
from spanfold.readers.chrome.stencilled import StencilDecoder
from spanfold.readers.chrome.syntax import EVENT_START, Refused, too_large
from spanfold.readers.input import Input
from spanfold.support import limits, workers

PIECE_BYTES = 6 << 20
# Of the pieces that stencils decline, this many are decoded sooner than worker processes start.
PIECES_WORTH_WORKERS = 6

# The end of the file is read one event at a time, so a last cut is sought this near to it.
_LAST_BYTES = 1 << 13
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(\S)")
_BETWEEN_EVENTS = re.compile(rb"\}[ \t\r\n]*+(,)[ \t\r\n]*+%b" % EVENT_START)
_AROUND = "the text around the events"
_SECOND_TRACE = "there is more text after the trace; give one trace a file"
_YEAR_2001_NS = 10**18


class TraceText:
    """The text of one trace. Iterate over `pieces`, then read `metadata`."""

    def __init__(self, source: Input, notices: Notices) -> None:
        self.metadata: dict[str, msgspec.Raw] = {}
        self.bare = False
        self._source = source
        self._notices = notices
        self._utf8 = source.encoding.startswith("utf-8")
        self._chunks = source.chunks() if self._utf8 else map(str.encode, source.text_chunks())
        # Where in the file the text that is not yet read starts, and what has come of that text.
        self._offset = 0
        self._rest = bytearray()
        self._closed = False
        self._count = 0
        self._unix_times = False

    def pieces(self) -> Generator[Piece, None, None]:
        try:
            with contextlib.closing(self._runs(self._head())) as runs:
                for run in runs:
                    if run.piece:
                        self._count += len(run.piece.start)
                        if self._count > limits.EVENTS:
                            raise self._source.error(f"it has over {limits.EVENTS:,} events; split the trace")
                        self._unix_times |= bool(run.piece.start.max(initial=0) >= _YEAR_2001_NS)
                        yield run.piece
                    self._report(run.faults)
                    self._offset += run.used
                    self._closed = run.closed
            self._finish()
        except Refused as refused:
            raise self._source.error(refused.cause, self._place(refused.offset)) from None

    def _head(self) -> bytes:
        """Read up to the `[` that opens the events, and return what has come after it."""
        text, ended = b"", False
        while not ended:
            # Doubling, so that long metadata is not read again for every chunk.
            parts, wanted = [text], min(2 * len(text), limits.DOCUMENT_BYTES) - len(text)
            while wanted >= 0 and not (ended := (chunk := next(self._chunks, None)) is None):
                parts.append(chunk or b"")
                wanted -= len(parts[-1])
            text = b"".join(parts)
            parts.clear()
            if opening := _OPENING.match(text):
                self.bare, self._offset = opening[1] == b"[", opening.end()
                if self.bare:
                    return text[self._offset :]
                self._offset = 0
                if opening[1] != b"{":
                    raise self._source.error(
                        "it is not a JSON object or array; give a Chrome or Kineto trace"
                    )
                members = read_members(text, opening.end(), ended, first=True)
                if members.stop == "[":
                    self._report(members.faults)
                    self.metadata, self._offset = members.values, members.end
                    return text[members.end :]
                if ended:
                    raise self._no_events(text, bool(members.stop) and not members.faults.counts)
                del members
            if len(text) > limits.DOCUMENT_BYTES:
                raise too_large(_AROUND, limits.DOCUMENT_BYTES, 0)
        raise self._no_events(text, False)

    def _no_events(self, text: bytes, sound: bool) -> SpanfoldError:
        if b'"nodes"' in text and b'"start_ts"' in text:
            cause = (
                "this is a PyTorch execution trace, which has no timings; give the profiler's trace instead"
            )
        elif sound:
            cause = 'it is JSON with no "traceEvents" list; give a Chrome or Kineto trace'
        else:
            cause = "the file is cut short or damaged before its events; export it again"
        return self._source.error(cause)

    def _runs(self, first: bytes) -> Generator[Run, None, None]:
        """The runs in order. The caller moves `_offset` and sets `_closed` after each."""
        rest, tried = self._rest, 0
        with contextlib.closing(_read(_cut(first, self._chunks))) as results:
            for text, run in results:
                guessed = text.startswith(b"[")
                if rest or self._closed:
                    run = None
                if run:
                    yield run
                    if run.used == len(text) - 1:
                        continue
                rest += memoryview(text)[1 + (run.used if run else 0) : -1]
                rest += b"," * guessed
                # Doubling again: one long event is not read anew for every piece of it.
                if not self._closed and len(rest) > min(2 * tried, limits.EVENT_BYTES):
                    yield from self._salvage(NEXT_EVENT[1:] * guessed, final=False)
                    tried = len(rest)
                if self._closed and len(rest) > limits.DOCUMENT_BYTES:
                    raise too_large(_AROUND, limits.DOCUMENT_BYTES, 0)
                if not self._closed and len(rest) > limits.EVENT_BYTES:
                    raise too_large("an event", limits.EVENT_BYTES, len(rest) - len(rest.lstrip()))
        yield from self._salvage(b"", final=True)

    def _salvage(self, following: bytes, final: bool) -> Iterator[Run]:
        while not self._closed:
            run = salvage(b"".join([self._rest, following]), final)
            del self._rest[: run.used]
            yield run
            if run.used < MOST_BYTES:
                return

    def _finish(self) -> None:
        tail = bytes(self._rest)
        self._rest.clear()
        # Chrome's format lets a bare array go without its closing bracket.
        whole, end = self.bare and (self._closed or not tail.strip()), len(tail) - len(tail.lstrip())
        if self._closed:
            end = 1
            if not self.bare:
                members = read_members(tail, 1, final=True, first=False)
                self._report(members.faults)
                self.metadata |= members.values
                whole, end = bool(members.stop), members.end
            if whole and tail[end:].strip(b" \t\r\n\0"):
                raise Refused(_SECOND_TRACE, end)
        if self._source.damage or not whole:
            cause = self._source.damage or "the file is cut short"
            self._notices.add(
                "cut-short", f"{cause}; the whole events before this place are kept", self._place(end)
            )
        # Until 2025 Kineto wrote the base time last.
        timeless = "baseTimeNanoseconds" not in self.metadata and not self._unix_times
        if not whole and timeless and "schemaVersion" in self.metadata:
            self._notices.add(
                "lost-base-time",
                "a baseTimeNanoseconds after the events would have been lost in the cut; times are kept as "
                "written, and may not line up with other traces",
                self._place(end),
            )

    def _report(self, faults: Tally) -> None:
        for code, offset in faults.first.items():
            self._notices.add(code, MESSAGES[code], self._place(offset), faults.counts[code])

    def _place(self, offset: int) -> str:
        return f"byte {self._offset + offset:,}" + ("" if self._utf8 else " of the text as UTF-8")


def _cut(first: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """All the text, in pieces with one byte added at each end.

    Those bytes are brackets where the piece ends at a guessed cut, which takes out one comma. They are
    spaces at the end of the file, and where no cut was found for long.
    """
    held: list[bytes] = []  # not views: `join` lets other threads run only while it copies plain bytes
    size = 0
    for chunk in itertools.chain([first], chunks):
        start = 0
        while start + PIECE_BYTES - size < len(chunk):
            # Far enough back from the chunk's end to find a cut, and near enough that pieces stay large.
            cut = _BETWEEN_EVENTS.search(chunk, start + max(0, PIECE_BYTES * 15 // 16 - size))
            if not cut or cut.start(1) - start > MOST_BYTES:
                break
            yield b"".join([b"[", *held, chunk[start : cut.start(1)], b"]"])
            held, size, start = [], 0, cut.end(1)
        held.append(chunk[start:])
        size += len(chunk) - start
        if size > 3 * PIECE_BYTES:
            yield b"".join([b" ", *held, b" "])
            held, size = [], 0
    last = b"".join(held)
    if cut := _BETWEEN_EVENTS.search(last, max(0, size - _LAST_BYTES)):
        yield b"[%b]" % last[: cut.start(1)]
        last = last[cut.end(1) :]
    yield b" %b " % last


def _read(texts: Iterator[bytes]) -> Generator[tuple[bytes, Run | None], None, None]:
    stencils, processes = StencilDecoder(), workers.Processes(workers.jobs(), PIECES_WORTH_WORKERS)

    def read(text: bytes, may_split: bool = True) -> list[tuple[bytes, Run | None]]:
        found = stencils.decode(text)
        if isinstance(found, Piece):
            return [(text, Run(found, len(text) - 1))]
        if found and may_split and found.stop - found.start < len(text) // 2:
            return [each for part in _apart(text, found) for each in read(part, False)]
        small = len(text) < PIECE_BYTES // 8  # not worth starting a worker for
        return [(text, read_run(text) if small else processes.call(read_run, text))]

    with (
        contextlib.closing(processes),
        contextlib.closing(workers.in_threads(read, texts, workers.jobs() + 1)) as results,
    ):
        yield from itertools.chain.from_iterable(results)


def _apart(text: bytes, unusual: slice) -> Iterator[bytes]:
    """A guessed piece, cut again at the first guess after each end of `unusual`."""
    start = 1
    for at in (unusual.start, unusual.stop):
        if cut := _BETWEEN_EVENTS.search(text, max(at, start)):
            yield b"".join([b"[", text[start : cut.start(1)], b"]"])
            start = cut.end(1)
    yield b"[" + text[start:]
