"""What a replayed kernel keeps of the call that was captured for it, in `extra`."""

import re
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import warn
from spanfold.model.arrays import Ints, Mask, is_any
from spanfold.model.columns import DEVICE_WORK
from spanfold.model.devices import device_work
from spanfold.model.profile import Profile
from spanfold.support.viewers import CAPTURED
from spanfold.trees.labels import Labels, classes
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records, load

# How the codes of the pairing's warnings begin.
CODE = "graph-"

_GRAPH_LAUNCH = re.compile(r"(?:cuda|cu|hip)GraphLaunch")


def _work_or_launch(batch: pa.RecordBatch) -> Mask:
    texts = batch["name"].dictionary
    launches = texts.filter(pc.match_substring_regex(texts, _GRAPH_LAUNCH.pattern)).to_pylist()
    return is_any(batch["kind"], "span") & (device_work(batch) | is_any(batch["name"], *launches))


# All that `uncaptured_ns` needs.
ROWS = Rows(_work_or_launch, ("kind", "name", "role", "relation"))
COLUMNS = ("name", "launch_id", "parent_id", "relation", "basis", "duration_ns", "op", "extra")


class Module(msgspec.Struct, frozen=True, omit_defaults=True):
    """A module's call. `id` is that of its span in the capture, and `args` is JSON."""

    id: int
    name: str
    args: str | None = None


class Call(msgspec.Struct, frozen=True, omit_defaults=True):
    """The innermost operator, by id in the capture and name, and its modules from the outside in."""

    operator: int | None = None
    name: str | None = None
    modules: tuple[Module, ...] = ()
    types: Any = msgspec.field(name="Input type", default=None)
    values: Any = msgspec.field(name="Concrete Inputs", default=None)
    shape: str | None = None


class _Extra(msgspec.Struct):
    captured: Call | None = None


class OperatorRows(NamedTuple):
    """The paired `rows` that have an operator, and for each the `first` that the same call launched."""

    rows: Ints
    first: Ints


class Captured(NamedTuple):
    """The paired `rows`. Row `rows[i]` was captured as `calls[code[i]]`."""

    rows: Ints
    code: Ints
    calls: list[Call]

    def operator_rows(self, records: Records) -> OperatorRows:
        known: dict[int | None, int] = {None: 0}
        numbers = [known.setdefault(call.operator, len(known)) for call in self.calls]
        operator = np.array(numbers, np.int64)[self.code]
        rows = self.rows[operator > 0]
        if not len(rows):
            return OperatorRows(rows, rows)
        call, example = classes(records.launch[rows] + 1, operator[operator > 0])
        return OperatorRows(rows, rows[example[call]])


def captured(records: Records) -> Captured:
    extra = records.labels("extra")
    found = [_call(text) for text in extra.texts]
    kept = np.array([call is not None for call in found])
    rows = np.flatnonzero(kept[extra.codes]) if kept.any() else np.empty(0, np.int64)
    code, calls = (np.cumsum(kept) - 1)[extra.codes[rows]], [call for call in found if call is not None]
    if len(rows):  # release 1.1 read `extra` from Chrome JSON without `launch_op`, which is of no use
        name, stated = Labels.of(code, (call.name for call in calls)), records.labels("launch_op").take(rows)
        whole = ~name.present | (name.replace(name.present, stated).codes == name.codes)
        rows, code = rows[whole], code[whole]
    return Captured(rows, code, calls)


def _call(extra: str | None) -> Call | None:
    try:
        return (
            msgspec.json.decode(extra, type=_Extra).captured if extra and f'"{CAPTURED}"' in extra else None
        )
    except (msgspec.DecodeError, RecursionError):
        return None  # another tool's key of the same name


def replayed(records: Records) -> Mask:
    """The kernels and copies that a graph launch started."""
    launches = records.labels("name").where(_GRAPH_LAUNCH.match)
    if not launches.any():
        return launches
    by_graph = np.append(launches, False)[records.launch]
    return np.asarray(by_graph & records.span & records.role.among("kernel", "copy"))


def uncaptured_ns(records: Records) -> tuple[int, int]:
    """The time of the replayed work that needs a capture to have an operator, and that of all device work.

    A source that was joined to a capture has its own count of what stayed unpaired.
    """
    found = replayed(records)
    if not found.any():
        return 0, 0
    joined = [
        each.id for each in records.header.sources if any(n.code.startswith(CODE) for n in each.warnings)
    ]
    found &= ~records.labels("op").present & ~records.labels("source_id").among(*joined)
    found[captured(records).rows] = False
    length, work = records.numbers("duration_ns", 0), records.span & records.role.among(*DEVICE_WORK)
    return int(length[found].sum()), int(length[work].sum())


def warn_if_missing(records: Records) -> None:
    """For a table that divides device time by what launched it."""
    missing, whole = uncaptured_ns(records)
    if missing:
        warn(
            f"{missing / whole:.1%} of device time was replayed from graphs, whose operators and modules "
            "are recorded only in the trace of their capture; give that with --capture FILE"
        )


def warn_if_profile_lacks(profile: Profile) -> None:
    warn_if_missing(load(profile, COLUMNS, ROWS))
