"""One pass over a text log that finds every dialect of timing lines in it."""

import itertools
import string
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar, TypeVar

import pyarrow as pa

from spanfold.model.arrays import integers, is_any, labels, valid
from spanfold.model.profile import Bounds, Profile, derive, scan
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input, Options
from spanfold.readers.text import lines, refusals

D = TypeVar("D", bound="Dialect")

_SHAPE = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)


class Dialect:
    """A state machine for one family of log lines. It adds trees to the builder as they are completed."""

    producer: ClassVar[str]
    name: ClassVar[str]
    # A line is fed when it holds one of these, letter case aside. A digit stands for any digit.
    markers: ClassVar[tuple[str, ...]]
    # These mark another dialect's line, which would be fed for nothing.
    unless: ClassVar[tuple[str, ...]] = ()
    # Of a longer line only the end is fed, as text gets glued to the front.
    looked_at: ClassVar[int] = 1 << 14

    def __init__(
        self, source: Input, builder: TreeBuilder, options: Options, dialects: Sequence["Dialect"] = ()
    ) -> None:
        # All the log's dialects. In `start`, only those that are listed before this one.
        self.dialects = dialects
        self.source = source
        self.builder = builder
        self.options = options
        # Whether it has made rows. The scan notes those that go to the builder.
        self.found = False
        self.steps = 0
        # Set when the lines are this dialect's but hold no times: the cause and what to do.
        self.no_timings = ""
        self.start()

    def start(self) -> None:
        """Set up the dialect's own state."""

    def notice(self, code: str, message: str, number: int) -> None:
        self.builder.notices.add(f"{self.name}-{code}", message, f"line {number}")

    def other(self, kind: type[D]) -> D:
        return next(dialect for dialect in self.dialects if isinstance(dialect, kind))

    def feed(self, line: str, number: int) -> bool:
        """Take a line, without colour codes. Return True to be fed the next one whatever it holds."""
        raise NotImplementedError

    def feed_run(self, lines: Sequence[str], first: int) -> bool:
        """`feed` for lines that follow one another. A dialect may do this in its place."""
        return list(map(self.feed, lines, itertools.count(first)))[-1]

    def close(self) -> None:
        """Add whatever is still open at the end of the log."""

    def settle(self, found: Sequence["Dialect"]) -> bool:
        """Whether another of the dialects found counts the wall time of the roots in this one's category."""
        return False


def read_log(source: Input, options: Options, kinds: Sequence[type[Dialect]]) -> Profile:
    builder = TreeBuilder(source.name)
    dialects: list[Dialect] = []
    for kind in kinds:
        dialects.append(kind(source, builder, options, dialects))
    log = _Scan(dialects, builder)
    refusal = log.run(source)
    found = [dialect for dialect in dialects if dialect.found]
    if not found:
        causes = [dialect.no_timings for dialect in dialects if dialect.no_timings]
        causes += [f"{source.damage}; copy the file again"] if source.damage else []
        causes += filter(None, [refusal, refusals.incomplete_table(source.head_text)])
        causes += [f"no timings could be read: {notice}" for notice in builder.notices.all()]
        raise source.error(causes[0] if causes else refusals.unknown(source))
    if source.damage:
        builder.notices.add("cut-short", f"{source.damage}; read as far as it goes")
    if container := refusals.by_start(source.head):
        builder.notices.add("not-a-log", f"only the log lines in it were read: {container}")
    if left_out := log.left_out:
        message = f"left out what spanfold does not read: {'; '.join(left_out)}"
        builder.notices.add("timings-left-out", message, f"line {min(left_out.values())}", len(left_out))
    for dialect in dialects:
        if dialect.no_timings:
            builder.notices.add(f"{dialect.name}-no-timings", dialect.no_timings)
    restated = [dialect.name for dialect in found if dialect.settle(found)]
    producers = ", ".join(dict.fromkeys(dialect.producer for dialect in found))
    profile = builder.finish(source.source_id, producers, ", ".join(dialect.name for dialect in found))
    return _overlapping(profile, restated) if restated else profile


class _Scan:
    """Hands each line, in order, to the dialects that want it."""

    def __init__(self, dialects: list[Dialect], builder: TreeBuilder) -> None:
        self._dialects = dialects
        self._builder = builder
        self._markers = {
            dialect: [list(map(_shape, markers)) for markers in (dialect.markers, dialect.unless)]
            for dialect in dialects
        }
        self._hungry: list[Dialect] = []
        # Each kind of timings that no dialect reads, and its first line.
        self.left_out: dict[str, int] = {}

    def run(self, source: Input) -> str | None:
        """Returns why the log is not read, if it has lines that are known only to be refused."""
        refusal = None
        blocks = lines.blocks(source)
        if width := lines.wrap_width(source, lambda line: bool(self._takers([_shape(line)]))):
            blocks = lines.unwrapped(blocks, width)
            self._builder.metadata["wrapped_at"] = width
        for first, block in blocks:
            self._feed(block, first)
            for before, what in refusals.unread_timings(block):
                self.left_out.setdefault(what, first + before)
            if not (refusal or self._builder.rows):
                refusal = refusals.refusal(block)
        for dialect in self._dialects:
            before = self._builder.rows
            dialect.close()
            dialect.found |= self._builder.rows > before
        return refusal

    def _feed(self, block: str, first: int) -> None:
        shapes = _shape(block).split(b"\n")
        distinct = set(shapes)
        marked = self._takers(distinct)
        if not marked and not self._hungry:
            return
        texts, longest, at = block.split("\n"), max(map(len, distinct)), 0
        for takers, run in itertools.groupby(map(marked.get, shapes, itertools.repeat(()))):
            end = at + len(list(run))
            while at < end and (takers or self._hungry):
                wanting = self._with_hungry(takers)
                # A dialect that has a run of lines to itself takes them without coming back here.
                stop = end if len(wanting) == len(takers) == 1 else at + 1
                for dialect in wanting:
                    fed, before = texts[at:stop], self._builder.rows
                    if longest > dialect.looked_at:
                        fed = [line[-dialect.looked_at :] for line in fed]
                    if dialect.feed_run(fed, first + at):
                        self._hungry.append(dialect)
                    dialect.found |= self._builder.rows > before
                at = stop
            at = end

    def _with_hungry(self, takers: Sequence[Dialect]) -> Sequence[Dialect]:
        hungry, self._hungry = self._hungry, []
        if not hungry or hungry == takers or not takers:
            return takers or hungry
        return [dialect for dialect in self._dialects if dialect in hungry or dialect in takers]

    def _takers(self, shapes: Collection[bytes]) -> dict[bytes, list[Dialect]]:
        """The dialects whose markers each shape of line holds, for the shapes that hold any."""
        text = b"\n".join(shapes)
        takers: dict[bytes, list[Dialect]] = {}
        for dialect, (markers, others) in self._markers.items():
            held = {shape for marker in markers if marker in text for shape in shapes if marker in shape}
            for shape in held - {shape for marker in others for shape in held if marker in shape}:
                takers.setdefault(shape, []).append(dialect)
        return takers


def _shape(text: str) -> bytes:
    """In lower case, with every digit a 0. A log has far fewer shapes than lines."""
    return text.encode(errors="replace").translate(_SHAPE)


def _overlapping(profile: Profile, categories: Collection[str]) -> Profile:
    """`profile` with those categories' roots of wall time as `overlap`."""

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        needed = [*columns, "relation", "category", "basis", "parent_id"]
        for batch in scan(profile, needed, within):
            roots = ~valid(batch["parent_id"]) & is_any(batch["basis"], "wall")
            words = [*batch["relation"].dictionary.to_pylist(), "overlap"]
            codes = integers(batch["relation"].indices).copy()
            codes[roots & is_any(batch["category"], *categories)] = len(words) - 1
            yield batch.set_column(batch.schema.names.index("relation"), "relation", labels(codes, words))

    return derive(profile, scanner=scanner)
