"""The kept records, with the columns that a cut changes made anew."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from spanfold.edit.cut.lineage import RELATIONS
from spanfold.edit.cut.plan import Plan, relation_after, relation_codes
from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, integers, is_any, labels, nullable, valid
from spanfold.model.columns import LABEL, MEASURES, by_source
from spanfold.model.counting import Counting
from spanfold.model.header import Header
from spanfold.model.profile import Bounds, Profile, derive, inputs_of, is_stored, scan, schema_of
from spanfold.model.self_time import has_self_time, remainder

_LENGTHS = {own: length for _, length, own in MEASURES}
# What each changed column is made from, beside itself and the row's kind and key.
_NEEDS = {
    "parent_id": (),
    "launch_id": (),
    "origin_id": (),
    "relation": ("parent_id",),
    **{column: (length, "relation", "parent_id") for column, length in _LENGTHS.items()},
}


def relinked(profile: Profile, plan: Plan, header: Header) -> Profile:
    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        changed = [name for name in columns if name in _NEEDS]
        needed = ["kind", "source_id", "id", *columns, *(each for name in changed for each in _NEEDS[name])]
        bounds = {name: each for name, each in within.items() if name not in _NEEDS}
        for source, batch in by_source(scan(profile, list(dict.fromkeys(needed)), bounds)):
            if (kept := _Kept(plan, source, batch)).batch.num_rows:
                arrays = [kept.column(name) if name in changed else kept.batch[name] for name in columns]
                yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(map(batch.schema.field, columns)))

    schema, inputs = schema_of(profile), inputs_of(profile)
    counting = Counting(header, scanner, is_cut=True)
    return Profile(
        header,
        counting.scan,
        counted=True,
        schema=schema,
        rows=plan.rows,
        inputs=inputs,
        stored=is_stored(profile),
    )


def count_exceeded(profile: Profile, plan: Plan) -> Counter[str]:
    """By source, the records whose parts add up to more than they do only since the cut."""
    counts = Counter[str]()
    columns = ["kind", "source_id", "id", *_LENGTHS, *_LENGTHS.values()]
    for source, batch in by_source(scan(profile, columns) if plan.may_exceed else ()):
        counts[source] += _Kept(plan, source, batch).newly_exceeded()
    return +counts


class _Kept:
    """The kept rows of a batch of one source."""

    def __init__(self, plan: Plan, source: str, batch: pa.RecordBatch) -> None:
        self._plan, self._lineage = plan, plan.lineages[source]
        ids, is_flow = integers(batch["id"]), is_any(batch["kind"], "flow")
        own = self._lineage.kept_ancestors(ids)
        keep = (own.id == ids) & (ids != NULL)
        keep[is_flow] = plan.flows[source].kept(ids[is_flow])
        self._rows = own.row[keep]
        self.batch = batch if keep.all() else _filtered(batch, keep)

    def column(self, name: str) -> pa.Array:
        batch = self.batch
        if name in _LENGTHS:
            return nullable(self._self_time(name))
        if name == "relation":
            return self._relation()
        ids = integers(batch[name])
        if name == "parent_id":
            return nullable(self._lineage.kept_ancestors(ids).id)
        return nullable(np.where(self._lineage.kept(ids), ids, NULL))

    def newly_exceeded(self) -> int:
        exceeded = np.zeros(self.batch.num_rows, np.bool_)
        for name, length in _LENGTHS.items():
            covered = self._plan.covers[name].of(self._rows)
            exceeded |= valid(self.batch[name]) & (covered > integers(self.batch[length], INT64_MAX))
        return int(exceeded.sum())

    def _relation(self) -> pa.Array:
        written = self.batch["relation"]
        after = relation_after(self.batch, self._lineage.kept_ancestors(integers(self.batch["parent_id"])))
        codes = integers(written.indices, -1)
        codes = np.where(after != relation_codes(self.batch), len(written.dictionary) + after, codes)
        return labels(codes, [*written.dictionary.to_pylist(), *RELATIONS])

    def _self_time(self, name: str) -> Ints:
        batch = self.batch
        length, covered = integers(batch[_LENGTHS[name]]), self._plan.covers[name].of(self._rows)
        anew = remainder(length, covered)
        anew[~has_self_time({"kind": batch["kind"], "relation": self._relation()})] = NULL
        return np.where(is_any(batch["kind"], "span", "total"), anew, integers(batch[name]))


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
        for batch in scan(profile, list(dict.fromkeys(["kind", "role", *columns])), within):
            stays = is_any(batch["kind"], "counter") | is_any(batch["role"], "memory")
            args = batch["args"].take(nullable(np.where(stays, np.arange(batch.num_rows), NULL)))
            yield batch.set_column(batch.schema.get_field_index("args"), "args", args)

    return derive(profile, scanner=scanner, counted=True)
