"""Parameters and multiply-accumulates, where a table of layers states them."""

import msgspec
import numpy as np

from spanfold.analysis.summary.figures import Entries
from spanfold.trees.labels import classes
from spanfold.trees.records import Floats, Records

COLUMNS = ("params", "macs")


class _Sizes(msgspec.Struct):
    params: int | None = None
    macs: int | None = None


def stated(records: Records, entries: Entries) -> dict[str, Floats]:
    """Each entry's sums, or nothing. A layer's parameters count once, however often it ran."""
    rows = np.flatnonzero(records.role.among("operator") & ~records.span & ~records.aside.present)
    firsts = rows[classes(records.labels("source_id").codes[rows])[1]]
    if all(_sizes(text) == (None, None) for text in records.args(firsts).to_pylist()):
        return {}
    params, macs = np.full((2, records.count), np.nan)
    params[rows], macs[rows] = np.array(list(map(_sizes, records.args(rows).to_pylist())), float).T
    again = np.delete(rows, classes(records.labels("name").codes[rows])[1])
    params[again] *= 0
    return {"params": entries.sum(params), "macs": entries.sum(macs * records.numbers("calls", 1))}


def _sizes(args: str | None) -> tuple[int | None, int | None]:
    try:
        found = msgspec.json.decode(args or "{}", type=_Sizes)
    except (msgspec.DecodeError, RecursionError):
        return None, None
    return found.params, found.macs
