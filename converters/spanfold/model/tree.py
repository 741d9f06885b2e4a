"""Turns trees of totals or spans into a profile: ids, parents, self times and tracks."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import astuple, replace

from spanfold.errors import SpanfoldError
from spanfold.model.arrays import NULL, Ints, integers, is_any, labels, nullable, valid
from spanfold.model.columns import (
    BATCH_ROWS,
    COMPACT,
    LABEL,
    MEASURES,
    Basis,
    Kind,
    Relation,
    Role,
    compact_batch,
    constant,
)
from spanfold.model.forest import depth_first, nearest
from spanfold.model.header import Header, Notices, Source, Track
from spanfold.model.profile import Profile, with_columns
from spanfold.model.self_time import self_times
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
    node = Node(name, None, list(children), role="group")
    if parts := [child for child in children if child.relation == "part"]:
        node.basis, node.cost_unit = parts[0].basis, parts[0].cost_unit
        for part in parts:
            if part.duration_ns is not None:
                node.duration_ns = (node.duration_ns or 0) + part.duration_ns
            if part.cycles is not None:
                node.cycles = (node.cycles or 0) + part.cycles
            if part.cost is not None:
                node.cost = (node.cost or 0) + part.cost
    return replace(node, **fields) if fields else node


_FIELDS = Node.__struct_fields__


class TreeBuilder:
    """Collects one source's trees. They become columns a batch at a time, so memory holds few of them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows = 0
        self.notices = Notices()
        self.metadata: dict[str, Any] = {}
        self.clock = ""
        self.clock_mhz: float | None = None
        self._tracks: dict[tuple[str, str | None], int] = {}
        # The nodes not yet spooled and their parents' positions, and the track and place of each root.
        self._nodes: list[Node] = []
        self._parents: list[int] = []
        self._roots: list[tuple[int, str]] = []
        self._spool = Spool()

    def track(self, process: str, thread: str | None) -> int:
        """The id of a thread's track. Tracks are shown in the order of first mention."""
        if (process, thread) not in self._tracks:
            for key in ((process, None), (process, thread)):
                self._tracks.setdefault(key, len(self._tracks))
        return self._tracks[process, thread]

    def add(self, root: Node, track: int, place: str = "") -> None:
        """Append a tree, which must not be changed afterwards. `place` says where the input has it."""
        nodes, parents = self._nodes, self._parents
        self._roots.append((track, place))
        pending = [(iter([root]), -1)]
        while pending:
            siblings, parent = pending.pop()
            for node in siblings:
                nodes.append(node)
                parents.append(parent)
                if node.children:
                    pending += (siblings, parent), (iter(node.children), len(nodes) - 1)
                    break
        self.rows = self._spool.rows + len(nodes)
        if len(nodes) >= BATCH_ROWS // 4:
            self._flush()

    def add_rows(
        self, likes: list[Node], like: Ints, parent: Ints, track: int, places: Sequence[str], **figures: Ints
    ) -> None:
        """Append trees that are too many rows to make a node of each. Siblings are in order.

        Row `i` is `likes[like[i]]` with `figures`, by column, in place of its own. Each root has a place.
        """
        self._flush()
        order = depth_first(parent, np.arange(len(parent)))
        position = np.full(len(order) + 1, -1)
        position[order] = np.arange(len(order))
        columns = {name: column.take(like[order]) for name, column in _own_columns(likes).items()}
        columns |= {name: nullable(values[order]) for name, values in figures.items()}
        self._append(columns, position[parent[order]], [(track, place) for place in places])

    def _flush(self) -> None:
        if not self._nodes:
            return
        try:
            columns = _own_columns(self._nodes)
        except OverflowError as error:
            raise SpanfoldError(
                f"{self.name}: a time or count does not fit in 64 bits; the file is damaged, export it again"
            ) from error
        self._append(columns, np.array(self._parents), self._roots)
        self._nodes, self._parents, self._roots = [], [], []

    def _append(self, columns: dict[str, pa.Array], parent: Ints, trees: list[tuple[int, str]]) -> None:
        """Work out the other columns of whole trees, depth first, and spool them."""
        first = self._spool.rows
        columns["id"] = nullable(np.arange(first, first + len(parent)))
        columns["parent_id"] = nullable(np.where(parent < 0, NULL, first + parent))

        track = integers(columns["track_id"]).astype(np.int64)
        roots = np.flatnonzero(parent < 0)
        track[roots] = np.where(track[roots] == NULL, [track for track, _ in trees], track[roots])
        columns["track_id"] = nullable(track)
        for name in ("category", "step", "layer", "track_id"):
            columns[name] = _inherited(columns[name], parent)
        for name, texts in zip(("process", "thread"), zip(*self._tracks, strict=True), strict=True):
            columns[name] = labels(integers(columns["track_id"]), texts)

        kinds = [*columns["kind"].dictionary.to_pylist(), "total", "span"]
        timed = valid(columns["start_ns"]) | valid(columns["start_cycle"])
        stated = integers(columns["kind"].indices, -1)
        columns["kind"] = labels(np.where(stated < 0, len(kinds) - 2 + timed, stated), kinds)
        columns["calls"] = nullable(np.where(is_any(columns["kind"], "span"), 1, integers(columns["calls"])))

        for start, length, own in MEASURES:
            if columns[length].null_count < len(parent):
                left, excess = self_times(columns, parent, start, length)
                columns[own] = nullable(left)
                if len(over := np.flatnonzero(excess)):
                    place = trees[np.searchsorted(roots, over[0], "right") - 1][1]
                    message = _exceeded(columns, length, over[0], int(excess[over[0]]))
                    self.notices.add("parts-exceed-parent", message, place, len(over))
        batch = compact_batch(columns, len(parent))
        for offset in range(0, batch.num_rows, BATCH_ROWS):
            self._spool.append(batch.slice(offset, BATCH_ROWS))
        self.rows = self._spool.rows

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
        stamps = {
            "source_id": lambda batch: constant(source_id, len(batch)),
            "rank": lambda batch: pa.repeat(pa.scalar(rank, pa.int32()), len(batch)),
        }
        return with_columns(self._spool.profile(Header((source,), tuple(tracks))), stamps)


def _own_columns(nodes: list[Node]) -> dict[str, pa.Array]:
    """The nodes' fields as compact columns."""
    values: list[Any] = []
    for fields in map(astuple, nodes):
        values += fields
    columns = {}
    for at, field in enumerate(_FIELDS):
        if field == "children":
            continue
        name = "track_id" if field == "track" else field
        column, wanted = values[at :: len(_FIELDS)], COMPACT.field(name).type
        if column == [None] * len(column):
            columns[name] = pa.nulls(len(column), wanted)
        elif wanted == LABEL and column == column[:1] * len(column):
            columns[name] = constant(column[0], len(column))
        elif wanted == LABEL:
            columns[name] = pa.array(column, pa.string()).dictionary_encode()
        elif name == "args":
            encode = msgspec.json.Encoder().encode
            columns[name] = pa.array([None if args is None else encode(args) for args in column], wanted)
        else:
            columns[name] = pa.array(column, wanted)
    return columns


def _exceeded(columns: dict[str, pa.Array], length: str, row: int, excess: int) -> str:
    name, whole = columns["name"][row].as_py(), columns[length][row].as_py()
    unit = "ns" if length == "duration_ns" else "cycles"
    return (
        f"the parts of {name!r} add up to {whole + excess:,} {unit}, "
        f"more than its own {whole:,}; its self time is left unknown"
    )


def _inherited(column: pa.Array, parent: Ints) -> pa.Array:
    """`column` with each null filled from the nearest ancestor that has a value.

    parent  -1     0     1     0
    column   7  null  null     2    gives 7, 7, 7, 2
    """
    if column.null_count in (0, len(column)):
        return column
    return column.take(nullable(nearest(parent, valid(column)), -1))
