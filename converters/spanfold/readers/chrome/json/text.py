"""Follows a trace's text from start to end: its runs of whole events, and what stands around them.

A cut is a guess. A piece that starts between two events and is read to its end also ends between two, so
reading proves each guess. What a piece leaves over is read again with the text that follows it.
"""

import contextlib
import re
from collections.abc import Generator, Iterator

import msgspec

from spanfold.errors import SpanfoldError
from spanfold.model.header import Notices
from spanfold.readers.chrome.json.decode import Piece
from spanfold.readers.chrome.json.faults import MESSAGES, Tally
from spanfold.readers.chrome.json.metadata import read_members
from spanfold.readers.chrome.json.pieces import cut_pieces, read_pieces
from spanfold.readers.chrome.json.salvage import MOST_BYTES, NEXT_EVENT, Run, salvage
from spanfold.readers.chrome.json.syntax import Refused, too_large
from spanfold.readers.input import Input
from spanfold.support import limits

_OPENING = re.compile(rb"\s*+(\S)")
_AROUND = "the text around the events"
_SECOND_TRACE = "there is more text after the trace; give one trace a file"
YEAR_2001_NS = 10**18


class TraceText:
    """The text of one trace. Iterate over `pieces`, then read `metadata`."""

    def __init__(self, source: Input, notices: Notices) -> None:
        self.metadata: dict[str, msgspec.Raw] = {}
        self.bare = False
        self._source = source
        self._notices = notices
        self._chunks = source.utf8_chunks()
        # Where in the file the text that is not yet read starts, and what has come of that text.
        self._offset = 0
        self._rest = bytearray()
        self._closed = False
        self._unix_times = False

    def pieces(self) -> Generator[Piece, None, None]:
        try:
            with contextlib.closing(self._runs(self._head())) as runs:
                for run in runs:
                    if run.piece:
                        self._unix_times |= bool(run.piece.start.max(initial=0) >= YEAR_2001_NS)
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
                if opening[1] == b"[":
                    self.bare, self._offset = True, opening.end()
                    return text[opening.end() :]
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
        with contextlib.closing(read_pieces(cut_pieces(first, self._chunks))) as results:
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
        converted = "" if self._source.encoding == "utf-8" else " of the text as UTF-8"
        return f"byte {self._offset + offset:,}{converted}"
