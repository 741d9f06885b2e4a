"""Cuts text into pieces that are likely to be runs of whole events, and decodes them on every core."""

import contextlib
import itertools
import re
from collections.abc import Generator, Iterator

from spanfold.readers.chrome.json.decode import Piece
from spanfold.readers.chrome.json.salvage import MOST_BYTES, Run, read_run
from spanfold.readers.chrome.json.syntax import EVENT_START
from spanfold.readers.chrome.json.template_decoder import TemplateDecoder
from spanfold.support import workers

PIECE_BYTES = 6 << 20
# Of the pieces that templates decline, this many are decoded sooner than worker processes start.
PIECES_WORTH_WORKERS = 1

# Templates do not read the end of the file, so a last cut is sought this near to it.
_LAST_BYTES = 1 << 13
# A rest this small is decoded sooner in one piece.
_UNCUT_BYTES = 1 << 17
_BETWEEN_EVENTS = re.compile(rb"\}[ \t\r\n]*+(,)[ \t\r\n]*+%b" % EVENT_START)


def cut_pieces(first: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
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
    if size > _UNCUT_BYTES and (cut := _BETWEEN_EVENTS.search(last, max(0, size - _LAST_BYTES))):
        yield b"[%b]" % last[: cut.start(1)]
        last = last[cut.end(1) :]
    yield b" %b " % last


def read_pieces(texts: Iterator[bytes]) -> Generator[tuple[bytes, Run | None], None, None]:
    if not (first := next(texts)).startswith(b"["):  # a small file is all in it, and needs no threads
        yield first, None
        if (following := next(texts, None)) is None:
            return
        first = following
    texts = itertools.chain([first], texts)
    templates, processes = TemplateDecoder(), workers.Processes(workers.jobs(), PIECES_WORTH_WORKERS)

    def read(text: bytes, may_split: bool = True) -> list[tuple[bytes, Run | None]]:
        found = templates.decode(text)
        if isinstance(found, Piece):
            return [(text, Run(found, len(text) - 1))]
        if found and may_split and found.stop - found.start < len(text) // 2:
            return [each for part in _apart(text, found) for each in read(part, False)]
        small = len(text) < PIECE_BYTES // 8  # not worth starting a worker for
        return [(text, read_run(text) if small else processes.call(read_run, text))]

    with (
        contextlib.closing(processes),
        contextlib.closing(workers.in_threads(read, texts, workers.jobs())) as results,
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
