"""What a replayed kernel keeps of the call that was captured for it, in `extra`."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanfold.model.arrays import Ints, Mask
from spanfold.producers.cuda import GRAPH_LAUNCH
from spanfold.support.viewers import CAPTURED
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Records

# How the codes of the pairing's warnings begin.
CODE = "graph-"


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


class Captured(NamedTuple):
    """The paired `rows`. Row `rows[i]` was captured as `calls[code[i]]`."""

    rows: Ints
    code: Ints
    calls: list[Call]

    def operator_rows(self, records: Records) -> tuple[Ints, Ints]:
        """The paired rows that have an operator, and for each the first that the same call launched."""
        known: dict[int | None, int] = {None: 0}
        numbers = [known.setdefault(call.operator, len(known)) for call in self.calls]
        operator = np.array(numbers, np.int64)[self.code]
        rows = self.rows[operator > 0]
        call, example = classes(records.launch[rows], operator[operator > 0])
        return rows, rows[example[call]]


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
    if extra and f'"{CAPTURED}"' in extra:
        with suppress(msgspec.DecodeError, RecursionError):  # another tool's key of the same name
            return msgspec.json.decode(extra, type=_Extra).captured
    return None


def replayed(records: Records) -> Mask:
    """The kernels and copies that a graph launch started."""
    launches = records.labels("name").where(re.compile(GRAPH_LAUNCH).match)
    if not launches.any():
        return launches
    by_graph = np.append(launches, False)[records.launch]
    return np.asarray(by_graph & records.span & records.role.among("kernel", "copy"))


def lacks_capture(records: Records) -> Mask:
    """The replayed work that needs a capture to have an operator."""
    found = replayed(records) & ~records.labels("op").present
    found[captured(records).rows] = False
    return found
