"""`spanfold.Builder`: a profile from your own measurements."""

import operator
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX
from spanfold.model.columns import COMPACT, SCHEMA, VOCABULARY, compact_batch, constant
from spanfold.model.complete import complete
from spanfold.model.devices import default_basis
from spanfold.model.header import Header, Notices, Source
from spanfold.model.json_text import exact_json
from spanfold.model.profile import Profile, scan
from spanfold.model.spool import Spool
from spanfold.model.validation import problems
from spanfold.timeline.linked import linked

_COLUMNS = (
    *("process", "thread", "category", "role", "relation", "basis", "step", "layer", "op", "shape"),
    *("bytes", "tokens", "start_cycle", "cycles", "cost", "cost_unit", "correlation_id", "args"),
)


class Builder:
    """Collects the records of one source, in any order, in memory.

    Each method returns the record's `id`. `**columns` are process, thread, category, role, relation, basis,
    step, layer, op, shape, bytes, tokens, start_cycle, cycles, cost, cost_unit, correlation_id and args (a
    dict), as the specification defines them. With a `start_cycle`, `start_ns` may be None. A record with a
    `parent` is on its parent's track unless it names another.
    """

    def __init__(
        self,
        producer: str,
        *,
        rank: int | None = None,
        clock: str = "",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """`clock` is what `start_ns` counts from: "unix", "monotonic", or empty if that is not known."""
        if not isinstance(producer, str) or clock not in ("", "unix", "monotonic"):
            raise SpanfoldError("Builder takes the producer's name, and a clock of 'unix' or 'monotonic'")
        rank = None if rank is None else _checked("Builder", "rank", rank)
        stored = _checked("Builder", "args", metadata) if metadata else ""
        self._source = Source("", producer, clock=clock, rank=rank, metadata=stored)
        self._records: list[dict[str, Any]] = []
        self._notices = Notices()

    def span(
        self,
        name: str,
        start_ns: int | None,
        duration_ns: int | None,
        *,
        parent: int | None = None,
        launch: int | None = None,
        **columns: Any,
    ) -> int:
        """Something that ran at a known time. With no `parent`, it nests by containment on its track.

        `launch` is the host span that launched this device work; by default, the `runtime` span with its
        `correlation_id`. A duration of None is an unrecorded end.
        """
        own = {"start_ns": start_ns, "duration_ns": duration_ns, "calls": 1, "launch_id": launch}
        return self._add("span", name, own | {"parent_id": parent}, columns)

    def total(
        self,
        name: str,
        duration_ns: int | None,
        *,
        calls: int | None = None,
        parent: int | None = None,
        **columns: Any,
    ) -> int:
        """A sum over calls, with no time of its own. Add siblings in the order in which they run."""
        return self._add(
            "total", name, {"duration_ns": duration_ns, "calls": calls, "parent_id": parent}, columns
        )

    def instant(self, name: str, start_ns: int | None, *, parent: int | None = None, **columns: Any) -> int:
        """A point in time."""
        return self._add("instant", name, {"start_ns": start_ns, "parent_id": parent}, columns)

    def counter(self, name: str, start_ns: int | None, value: float, **columns: Any) -> int:
        """One sample of the series called `name`."""
        if "args" in columns:
            raise SpanfoldError(f"counter {name!r}: it takes no args; add a counter for each series")
        return self._add("counter", name, {"start_ns": start_ns, "value": value}, columns)

    def warning(self, code: str, message: str, *, place: str = "") -> None:
        """Count something that was skipped or repaired. The header keeps the first message of each `code`."""
        self._notices.add(*(_checked("warning", "name", text) for text in (code, message, place)))

    def _add(self, kind: str, name: str, own: dict[str, Any], columns: dict[str, Any]) -> int:
        what = f"{kind} {name!r}"
        if unknown := columns.keys() - set(_COLUMNS):
            raise SpanfoldError(f"{what}: {min(unknown)} is not a column to give; use {', '.join(_COLUMNS)}")
        given = {"name": name, **own, **columns}
        record = {key: _checked(what, key, value) for key, value in given.items() if value is not None}
        for key in ("parent_id", "launch_id"):
            if key in record and not 0 <= record[key] < len(self._records):
                raise SpanfoldError(f"{what}: no record has the id {record[key]}; use one that was returned")
        defaults = {"kind": kind, "process": self._source.producer, "thread": "main"}
        if kind in ("span", "total"):
            defaults |= {"relation": "part", "basis": default_basis(record.get("role"))}
        if "parent_id" in record:
            parent = self._records[record["parent_id"]]
            defaults |= {key: parent[key] for key in ("process", "thread")}
            if not _can_hold(parent, defaults | record):
                raise SpanfoldError(f"{what}: it is not inside its parent {parent.get('name')!r}; check both")
        self._records.append(defaults | record)
        return len(self._records) - 1

    def build(self) -> Profile:
        """The profile so far, with parents, self times, launches and steps. More can still be added."""
        source, rows = replace(self._source, warnings=self._notices.all()), len(self._records)
        source = replace(source, id=xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode([source, self._records])))
        columns: dict[str, Any] = {
            name: [record.get(name) for record in self._records] for name in set().union(*self._records)
        }
        columns |= {
            "id": np.arange(rows),
            "source_id": constant(source.id, rows),
            "rank": [source.rank] * rows,
        }
        batch = compact_batch(columns, rows)
        draft = Profile(Header((source,)), lambda names, within: [batch], counted=True)
        if found := problems(draft):
            raise SpanfoldError(f"{source.producer}: {found[0]}; rows count the records added, from 1")
        profile = complete(draft, ("parent_id", "self_ns", "self_cycles"), source, Notices())
        for notice in profile.header.sources[0].warnings[len(source.warnings) :]:
            warn(f"{source.producer}: {notice}")
        return _linked(profile)


def _linked(profile: Profile) -> Profile:
    table = pa.Table.from_batches(scan(profile), COMPACT)
    found = linked({name: table[name].combine_chunks() for name in COMPACT.names if name != "args"})
    for name, column in found.items():
        table = table.set_column(COMPACT.get_field_index(name), name, column)
    return Spool(table.to_batches()).profile(profile.header)


def _can_hold(parent: dict[str, Any], child: dict[str, Any]) -> bool:
    if child["kind"] == "total":
        return parent["kind"] in ("span", "total")
    start, length = ("start_ns", "duration_ns") if "start_ns" in child else ("start_cycle", "cycles")
    if parent["kind"] != "span" or start not in child.keys() & parent.keys():
        return False
    end = parent[start] + parent.get(length, 2 * INT64_MAX)
    return bool(parent[start] <= child[start] <= end - child.get(length, 0))


def _plain(value: Any) -> Any:
    """With NumPy's values as Python's, and as text the floats that JSON would turn into null."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _checked(what: str, column: str, value: Any) -> Any:
    """`value` as the column holds it. A float never passes for an integer."""
    kind = SCHEMA.field(column).type
    try:
        if column == "args":
            return exact_json(_plain(dict(value))).decode()
        if kind == pa.string():
            if value not in VOCABULARY.get(column, (value,)):
                raise ValueError(f"choose one of {', '.join(VOCABULARY[column])}")
            return str.encode(value).decode()
        if kind == pa.float64():
            return float(value)
        if abs(number := operator.index(value)) >> kind.bit_width - 1:
            raise ValueError(f"it must fit in {kind.bit_width} bits")
        return number
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        wanted = "a dict that JSON can hold" if column == "args" else kind
        advice = error if type(error) is ValueError else f"give {wanted}"
        raise SpanfoldError(f"{what}: {column} cannot be {value!r:.40}; {advice}") from error
