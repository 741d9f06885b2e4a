"""Turns trees of totals or spans into a profile: ids, parents, self times and tracks."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import labels, nullable
from spanfold.model.columns import BATCH_ROWS, COMPACT, Basis, Kind, Relation, Role, compact_batch, constant
from spanfold.model.header import Header, Notices, Source, Track
from spanfold.model.profile import Profile, derive, scan
from spanfold.model.spool import Spool


class Node(msgspec.Struct, gc=False):
    """One record and its children, in execution order. Fields are the columns of the same names.

    A node with a start is a span and any other a total, unless `kind` says otherwise. A node takes
    `category`, `step`, `layer` and `track` from its parent when it has none of its own.
    """

    name: str
    duration_ns: int | None = None
    children: list["Node"] = msgspec.field(default_factory=list)
    calls: int | None = None
    start_ns: int | None = None
    start_cycle: int | None = None
    cycles: int | None = None
    bytes: int | None = None
    tokens: int | None = None
    layer: int | None = None
    step: int | None = None
    op: str | None = None
    shape: str | None = None
    cost: float | None = None
    cost_unit: str | None = None
    value: float | None = None
    category: str | None = None
    role: Role | None = None
    relation: Relation = "part"
    basis: Basis = "wall"
    kind: Kind | None = None
    args: dict[str, Any] | None = None
    track: int | None = None


def group(name: str, children: Sequence[Node], **fields: Any) -> Node:
    """A total that nobody measured: the sum of its parts, on their basis."""
    parts = [child for child in children if child.relation == "part"]
    sums: dict[str, Any] = {}
    for measure in ("duration_ns", "cycles", "cost"):
        if values := [value for part in parts if (value := getattr(part, measure)) is not None]:
            sums[measure] = sum(values)
    if parts:
        sums.update(basis=parts[0].basis, cost_unit=parts[0].cost_unit)
    return Node(name, children=list(children), **{"role": "group", **sums, **fields})


_FIELDS = Node.__struct_fields__
# What `add` works out for each node. These take the place of the node's own fields of the same names.
_DERIVED = (
    "kind",
    "parent_id",
    "category",
    "step",
    "layer",
    "track_id",
    "calls",
    "self_ns",
    "self_cycles",
    "args",
)


class TreeBuilder:
    """Collects one source's trees. Each is flattened when added, so memory holds one tree at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = 0
        self.notices = Notices()
        self.metadata: dict[str, Any] = {}
        self.clock = ""
        self.clock_mhz: float | None = None
        self._tracks: dict[tuple[str, str | None], int] = {}
        self._track_names: list[tuple[str, str | None]] = []
        # The fields and derived values of the rows not yet spooled, one row after another.
        self._values: list[Any] = []
        self._spool = Spool()

    def track(self, process: str, thread: str | None) -> int:
        """The id of a thread's track. Tracks are shown in the order of first mention."""
        for key in ((process, None), (process, thread)):
            if key not in self._tracks:
                self._tracks[key] = len(self._tracks)
                self._track_names.append(key)
        return self._tracks[process, thread]

    def add(self, root: Node, track: int, place: str = "") -> None:
        """Append a finished tree, parents before children. `place` says where the input has it."""
        pending: list[tuple[Node, int | None, Any, Any, Any, int]] = [(root, None, None, None, None, track)]
        while pending:
            node, parent, category, step, layer, track = pending.pop()
            category = category if node.category is None else node.category
            step = step if node.step is None else node.step
            layer = layer if node.layer is None else node.layer
            track = track if node.track is None else node.track
            timed = node.start_ns is not None or node.start_cycle is not None
            kind = node.kind or ("span" if timed else "total")
            calls = 1 if kind == "span" else node.calls
            args = None if node.args is None else msgspec.json.encode(node.args)
            own_ns, own_cycles = node.duration_ns, node.cycles
            if node.children:
                own_ns = self._self(node, "duration_ns", "start_ns", place)
                own_cycles = self._self(node, "cycles", "start_cycle", place)
                pending += [
                    (child, self.rows, category, step, layer, track) for child in reversed(node.children)
                ]
            self._values += astuple(node)
            self._values += kind, parent, category, step, layer, track, calls, own_ns, own_cycles, args
            self.rows += 1
            if self.rows % (BATCH_ROWS // 2) == 0:
                self._flush()

    def _self(self, node: Node, length: str, start: str, place: str) -> int | None:
        whole: int | None = getattr(node, length)
        if whole is None:
            return None
        measured = [
            child
            for child in node.children
            if getattr(child, length) is not None and (child.basis == "cpu") == (node.basis == "cpu")
        ]
        if any(child.relation == "parallel" for child in measured):
            return None
        parts = [(getattr(c, start), getattr(c, length)) for c in measured if c.relation == "part"]
        if (covered := _covered(parts)) <= whole:
            return whole - covered
        unit = "ns" if length == "duration_ns" else "cycles"
        self.notices.add(
            "parts-exceed-parent",
            f"the parts of {node.name!r} add up to {covered:,} {unit}, more than its own {whole:,}; "
            "its self time is left unknown",
            place,
        )
        return None

    def _flush(self) -> None:
        places = {name: place for place, name in enumerate(_FIELDS + _DERIVED)}
        width = len(_FIELDS + _DERIVED)
        rows = len(self._values) // width
        lists = {name: self._values[places[name] :: width] for name in places.keys() & COMPACT.names}
        columns: dict[str, Any] = {
            name: values for name, values in lists.items() if values.count(None) < rows
        }
        columns["id"] = nullable(np.arange(self.rows - rows, self.rows))
        for name, texts in zip(("process", "thread"), zip(*self._track_names, strict=True), strict=False):
            columns[name] = labels(np.array(lists["track_id"], np.intp), texts)
        try:
            self._spool.append(compact_batch(columns, rows))
        except OverflowError as error:
            raise SpanfoldError(
                f"{self.name}: a time or count does not fit in 64 bits; the file is damaged, export it again"
            ) from error
        self._values = []

    def finish(self, source_id: str, producer: str, dialect: str, rank: int | None = None) -> Profile:
        self._flush()
        source = Source(
            id=source_id,
            producer=producer,
            dialect=dialect,
            clock=self.clock,
            rank=rank,
            clock_mhz=self.clock_mhz,
            metadata=msgspec.json.encode(self.metadata).decode() if self.metadata else "",
            warnings=self.notices.all(),
        )
        tracks = [
            Track(track, None, source_id, process)
            if thread is None
            else Track(track, self._tracks[process, None], source_id, thread)
            for (process, thread), track in self._tracks.items()
        ]
        spooled = self._spool.profile(Header((source,), tuple(tracks)))

        def stamped(columns: Sequence[str], _: object) -> Iterable[Any]:
            for batch in scan(spooled, columns):
                rows = batch.num_rows
                known = {
                    "source_id": constant(source_id, rows),
                    "rank": None if rank is None else [rank] * rows,
                }
                yield compact_batch(
                    dict(zip(columns, batch.columns, strict=True)) | known, rows, batch.schema
                )

        return derive(spooled, scanner=stamped)


def _covered(parts: list[tuple[int | None, int]]) -> int:
    """The time that parts take: totals add up, and spans count once where they overlap."""
    covered = sum(length for start, length in parts if start is None)
    reach: int | None = None
    for start, length in sorted((start, length) for start, length in parts if start is not None):
        begin = start if reach is None else max(start, reach)
        reach = max(begin, start + length)
        covered += reach - begin
    return covered
