"""The one pass that decides what a cut keeps and how it hangs together."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from spanfold.edit.cut import flows, selection
from spanfold.edit.cut.lineage import RELATIONS, KeptAncestors, Lineage
from spanfold.edit.cut.self_time import SelfTimes
from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any
from spanfold.model.columns import MEASURES, by_source
from spanfold.model.profile import Profile, known_rows, scan
from spanfold.model.scratch_columns import Arrays
from spanfold.model.self_time import UNKNOWN, has_self_time
from spanfold.support import progress

_OWN = ("source_id", "relation", "basis", *(name for names in MEASURES for name in names))
_COLUMNS = list(dict.fromkeys([*_OWN, *selection.COLUMNS, *flows.COLUMNS]))
_PART, _PARALLEL, _, _OVERLAP = range(len(RELATIONS))


def relation_codes(batch: pa.RecordBatch) -> Ints:
    """Places in `RELATIONS`. Null is `part`."""
    return np.select([is_any(batch["relation"], name) for name in RELATIONS], list(range(len(RELATIONS))))


def relation_after(batch: pa.RecordBatch, parents: KeptAncestors) -> Ints:
    handed = np.where(is_any(batch["kind"], "span", "total"), parents.relation, _PART)
    after: Ints = np.maximum(relation_codes(batch), handed)
    return after


class Contents:
    """What some records have that a cut can ask for."""

    def __init__(self) -> None:
        self.tracks, self.steps, self.categories = set[int](), set[int](), set[str]()

    def add(self, batch: pa.RecordBatch, rows: Mask) -> None:
        chosen = batch.select(["track_id", "step", "category"]).filter(rows)
        self.tracks.update(chosen["track_id"].unique().to_pylist())
        self.steps.update(chosen["step"].unique().drop_null().to_pylist())
        self.categories.update(chosen["category"].unique().drop_null().to_pylist())


class Plan:
    def __init__(self, profile: Profile, chosen: selection.Selection) -> None:
        arrays = Arrays()
        self.lineages: dict[str, Lineage] = defaultdict(lambda: Lineage(arrays))
        self.flows: dict[str, flows.Flows] = defaultdict(lambda: flows.Flows(arrays))
        self.self_times = {own: SelfTimes() for _, _, own in MEASURES}
        self.rows, self.kept = 0, Contents()
        # The first kept row of each source that has one.
        self.sources: dict[str, int] = {}
        # The records that pass, with flow points that go for want of a span.
        self.passed = 0

        sieve, done = selection.Sieve(chosen, profile.header), 0
        for source, batch in by_source(scan(profile, _COLUMNS)):
            self._take(source, batch, sieve.passes(batch))
            done += batch.num_rows
            progress.report("cutting", done, known_rows(profile))
        exceeded = np.union1d(*(each.finish(self.rows) for each in self.self_times.values()))
        owners = np.searchsorted(list(self.sources.values()), exceeded, "right") - 1
        # By source, the records whose parts add up to more than they do only since the cut.
        self.exceeded = Counter(np.take(list(self.sources), owners).tolist())
        for source, points in self.flows.items():
            self.rows += points.finish(self.lineages[source])

    def _take(self, source: str, batch: pa.RecordBatch, passes: Mask) -> None:
        self.passed += int(passes.sum())
        is_flow = is_any(batch["kind"], "flow")
        if (points := passes & is_flow).any():
            self.flows[source].add(batch.select(flows.COLUMNS).filter(points))
        keep, is_cpu = passes & ~is_flow, is_any(batch["basis"], "cpu")
        own_row = np.where(keep, self.rows + np.cumsum(keep) - 1, -1)
        parents = self.lineages[source].add(
            integers(batch["id"]),
            np.where(is_flow, NULL, integers(batch["parent_id"])),
            own_row,
            is_cpu,
            # What runs under a span that is only drawn over it is time of its own.
            np.where(has_self_time(batch), relation_codes(batch), _PART),
        )
        if not keep.any():
            return
        self.sources.setdefault(source, self.rows)
        self.rows += int(keep.sum())
        self.kept.add(batch, keep)
        relation, measured = relation_after(batch, parents), keep & is_any(batch["kind"], "span", "total")
        has_self = measured & ~(is_any(batch["kind"], "span") & (relation == _OVERLAP))
        counts = measured & (parents.id != NULL) & (is_cpu == parents.is_cpu) & (relation <= _PARALLEL)
        for names in MEASURES:
            start, length, earlier = (integers(batch[name]) for name in names)
            times, timed = self.self_times[names[-1]], length != NULL
            own, children = timed & has_self, timed & counts
            times.records.add(own_row[own], start[own], length[own], earlier[own])
            length = np.where(relation == _PARALLEL, UNKNOWN, length)
            times.children.add(parents.row[children], start[children], length[children])
