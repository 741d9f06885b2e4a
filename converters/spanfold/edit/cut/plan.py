"""The one pass that decides what a cut keeps and how it hangs together."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from spanfold.edit.cut import flows, selection
from spanfold.edit.cut.lineage import RELATIONS, KeptAncestors, Lineage
from spanfold.edit.cut.self_time import Cover
from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any
from spanfold.model.columns import MEASURES, by_source
from spanfold.model.profile import Profile, known_rows, scan
from spanfold.model.scratch_columns import Arrays
from spanfold.model.self_time import UNKNOWN, has_self_time
from spanfold.support import progress

_OWN = ("source_id", "relation", "basis", "cycles", "start_cycle")
_COLUMNS = list(dict.fromkeys([*_OWN, *selection.COLUMNS, *flows.COLUMNS]))
_PART, _PARALLEL = range(2)


def relation_codes(batch: pa.RecordBatch) -> Ints:
    """Places in `RELATIONS`. Null is `part`."""
    return np.select(
        [is_any(batch["relation"], name) for name in RELATIONS], list(range(len(RELATIONS))), _PART
    )


def relation_after(batch: pa.RecordBatch, parents: KeptAncestors) -> Ints:
    handed = np.where(is_any(batch["kind"], "span", "total"), parents.relation, _PART)
    after: Ints = np.maximum(relation_codes(batch), handed)
    return after


class Plan:
    def __init__(self, profile: Profile, chosen: selection.Selection) -> None:
        arrays = Arrays()
        self.lineages: dict[str, Lineage] = defaultdict(lambda: Lineage(arrays))
        self.flows: dict[str, flows.Flows] = defaultdict(lambda: flows.Flows(arrays))
        self.covers = {own: Cover() for _, _, own in MEASURES}
        # What the kept records have.
        self.rows = 0
        self.sources: set[str] = set()
        self.tracks: set[int] = set()
        self.steps: set[int] = set()
        self.categories: set[str | None] = set()
        # The records that pass, with flow points that go for want of a span.
        self.passed = 0
        # Where records have moved and there are totals, parts may now add up to more than their parent.
        self._moved: set[str] = set()
        self._with_totals: set[str] = set()

        sieve, done = selection.Sieve(chosen, profile.header), 0
        for source, batch in by_source(scan(profile, _COLUMNS)):
            self._take(source, batch, sieve.passes(batch))
            done += batch.num_rows
            progress.report("cutting", done, known_rows(profile))
        for cover in self.covers.values():
            cover.finish()
        for source, points in self.flows.items():
            points.finish(self.lineages[source])
            self.rows += len(points)

    @property
    def may_exceed(self) -> bool:
        return bool(self._moved & self._with_totals)

    def _take(self, source: str, batch: pa.RecordBatch, passes: Mask) -> None:
        self.passed += int(passes.sum())
        is_flow = is_any(batch["kind"], "flow")
        if (points := passes & is_flow).any():
            self.flows[source].add(batch.select(flows.COLUMNS).filter(points))
        keep = passes & ~is_flow
        is_cpu, own_parent = is_any(batch["basis"], "cpu"), integers(batch["parent_id"])
        own_row = np.where(keep, self.rows + np.cumsum(keep) - 1, -1)
        parents = self.lineages[source].add(
            integers(batch["id"]),
            np.where(is_flow, NULL, own_parent),
            own_row,
            is_cpu,
            # What runs under a span that is only drawn over it is time of its own.
            np.where(has_self_time(batch), relation_codes(batch), _PART),
        )
        if not keep.any():
            return
        self._tally(source, batch.select(["track_id", "step", "category"]).filter(keep))
        relation = relation_after(batch, parents)
        counts = keep & is_any(batch["kind"], "span", "total") & (parents.id != NULL)
        counts &= (is_cpu == parents.is_cpu) & (relation <= _PARALLEL)
        if (counts & (parents.id != own_parent)).any():
            self._moved.add(source)
        for *names, column in MEASURES:
            start, length = (integers(batch[name]) for name in names)
            timed, cover = keep & (length != NULL), self.covers[column]
            spans, children = timed & (start != NULL), timed & counts
            if (timed & ~spans).any():
                self._with_totals.add(source)
            cover.spans.add(own_row[spans], start[spans], length[spans])
            length = np.where(relation == _PARALLEL, UNKNOWN, length)
            cover.children.add(parents.row[children], start[children], length[children])

    def _tally(self, source: str, kept: pa.RecordBatch) -> None:
        self.rows += kept.num_rows
        self.sources.add(source)
        self.tracks.update(kept["track_id"].unique().to_pylist())
        self.steps.update(kept["step"].unique().drop_null().to_pylist())
        self.categories.update(kept["category"].unique().to_pylist())
