"""The kept records, with the columns that a cut changes made anew."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.lineage import RELATIONS
from spanfold.edit.cut.plan import Plan, relation_after, relation_codes
from spanfold.model.arrays import NULL, Mask, integers, is_any, labels, nullable
from spanfold.model.columns import LABEL, LINKS, by_source
from spanfold.model.counting import Counting
from spanfold.model.header import Header
from spanfold.model.profile import Bounds, Profile, derive, scan


def relinked(profile: Profile, plan: Plan, header: Header) -> Profile:
    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        # A relation is handed down by the ancestors that are dropped.
        needed = ["kind", "source_id", "id", *columns, *["parent_id"] * ("relation" in columns)]
        bounds = {name: each for name, each in within.items() if name not in (*LINKS, *plan.self_times)}
        for source, batch in by_source(scan(profile, needed, bounds)):
            if (kept := _kept(plan, source, batch)).num_rows:
                yield kept

    counting = Counting(header, scanner, is_cut=True)
    return derive(profile, header=header, scanner=counting.scan, rows=plan.rows, counted=True)


def _kept(plan: Plan, source: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    lineage, ids, is_flow = plan.lineages[source], integers(batch["id"]), is_any(batch["kind"], "flow")
    own = lineage.kept_ancestors(ids)
    keep = (own.id == ids) & (ids != NULL)
    keep[is_flow] = plan.flows[source].kept(ids[is_flow])
    batch = batch if keep.all() else _filtered(batch, keep)
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in columns.keys() & {"launch_id", "origin_id"}:
        linked = integers(batch[name])
        columns[name] = nullable(np.where(lineage.kept(linked), linked, NULL))
    for name in columns.keys() & plan.self_times:
        measured, anew = is_any(batch["kind"], "span", "total"), plan.self_times[name].of(own.row[keep])
        columns[name] = nullable(np.where(measured, anew, integers(batch[name])))
    if "parent_id" in columns:
        parents = lineage.kept_ancestors(integers(batch["parent_id"]))
        columns["parent_id"] = nullable(parents.id)
    if "relation" in columns:
        written, after = batch["relation"], relation_after(batch, parents)
        codes = integers(written.indices, -1)
        codes = np.where(after == relation_codes(batch), codes, len(written.dictionary) + after)
        columns["relation"] = labels(codes, [*written.dictionary.to_pylist(), *RELATIONS])
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=batch.schema)


def _filtered(batch: pa.RecordBatch, keep: Mask) -> pa.RecordBatch:
    """The rows, without the texts that only other rows used: writers store a dictionary whole."""
    arrays = [
        labels(integers(array.indices, -1), array.dictionary) if array.type == LABEL else array
        for array in batch.filter(keep).columns
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)


def without_args(profile: Profile) -> Profile:
    """Counters and memory events keep theirs, which are their measurements."""

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        if "args" not in columns:
            yield from scan(profile, columns, within)
            return
        for batch in scan(profile, ["kind", "role", *columns], within):
            stays = is_any(batch["kind"], "counter") | is_any(batch["role"], "memory")
            args = batch["args"].take(nullable(np.where(stays, np.arange(batch.num_rows), NULL)))
            yield batch.set_column(batch.schema.get_field_index("args"), "args", args)

    return derive(profile, scanner=scanner, counted=True)
