"""The figures that the tree and the flat tables share, for call paths that are sorted into entries."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis import phases
from spanfold.analysis.database import Database
from spanfold.analysis.summary.percentiles import lengths_of, percentiles
from spanfold.analysis.walked import all_paths, communicates
from spanfold.model.arrays import Ints, Mask, booleans
from spanfold.trees.labels import Labels, classes

SECTION = ("producer", "basis", "unit", "lane")
FIGURES = (
    *("relation", "calls", "total", "self", "share", "mean", "p50", "p99", "tokens", "per_token", "bytes"),
    *("rank_min", "rank_median", "rank_max", "slowest_rank", "waited_for"),
)

_LAUNCHED = "select path, call_row as call, duration_ns, cycles from device_records"
# All the work that one call of an operator launched is one call.
_OPERATOR_CALLS = """
select entry, unit, sum(if(unit = 'ns', duration_ns, cycles))::bigint as length
from launched
join (select * from entries where is_launched and is_call) using (path)
where unit in ('ns', 'cycles')
group by entry, unit, call
"""
_NO_CALLS = pa.schema([("entry", pa.int64()), ("unit", pa.string()), ("length", pa.int64())]).empty_table()
_PERCENTILES = pa.schema(
    [("entry", pa.int64()), ("p50", pa.float64()), ("p99", pa.float64()), ("unit", pa.string())]
)


class Entries(NamedTuple):
    """For each path that `has_amount` in a `unit`, the `entry` that it is in, and what it gives to that."""

    unit: str
    has_amount: Mask
    entry: Ints
    # No ancestor is in the same entry, so that recursion counts once.
    is_outermost: Mask
    # Its self time is the entry's.
    adds: Mask
    is_call: Mask
    # It is device work, of which all that one call of an operator launched is one call.
    is_launched: Mask


def _launched(database: Database) -> pa.Table:
    return database.query(_LAUNCHED)


def figures(
    database: Database,
    entries: Sequence[Entries],
    *,
    in_full: bool = True,
    of_totals: bool = False,
    stages: Labels | None = None,
) -> pa.Table:
    """A row for each entry and unit. Unless `in_full`, only sums and calls are worked out.

    Ranks are compared by self time, or `of_totals`. `stages` names the paths where an entry holds several
    that see the same tokens.
    """
    records = database.once(all_paths).records
    has_tokens, phase = records.has("tokens"), phases.inherited(records)
    shared = {
        "path": np.arange(len(records), dtype=np.int32),
        "is_span": records.span,
        "communicates": database.once(communicates),
        "has_tokens": has_tokens,
        "own_phase": phase.replace(~phase.present, "").arrow(),
        "stage": np.zeros(len(records), np.int32) if stages is None else stages.codes,
    }
    tables = [
        pa.table(shared | {name: getattr(each, name) for name in Entries._fields[2:]})
        .append_column("unit", pa.repeat(each.unit, len(records)))
        .filter(booleans(each.has_amount))
        for each in entries
    ]
    listed, calls = pa.concat_tables(tables), _NO_CALLS
    if any(each.is_launched.any() for each in entries):
        calls = database.query(_OPERATOR_CALLS, entries=listed, launched=database.once(_launched))
    timed = [
        _percentiles(database, each, calls) for each in entries if in_full and each.unit in ("ns", "cycles")
    ]
    return database.query(
        "figures",
        entries=listed,
        operator_calls=calls,
        percentiles=pa.concat_tables([_PERCENTILES.empty_table(), *timed]),
        in_full=in_full,
        any_tokens=bool(has_tokens.any()),
        of_totals=of_totals,
        of_stages=stages is not None,
    )


def _percentiles(database: Database, entries: Entries, calls: pa.Table) -> pa.Table:
    """Of the calls that are spans."""
    _, path, records = database.once(all_paths)
    by_itself = entries.has_amount & entries.is_call & records.span & ~entries.is_launched
    own = lengths_of(database.cached, entries.unit, path, np.where(by_itself, entries.entry, -1))
    calls = calls.filter(pc.equal(calls["unit"], entries.unit))
    launched = calls["entry"].to_numpy(), calls["length"].to_numpy()
    found = percentiles(itertools.chain(own, [launched]), len(records), len(path))
    return found.append_column("unit", pa.repeat(entries.unit, len(found)))


def parts_by(table: pa.Table, columns: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """The rows that have each combination of some text columns, in order of first appearance."""
    part, example = classes(*(Labels.from_arrow(table[name]).codes for name in columns))
    for number, row in enumerate(example.tolist()):
        key = tuple(table[name][row].as_py() for name in columns)
        yield key, table if len(example) == 1 else table.filter(booleans(part == number))
