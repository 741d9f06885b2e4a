"""One pass over a text log that finds every dialect of timing lines in it."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input, Options
from spanfold.support import limits

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")

# No timing line is longer. Of a longer one only the end is looked at, as text gets glued to the front.
_LOOKED_AT = 1 << 14


class Dialect:
    """A state machine for one family of log lines. It adds trees to the builder as they are completed."""

    producer: ClassVar[str]
    name: ClassVar[str]
    # A line is fed when it holds one of these, letter case aside.
    markers: ClassVar[tuple[str, ...]]
    looked_at: ClassVar[int] = _LOOKED_AT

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
    dialects = {kind(source, builder, options): [m.lower() for m in kind.markers] for kind in kinds}
    found: dict[Dialect, None] = {}
    hungry: set[Dialect] = set()
    for first, block in _blocks(source):
        folded = block.lower()
        present = {d: [m for m in markers if m in folded] for d, markers in dialects.items()}
        awake = [(d, re.compile("|".join(map(re.escape, m)) or "(?!)").search) for d, m in present.items()
                 if m or d in hungry]  # fmt: skip
        if not awake:
            continue
        for number, (line, lower) in enumerate(
            zip(block.split("\n"), folded.split("\n"), strict=True), first
        ):
            for dialect, search in awake:
                if dialect in hungry or search(lower):
                    before = builder.rows
                    more = dialect.feed(line[-dialect.looked_at :], number)
                    (hungry.add if more else hungry.discard)(dialect)
                    if builder.rows > before:
                        found[dialect] = None
    for dialect in dialects:
        before = builder.rows
        dialect.close()
        if builder.rows > before:
            found[dialect] = None
    if not found:
        causes = [d.no_timings for d in dialects if d.no_timings]
        causes += [f"{source.damage}; copy the file again"] if source.damage else []
        causes += [f"no timings could be read: {notice}" for notice in builder.notices.all()]
        raise source.error(causes[0] if causes else _NOTHING)
    if source.damage:
        builder.notices.add("cut-short", f"{source.damage}; read as far as it goes")
    for dialect in dialects:
        if dialect.no_timings:
            builder.notices.add(f"{dialect.name}-no-timings", dialect.no_timings)
    producers = ", ".join(dict.fromkeys(dialect.producer for dialect in found))
    return builder.finish(source.source_id, producers, ", ".join(dialect.name for dialect in found))


_NOTHING = (
    "no timings found: it is not a trace, profile or log in a format that spanfold reads; "
    "check that profiling was switched on, or name the format with --from"
)


def _blocks(source: Input) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first line."""
    number, size = 1, 0
    unfinished: list[str] = []
    for chunk in source.text_chunks():
        lines, newline, rest = chunk.rpartition("\n")
        if newline:
            block = "".join([*unfinished, lines])
            yield number, _COLOUR.sub("", block) if "\x1b" in block else block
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
        yield number, _COLOUR.sub("", last)
