"""What queries can name beside the files of `sql/`: relations, columns and parameters that Python makes."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis import cases, overlap, streams
from spanfold.analysis.coverage import coverage
from spanfold.analysis.names import BEFORE
from spanfold.analysis.outline import outline
from spanfold.analysis.streams import Choice, RecordColumn, of_timed, work_types
from spanfold.analysis.walked import all_paths, call_rows, communicates
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.cuts import DROPS_WORK, SKIPS_STEPS, cut_like, window
from spanfold.model.header import Track
from spanfold.producers import cuda, nccl, steps, torch
from spanfold.producers.facts import facts
from spanfold.producers.runs import runs
from spanfold.trees.labels import gathered

if TYPE_CHECKING:
    from spanfold.analysis.database import Database

PARAMETERS: dict[str, Any] = {
    # A shorter wait for work that was already launched is the cost of starting it.
    "short_gap_ns": 30_000,
    "before": BEFORE,
    "event_wait": cuda.EVENT_WAIT,
    "graph_launch": cuda.GRAPH_LAUNCH,
    "kernel_launch": cuda.KERNEL_LAUNCH,
    "synchronise": cuda.SYNCHRONISE,
    "device_sync": cuda.DEVICE_SYNC,
    "copy": cuda.COPY,
    "device_types": torch.DEVICE_TYPES,
    "message_keys": list(nccl.KEYS),
    "begin_capture": cuda.BEGIN_CAPTURE,
    "end_capture": cuda.END_CAPTURE,
    "step_number": steps.NUMBER.pattern,
}

_SOURCES = pa.schema(
    [
        *((name, pa.string()) for name in ("source_id", "name", "run", "producer")),
        *((name, pa.int32()) for name in ("rank", "world_size")),
        *((name, pa.string()) for name in ("device", "model", "build", "settings", "host", "labels")),
    ]
)
_TRACKS = pa.schema([("track_id", pa.int32()), ("device_id", pa.int32()), ("device", pa.string())])
_UUID = re.compile(r"uuid=[^,]+")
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
_BACKLOGS = pa.schema(
    [("source_id", pa.string()), ("step", pa.int64()), ("waited_ns", pa.int64()), ("device", pa.string())]
)


def run_of_source(database: "Database") -> dict[str, str]:
    return runs(database.profile)


def run_order(database: "Database") -> pa.Table:
    """Runs in the order of recording, and then of storing."""
    names = pa.array(dict.fromkeys(database.once(run_of_source).values()), pa.string())
    return pa.table({"run": names, "position": np.arange(len(names))})


def sources(database: "Database") -> pa.Table:
    run = database.once(run_of_source)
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
    """The device or process that each track is on. Processes of one run that share a GPU have one device."""
    listed = {each.id: each for each in database.profile.header.tracks}
    run = database.once(run_of_source)
    rows, devices = [], dict[object, Track]()
    for id, track in listed.items():
        top = listed.get(id if track.parent_id is None else track.parent_id, track)
        if uuid := _UUID.match(top.labels):
            top = devices.setdefault((run.get(top.source_id), uuid[0]), top)
        rows.append({"track_id": id, "device_id": top.id, "device": top.name})
    return pa.Table.from_pylist(rows, _TRACKS)


def cuts(database: "Database") -> pa.Table:
    """What the user left out of each source. All is kept between `from_ns` and `until_ns`."""
    rows = [
        {
            "source_id": source.id,
            "is_cut": bool(source.cuts),
            "skips_steps": bool(cut_like(SKIPS_STEPS, source)),
            "drops_work": bool(cut_like(DROPS_WORK, source)),
            "from_ns": from_ns,
            "until_ns": until_ns,
        }
        for source in database.profile.header.sources
        for from_ns, until_ns in [window(source)]
    ]
    return pa.Table.from_pylist(rows, _CUTS)


def backlogs(database: "Database") -> pa.Table:
    """How long the first step that a cut kept waited for the work that it dropped."""
    rows = [
        {"source_id": source.id, **msgspec.structs.asdict(each)}
        for source in database.profile.header.sources
        for each in source.backlogs
    ]
    return pa.Table.from_pylist(rows, _BACKLOGS)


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


def step_models(database: "Database") -> pa.Table:
    """Which model answered each request, in a log of several. No other profile has its args read."""
    if not database.rows("select 1 from sources where model like '%, %'"):
        return database.query("select source_id, 0 as step_id, model from sources limit 0")
    return database.query(
        "select source_id, id as step_id, args ->> 'model' as model from records where role = 'step'"
    )


def run_cases(database: "Database", labels: Sequence[str] = ()) -> pa.Table:
    """The `labels` of these keys make cases too."""
    [variants] = cases.variants(database.profile.header.sources, labels=labels)
    return database.query("run_cases", variants=variants)


MADE: dict[str, Callable[["Database"], pa.Table]] = {
    "sources": sources,
    "run_order": run_order,
    "tracks": tracks,
    "cuts": cuts,
    "backlogs": backlogs,
    "units": units,
    "coverage": coverage,
    "messages": messages,
    "step_models": step_models,
    "run_cases": run_cases,
    "outline": lambda database: outline(database.cached),
    "host_overlap": lambda database: overlap.with_host_gaps(database, database.once(all_paths).of_row),
}


def _describing_messages(database: "Database") -> Choice:
    _, path, records = database.once(all_paths)
    calls = records.labels("name").where(lambda name: name == nccl.PARAMETERS or nccl.has_inputs(name))
    return streams.on_paths(path, calls | database.once(communicates))


# Streams with the columns of `records`.
SOME_RECORDS: dict[str, Callable[["Database"], Choice]] = {
    "records": lambda _: streams.ALL,
    "device_records": lambda _: streams.with_role(*DEVICE_WORK),
    "runtime_records": lambda _: streams.with_role("runtime"),
    "operator_records": lambda _: streams.with_role("operator"),
    "memory_records": lambda _: streams.with_role("memory"),
    "launch_records": lambda database: streams.launching(database.cached),
    "message_records": _describing_messages,
}


def _closest_row(is_named: Callable[[str], object], database: "Database") -> RecordColumn:
    """The closest span with such a name, at or above each record or its launch."""
    found = database.once(all_paths)
    return of_timed(found.rows.owner(gathered(found.records.labels("name").where(is_named), found.of_row)))


# The columns that our own queries find in `records`, beside the stored ones.
RECORD_COLUMNS: dict[str, Callable[["Database"], RecordColumn]] = {
    "path": lambda database: of_timed(database.once(all_paths).of_row),
    "row": lambda database: of_timed(np.arange(len(database.once(all_paths).of_row), dtype=np.int32)),
    "call_row": lambda database: of_timed(database.once(call_rows)),
    "parameters_row": partial(_closest_row, lambda name: name == nccl.PARAMETERS),
    "inputs_row": partial(_closest_row, nccl.has_inputs),
    "work_type": lambda _: work_types(),
}
