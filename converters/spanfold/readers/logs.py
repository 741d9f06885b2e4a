"""One pass over a text log that finds every dialect of timing lines in it."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input, Options
from spanfold.support import limits

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")


class Dialect:
    """A state machine for one family of log lines. It adds trees to the builder as they are completed."""

    producer: ClassVar[str]
    name: ClassVar[str]
    # A line is fed when it holds one of these, letter case aside.
    markers: ClassVar[tuple[str, ...]]
    # Of a longer line only the end is fed, as text gets glued to the front.
    looked_at: ClassVar[int] = 1 << 14

    def __init__(self, source: Input, builder: TreeBuilder, options: Options) -> None:
        self.source = source
        self.builder = builder
        self.options = options
        # Set when the lines are this dialect's but hold no times: the cause and what to do.
        self.no_timings = ""

    def feed(self, line: str, number: int) -> bool:
        """Take a line, without colour codes. Return True to be fed the next one whatever it holds."""
        raise NotImplementedError

    def close(self) -> None:
        """Add whatever is still open at the end of the log."""


def read_log(source: Input, options: Options, kinds: Sequence[type[Dialect]]) -> Profile:
    builder = TreeBuilder(source.name)
    scan = _Scan([kind(source, builder, options) for kind in kinds], builder)
    for first, block in blocks(source):
        scan.feed(block, first)
    scan.close()
    found = [dialect for dialect in scan.dialects if dialect in scan.found]
    if not found:
        causes = [dialect.no_timings for dialect in scan.dialects if dialect.no_timings]
        causes += [f"{source.damage}; copy the file again"] if source.damage else []
        causes += [f"no timings could be read: {notice}" for notice in builder.notices.all()]
        raise source.error(causes[0] if causes else _NOTHING)
    if source.damage:
        builder.notices.add("cut-short", f"{source.damage}; read as far as it goes")
    for dialect in scan.dialects:
        if dialect.no_timings:
            builder.notices.add(f"{dialect.name}-no-timings", dialect.no_timings)
    producers = ", ".join(dict.fromkeys(dialect.producer for dialect in found))
    return builder.finish(source.source_id, producers, ", ".join(dialect.name for dialect in found))


class _Scan:
    """Hands each line, in order, to the dialects that want it."""

    def __init__(self, dialects: list[Dialect], builder: TreeBuilder) -> None:
        self.dialects = dialects
        # The dialects that have added rows.
        self.found: set[Dialect] = set()
        self._builder = builder
        self._hungry: set[Dialect] = set()
        self._markers = {marker.lower() for dialect in dialects for marker in dialect.markers}

    def feed(self, block: str, first: int) -> None:
        marked = self._marked(block)
        if not marked and not self._hungry:
            return
        builder, hungry = self._builder, self._hungry
        for index, line in enumerate(block.split("\n")):
            takers = marked.get(index, ())
            if hungry:
                takers = [dialect for dialect in self.dialects if dialect in hungry or dialect in takers]
                hungry.clear()
            for dialect in takers:
                before = builder.rows
                if dialect.feed(line[-dialect.looked_at :], first + index):
                    hungry.add(dialect)
                if builder.rows > before:
                    self.found.add(dialect)

    def _marked(self, block: str) -> dict[int, Sequence[Dialect]]:
        """The dialects whose markers each line holds, by the line's index in the block."""
        folded = block.lower()
        present = {marker for marker in self._markers if marker in folded}
        lines = folded.split("\n") if present else []
        hits = {marker: [at for at, line in enumerate(lines) if marker in line] for marker in present}
        marked: dict[int, Sequence[Dialect]] = {}
        for dialect in self.dialects:
            for index in set().union(*(hits.get(marker.lower(), ()) for marker in dialect.markers)):
                marked[index] = (*marked.get(index, ()), dialect)
        return marked

    def close(self) -> None:
        for dialect in self.dialects:
            before = self._builder.rows
            dialect.close()
            if self._builder.rows > before:
                self.found.add(dialect)


_NOTHING = (
    "no timings found: it is not a trace, profile or log in a format that spanfold reads; "
    "check that profiling was switched on, or name the format with --from"
)


def blocks(source: Input) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line."""
    number, size = 1, 0
    unfinished: list[str] = []
    for chunk in source.text_chunks():
        lines, newline, rest = chunk.rpartition("\n")
        if newline:
            block = "".join([*unfinished, lines])
            yield number, _plain(block)
            number += block.count("\n") + 1
            unfinished, size = [], 0
        unfinished.append(rest)
        size += len(rest)
        if size > limits.LINE_BYTES:
            raise source.error(
                f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB; check that this is a text log",
                f"line {number}",
            )
    if last := "".join(unfinished):
        yield number, _plain(last)


def _plain(text: str) -> str:
    """Without a terminal's colour codes, or the no-break spaces of text copied from a web page."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")
