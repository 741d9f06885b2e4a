"""Puts trees in depth-first order, in which a layout needs to remember only a record's ancestors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.errors import warn
from spanfold.model.columns import BATCH_ROWS, compact_batch, plain
from spanfold.model.profile import Bounds, Profile, derive, scan, schema_of
from spanfold.support.text import counted
from spanfold.writers.flame.needs_layout import own_rows

_KEYS = ("kind", "source_id", "id", "parent_id")


def depth_first(profile: Profile) -> Profile:
    """`profile` itself, if it is in order, as the readers' are. Otherwise its trees are sorted in memory."""
    if _in_order(profile):
        return profile
    schema = schema_of(profile)
    table = pa.Table.from_batches(plain(batch.filter(own_rows(batch))) for batch in scan(profile))
    order, missing, cycles = _sorted(*(table[name].to_pylist() for name in _KEYS))
    table = table.take(order)
    if orphans := cycles + _absent(profile, missing):
        warn(
            f"{counted(orphans, 'total')} drawn with no parent, as `parent_id` names no record or leads "
            "back to itself; `spanfold validate` checks a profile"
        )

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(profile, list(dict.fromkeys([*columns, "kind", "phase"]))):
            yield batch.filter(~own_rows(batch))
        wanted = pa.schema(map(schema.field, columns))
        for batch in table.select(columns).to_batches(BATCH_ROWS):
            yield compact_batch(dict(zip(columns, batch.columns, strict=True)), batch.num_rows, wanted)

    return derive(profile, scanner=scanner)


def values(column: pa.Array) -> list[Any]:
    """A column as a list. Arrow's own conversion of a dictionary column makes a new string for each row."""
    if not isinstance(column, pa.DictionaryArray):
        return list(column.to_pylist())
    texts = [*column.dictionary.to_pylist(), None]
    return [texts[code] for code in column.indices.fill_null(-1).to_pylist()]


def _in_order(profile: Profile) -> bool:
    ancestors: list[tuple[str, int]] = []
    for batch in scan(profile, [*_KEYS, "phase"]):
        own = batch.filter(own_rows(batch))
        for kind, source, number, parent in zip(*(values(own[name]) for name in _KEYS), strict=True):
            while ancestors and ancestors[-1] != (source, parent):
                ancestors.pop()
            if kind == "total" and parent is not None and not ancestors:
                return False
            ancestors.append((source, number))
    return True


def _sorted(
    kinds: list[str], sources: list[str], ids: list[int], parents: list[int | None]
) -> tuple[list[int], list[Any], int]:
    """The rows depth first with siblings in their order, the parents not among them, and the cycles cut."""
    row_of: dict[Any, int] = {key: row for row, key in enumerate(zip(sources, ids, strict=True))}
    children: dict[int | None, list[int]] = defaultdict(list)
    above = [None if key[1] is None else row_of.get(key) for key in zip(sources, parents, strict=True)]
    for row, parent in enumerate(above):
        children[parent if kinds[row] == "total" else None].append(row)
    order: dict[int, None] = {}

    def descend(*roots: int) -> None:
        pending = list(reversed(roots))
        while pending:
            if (row := pending.pop()) not in order:
                order[row] = None
                pending.extend(reversed(children.pop(row, ())))

    roots = children.pop(None, [])
    descend(*roots)
    missing = [
        (sources[row], parents[row]) for row in roots if kinds[row] == "total" and parents[row] is not None
    ]
    cycles = 0
    for row in range(len(ids)):
        if row not in order:
            descend(_in_cycle(row, above))
            cycles += 1
    return list(order), missing, cycles


def _absent(profile: Profile, keys: list[Any]) -> int:
    """How many of `keys` are no record's. A total may hang under a span of a Chrome trace."""
    ids, found = pa.array([number for _, number in keys], pa.int64()), set[Any]()
    for batch in scan(profile, ["source_id", "id"]) if keys else ():
        found.update(zip(*map(values, batch.filter(pc.is_in(batch["id"], ids)).columns), strict=True))
    return sum(key not in found for key in keys)


def _in_cycle(row: int, above: list[Any]) -> int:
    """An ancestor of `row` that is its own ancestor. Every row that no root leads to has one."""
    seen = set()
    while row not in seen:
        seen.add(row)
        row = above[row]
    return row
