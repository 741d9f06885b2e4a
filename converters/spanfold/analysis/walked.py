"""What walking the call paths tells of each: its operator, line of Python, pass and so on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from spanfold.analysis import names
from spanfold.analysis.paths import Merged, Paths, call_paths, merge
from spanfold.edit.graphs import captured
from spanfold.model.arrays import Ints, Mask, nullable
from spanfold.model.cache import fits
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.forest import nearest
from spanfold.producers import kernels, nccl, torch
from spanfold.support.workers import jobs
from spanfold.trees.labels import Labels, gathered
from spanfold.trees.records import Records
from spanfold.trees.walks import at, outermost

if TYPE_CHECKING:
    from spanfold.analysis.database import Database


def start_pass(database: "Database") -> "list[Future[Merged]]":
    """Walk the trees on another core while DuckDB works, or first if there is no room for both at once."""
    pool = ThreadPoolExecutor(1)
    pending = pool.submit(merge, database.cached)
    pool.shutdown(wait=jobs() == 1 or not fits(database.profile))
    return [pending]


def all_paths(database: "Database") -> Paths:
    pending = database.once(start_pass)
    early = database.query("select source_id, id from device_work where before_recording")
    return call_paths(pending.pop().result(), early)  # taken from the list, so that its memory is freed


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
    "standing": lambda records: records.uncounted.replace(~records.uncounted.present, "part"),
    "is_early": lambda records: records.column("before_recording"),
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
