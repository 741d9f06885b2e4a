"""The table by shape, with its arithmetic and memory rates."""

import math
import re
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.database import Database
from spanfold.analysis.streams import on_paths
from spanfold.analysis.summary import flat
from spanfold.analysis.walked import all_paths, call_rows, operators
from spanfold.model.arrays import Mask
from spanfold.model.forest import nearest
from spanfold.producers import formulas
from spanfold.trees.labels import Labels, gathered
from spanfold.trees.walks import at, rolled_up

MISSING = "No shapes were recorded, so there are no rates. PyTorch records them with record_shapes=True."

# The two ends of an XLA operation that runs in the background. Neither lasts as long as the work.
_ASYNCHRONOUS = re.compile(r"-(?:start|update|done)\b")
_DEVICE = re.compile(r'"deviceProperties"\s*:\s*\[\s*\{')
_LAUNCHED = """
select call_row, sum(duration_ns)::bigint as device_ns, count(*) filter (role != 'copy') as kernels
from device_records
where kind = 'span' and counted_ns is not null and call_row is not null
group by call_row
"""


def by_shape(database: Database, key: flat.Key) -> pa.Table:
    """`key` is by operator and shape. ggml's matrix products go by their weight, which one can change."""
    assert key.shape is not None
    (_, path_of_row, records), found = database.once(all_paths), database.once(operators)
    # Nodes of a compiled graph, which have an `op`, and measured totals can have counts of their own.
    may_count = (records.labels("op").present | ~records.span) & ~records.labels("basis").among("predicted")
    is_call = (key.name.among(*formulas.FORMULAS) & key.shape.present) | may_count
    is_call &= ~key.name.where(_ASYNCHRONOUS.search) & ~records.uncounted.present
    is_call &= (found.owner == np.arange(len(records))) | found.in_graph
    callers = {"path": np.arange(len(records)), "op": key.name.arrow(), "shape": key.shape.arrow()}
    calls = database.query(
        "calls",
        callers=pa.table(callers | {"in_graph": found.in_graph}).filter(is_call),
        called=on_paths(path_of_row, is_call),
        launched=_device_time(database, is_call),
        keys=[f'$."{each}"' for each in formulas.KEYS],
    )
    costs, weights = [], dict[int, str | None]()
    known: dict[tuple[str | None, ...], tuple[float, float, str | None]] = {}
    for path, op, shape, texts in zip(
        *calls.select(["path", "op", "shape", "given"]).to_pydict().values(), strict=True
    ):
        if (same := (op, shape, *(texts or ()))) not in known:
            args = {
                name: _decoded(text) for name, text in zip(formulas.KEYS, texts or (), strict=False) if text
            }
            known[same] = *formulas.cost(op, shape or "", args), formulas.weight(op, shape or "", args)
        *cost, weight = known[same]
        costs.append([None if math.isnan(each) else each for each in cost])
        weights[path] = weight if weights.get(path, weight) == weight else None
    by_weight = Labels.of(np.arange(len(records)), map(weights.get, range(len(records)))).take(found.owner)
    shape = key.shape.replace(by_weight.present, by_weight)
    return database.query(
        "rates",
        calls=calls.append_column("cost", pa.array(costs, pa.list_(pa.float64()))),
        keys=pa.table(callers | {"shape": shape.arrow()}),
        shapes=(table := flat.table(database, replace(key, shape=shape))).append_column(
            "position", pa.array(np.arange(len(table)))
        ),
        hardware=_hardware(database),
    )


def _decoded(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None


def _hardware(database: Database) -> pa.Table:
    sources = database.profile.header.sources
    return pa.table(
        {
            "source_id": pa.array([each.id for each in sources], pa.string()),
            "mhz": pa.array([each.clock_mhz for each in sources], pa.float64()),
            "describes_device": pa.array(
                [bool(_DEVICE.search(each.metadata)) for each in sources], pa.bool_()
            ),
        }
    )


def _device_time(database: Database, is_call: Mask) -> pa.Table:
    """Each call's `row`, and the `device_ns` and `kernels` that it and the operators inside it launched."""
    (rows, path, _), call = database.once(all_paths), database.once(call_rows)
    # Walking the operators alone is much quicker than walking every record.
    owners = np.flatnonzero(call == np.arange(len(call), dtype=np.int32))
    above = at(call, rows.parent[owners])
    above = np.where(above < 0, -1, np.searchsorted(owners, above))
    wanted = gathered(is_call, path[owners])
    closest = at(np.cumsum(wanted) - 1, nearest(above, wanted))
    launched = database.query(_LAUNCHED)
    own = np.zeros((int(wanted.sum()) + 1, 2), np.int64)
    holder = closest[np.searchsorted(owners, launched["call_row"].to_numpy())]
    np.add.at(own, holder, np.column_stack([launched[name] for name in ("device_ns", "kernels")]))
    time, kernels = rolled_up(at(closest, above[wanted]), own[:-1]).T
    return pa.table({"row": owners[wanted], "device_ns": time, "kernels": kernels})
