"""The one pass that decides what a cut keeps and how it hangs together."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from spanfold.analysis.cut import flows, selection
from spanfold.analysis.cut.lineage import RELATIONS, KeptAncestors, Lineage
from spanfold.analysis.cut.pushdown import by_source
from spanfold.analysis.cut.scratch_arrays import ScratchArrays
from spanfold.analysis.cut.self_time import UNKNOWN, Cover
from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any, valid
from spanfold.model.profile import Profile, known_rows, scan
from spanfold.support import progress

# Each self column, with the length and the start that it is worked out from.
MEASURES = {"self_ns": ("duration_ns", "start_ns"), "self_cycles": ("cycles", "start_cycle")}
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
        arrays = ScratchArrays()
        self.lineages: dict[str, Lineage] = defaultdict(lambda: Lineage(arrays))
        self.flows: dict[str, flows.Flows] = defaultdict(lambda: flows.Flows(arrays))
        self.covers = {column: Cover() for column in MEASURES}
        # What the kept records have.
        self.rows = 0
        self.sources: set[str] = set()
        self.tracks: set[int] = set()
        self.steps: set[int] = set()
        self.categories: set[str | None] = set()
        # The sources in which totals have moved, so that they may now add up to more than their parent.
        self.rearranged: set[str] = set()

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

    def _take(self, source: str, batch: pa.RecordBatch, passes: Mask) -> None:
        is_flow = is_any(batch["kind"], "flow")
        if (points := passes & is_flow).any():
            self.flows[source].add(batch.select(flows.COLUMNS).filter(points))
        keep = passes & ~is_flow
        is_cpu, is_total = is_any(batch["basis"], "cpu"), is_any(batch["kind"], "total")
        own_parent = integers(batch["parent_id"])
        parents = self.lineages[source].add(
            integers(batch["id"]),
            np.where(is_flow, NULL, own_parent),
            np.where(keep, self.rows + np.cumsum(keep) - 1, -1),
            is_cpu,
            np.where(is_total | ~valid(batch["phase"]), relation_codes(batch), _PART),
        )
        if not keep.any():
            return
        self._tally(source, batch.select(["track_id", "step", "category"]).filter(keep))
        relation = relation_after(batch, parents)
        counts = keep & is_any(batch["kind"], "span", "total") & (parents.id != NULL)
        counts &= (is_cpu == parents.is_cpu) & (relation <= _PARALLEL)
        if (counts & (parents.id != own_parent) & ~valid(batch["phase"])).any():
            self.rearranged.add(source)
        for column, (length, start) in MEASURES.items():
            if (rows := counts & valid(batch[length])).any():
                lengths = np.where(relation[rows] == _PARALLEL, UNKNOWN, integers(batch[length])[rows])
                self.covers[column].add(parents.row[rows], integers(batch[start])[rows], lengths)

    def _tally(self, source: str, kept: pa.RecordBatch) -> None:
        self.rows += kept.num_rows
        self.sources.add(source)
        self.tracks.update(kept["track_id"].unique().to_pylist())
        self.steps.update(kept["step"].unique().drop_null().to_pylist())
        self.categories.update(kept["category"].unique().to_pylist())
