"""What queries can name beside the files of `sql/`: relations, columns and parameters that Python makes."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis import names, overlap
from spanfold.analysis.outline import outline
from spanfold.analysis.paths import Paths, call_paths
from spanfold.edit.graphs import captured
from spanfold.model.arrays import Ints, Mask, is_any, labels, nullable
from spanfold.model.columns import DEVICE_WORK, LABEL
from spanfold.producers import cuda, kernels, nccl, torch
from spanfold.producers.facts import facts
from spanfold.producers.runs import runs
from spanfold.trees.labels import Labels, gathered
from spanfold.trees.records import TIMED, Records
from spanfold.trees.walks import at, nearest, outermost

if TYPE_CHECKING:
    from spanfold.analysis.database import Database

PARAMETERS: dict[str, Any] = {
    # A shorter wait for work that was already launched is the cost of starting it.
    "short_gap_ns": 30_000,
    "event_wait": cuda.EVENT_WAIT,
    "graph_launch": cuda.GRAPH_LAUNCH,
    "kernel_launch": cuda.KERNEL_LAUNCH,
    "synchronise": cuda.SYNCHRONISE,
    "copy": cuda.COPY,
    "device_types": torch.DEVICE_TYPES,
    "message_keys": list(nccl.KEYS),
}

_SOURCES = pa.schema(
    [
        *((name, pa.string()) for name in ("source_id", "name", "run", "producer")),
        *((name, pa.int32()) for name in ("rank", "world_size")),
        *((name, pa.string()) for name in ("device", "model", "build", "settings", "host", "labels")),
    ]
)
_TRACKS = pa.schema([("track_id", pa.int32()), ("device_id", pa.int32()), ("device", pa.string())])
_CUTS = pa.schema(
    [
        ("source_id", pa.string()),
        *((name, pa.bool_()) for name in ("is_cut", "skips_steps", "drops_work")),
        *((name, pa.int64()) for name in ("from_ns", "until_ns")),
    ]
)
_MESSAGES = pa.schema(
    [
        *((name, pa.string()) for name in ("description", "kind", "process_group", "content")),
        *(("group_size", pa.int32()), ("size", pa.float64())),
    ]
)
# Cuts, as a source's header records them.
_SOME_STEPS = re.compile(r"steps [\d-]+,[\d-]")
DROPS_WORK = re.compile(r"tracks |categories |without durations")
_WINDOW = re.compile(r"window(?: from (-?\d+) ns)?(?: until (-?\d+) ns)?")


def sources(database: "Database") -> pa.Table:
    run = runs(database.profile)
    rows = [
        facts(each)._asdict()
        | {
            "source_id": each.id,
            "name": each.name or None,
            "run": run[each.id],
            "labels": each.labels or None,
        }
        for each in database.profile.header.sources
    ]
    return pa.Table.from_pylist(rows, _SOURCES)


def tracks(database: "Database") -> pa.Table:
    """The device or process that each track is on."""
    listed = {each.id: each for each in database.profile.header.tracks}
    tops = {
        id: listed.get(id if each.parent_id is None else each.parent_id, each) for id, each in listed.items()
    }
    rows = [{"track_id": id, "device_id": top.id, "device": top.name} for id, top in tops.items()]
    return pa.Table.from_pylist(rows, _TRACKS)


def cuts(database: "Database") -> pa.Table:
    """What the user left out of each source. All is kept between `from_ns` and `until_ns`."""
    rows = []
    for source in database.profile.header.sources:
        windows = list(filter(None, map(_WINDOW.fullmatch, source.cuts)))
        rows.append(
            {
                "source_id": source.id,
                "is_cut": bool(source.cuts),
                "skips_steps": any(map(_SOME_STEPS.match, source.cuts)),
                "drops_work": any(map(DROPS_WORK.match, source.cuts)),
                "from_ns": max((int(each[1]) for each in windows if each[1]), default=None),
                "until_ns": min((int(each[2]) for each in windows if each[2]), default=None),
            }
        )
    return pa.Table.from_pylist(rows, _CUTS)


def units(database: "Database") -> pa.Table:
    """Each path with each unit that it has an amount in, and the closest path `above` it that has one too."""
    records = database.once(all_paths).records
    is_part = records.labels("relation").among("part", None)
    parts = [
        pa.table(
            {"path": path, "unit": pa.repeat(unit, len(path)), "above": above[path], "is_part": is_part[path]}
        )
        for unit, has_amount, above in records.units()
        for path in [np.flatnonzero(has_amount)]
    ]
    return pa.concat_tables(parts, promote_options="permissive")


def messages(database: "Database") -> pa.Table:
    """What each `description` of a communication kernel comes to."""
    rows = database.rows("select distinct description from communication")
    found = [row | nccl.message(*msgspec.json.decode(row["description"]))._asdict() for row in rows]
    return pa.Table.from_pylist(found, _MESSAGES)


MADE: dict[str, Callable[["Database"], pa.Table]] = {
    "sources": sources,
    "tracks": tracks,
    "cuts": cuts,
    "units": units,
    "messages": messages,
    "outline": lambda database: outline(database.profile),
    "host_overlap": lambda database: overlap.with_host_gaps(database, database.once(all_paths).of_row),
}


def all_paths(database: "Database") -> Paths:
    return call_paths(
        database.profile, database.query("select source_id, id from work where before_recording")
    )


def operators(database: "Database") -> names.Operators:
    return names.operators(database.once(all_paths).records, database.layer_token)


def communicates(database: "Database") -> Mask:
    records = database.once(all_paths).records
    work = np.flatnonzero(records.role.among("kernel", "device"))
    name, found = (
        Labels.from_arrow(records.labels("name").take(work).arrow()),
        np.zeros(len(records), np.bool_),
    )
    found[work] = np.array(kernels.is_communication(name.texts))[name.codes]
    return found


def _closest(records: Records, label: Labels, backward: bool = False) -> Labels:
    """What the closest span says that says anything, at or above each path or its launch."""
    return label.take(records.owner(label.present, backward))


def _names_of(records: Records, *roles: str) -> Labels:
    return records.labels("name").replace(~records.role.among(*roles), None)


def _is_outer_operator(records: Records) -> Mask:
    """Autograd's wrappers are passed over, as each has the name of the operator in it."""
    is_operator = records.role.among("operator") & ~records.labels("name").where(torch.is_backward_step)
    return np.asarray(is_operator & (at(nearest(records.parent, is_operator), records.parent) < 0))


def _outer_operator(records: Records) -> Labels:
    name = records.labels("name")
    return _closest(
        records, name.replace(~_is_outer_operator(records) & ~name.where(torch.is_backward_step), None)
    )


def _line(records: Records) -> Labels:
    return _closest(
        records, _names_of(records, "function").map(lambda name: name if torch.is_users_line(name) else None)
    )


def _collective(records: Records) -> Labels:
    on_host = records.labels("name").replace(records.role.among(*DEVICE_WORK), None)
    return _closest(records, on_host.map(nccl.kind_of_call))


def _allocator(records: Records) -> Labels:
    """The innermost operator that does more than allocate, or else the innermost."""
    op = records.labels("op")
    name = _names_of(records, "operator").replace(op.present, op)
    telling = _closest(records, name.replace(records.labels("name").where(torch.only_allocates), None))
    return telling.replace(~telling.present, _closest(records, name))


# The columns of `paths`, beside `path`, `operator` and `communicates`.
_PATH_COLUMNS: dict[str, Callable[[Records], Any]] = {
    "parent": lambda records: nullable(records.parent, -1),
    "name": names.stable_names,
    "kind": lambda records: records.labels("kind"),
    "role": lambda records: records.role,
    "producer": lambda records: records.producer,
    "basis": lambda records: records.labels("basis"),
    "lane": lambda records: records.lane,
    # `part`, or why the path's time is counted elsewhere.
    "standing": lambda records: records.aside.replace(~records.aside.present, "part"),
    "is_recursive": lambda records: ~outermost(records.parent, names.stable_names(records).codes),
    "is_outer_operator": _is_outer_operator,
    "outer_operator": _outer_operator,
    "line": _line,
    "pass": lambda records: _closest(records, records.labels("name").map(torch.pass_of)),
    "activity": lambda records: _closest(records, records.labels("name").map(torch.activity_of)),
    "module": lambda records: _closest(records, _names_of(records, "module").map(torch.module_class), True),
    # The part of the program that a frame or a runtime call is in.
    "context": lambda records: _closest(records, _names_of(records, "annotation", "module", "operator")),
    "collective": _collective,
    "allocator": _allocator,
    "lacks_capture": captured.lacks_capture,
}


def _path_columns(database: "Database") -> dict[str, Any]:
    return {}


def paths(database: "Database", words: set[str]) -> pa.Table:
    """A row for each call path, with the columns that are among `words`."""
    records, made = database.once(all_paths).records, database.once(_path_columns)
    makers = {name: partial(make, records) for name, make in _PATH_COLUMNS.items()}
    makers["operator"] = partial(lambda: database.once(operators).name)
    makers["communicates"] = partial(database.once, communicates)
    for name in (makers.keys() & words) - made.keys():
        column = makers[name]()
        made[name] = column.dictionary() if isinstance(column, Labels) else column
    return pa.table(
        {"path": np.arange(len(records), dtype=np.int32)} | {name: made[name] for name in made.keys() & words}
    )


class RecordColumn(NamedTuple):
    """`make` is given a batch that has the columns in `reads`, and the spans and totals before it."""

    type: pa.DataType
    reads: tuple[str, ...]
    make: Callable[[pa.RecordBatch, int], pa.Array]


def _of_timed(values: Ints) -> RecordColumn:
    """A number for each span and total, or -1."""

    def make(batch: pa.RecordBatch, first: int) -> pa.Array:
        column, rows = np.full(len(batch), -1, np.int32), np.flatnonzero(TIMED.test(batch))
        column[rows] = values[first : first + len(rows)]
        return nullable(column, -1)

    return RecordColumn(pa.int32(), TIMED.reads, make)


def call_rows(database: "Database") -> Ints:
    """For each span and total, the one that is the call of its operator. See `names.operators`."""
    rows, path, _ = database.once(all_paths)
    found = database.once(operators)
    call = rows.owner(gathered(found.is_operator, path))
    alone = np.flatnonzero(gathered(found.is_alone, path))
    call[alone] = alone
    replayed = np.flatnonzero(gathered(found.in_graph, path))
    key = found.owner[path[replayed]].astype(np.int64) << 32 | rows.launch[replayed] + 1
    _, first, which = np.unique(key, return_index=True, return_inverse=True)
    call[replayed] = replayed[first[which]]
    return call


def _closest_row(is_named: Callable[[str], object], database: "Database") -> RecordColumn:
    """The closest span with such a name, at or above each record or its launch."""
    found = database.once(all_paths)
    return _of_timed(found.rows.owner(gathered(found.records.labels("name").where(is_named), found.of_row)))


def _work_type(batch: pa.RecordBatch, _: int) -> pa.Array:
    types = np.full(len(batch), -1)
    for role in DEVICE_WORK:
        if len(rows := np.flatnonzero(is_any(batch["role"], role))):
            name = Labels.from_arrow(batch["name"].take(rows).dictionary_decode())
            copies, communicates = kernels.is_copy(name.texts, role), kernels.is_communication(name.texts)
            types[rows] = np.select([copies, communicates], [2, 1])[name.codes]
    return labels(types, ["compute", "communication", "copy"])


# The columns that our own queries find in `records`, beside the stored ones.
RECORD_COLUMNS: dict[str, Callable[["Database"], RecordColumn]] = {
    "path": lambda database: _of_timed(database.once(all_paths).of_row),
    "row": lambda database: _of_timed(np.arange(len(database.once(all_paths).of_row), dtype=np.int32)),
    "call_row": lambda database: _of_timed(database.once(call_rows)),
    "parameters_row": partial(_closest_row, lambda name: name == nccl.PARAMETERS),
    "inputs_row": partial(_closest_row, nccl.has_inputs),
    "work_type": lambda _: RecordColumn(LABEL, ("role", "name"), _work_type),
}
