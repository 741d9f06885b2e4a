"""A series of snapshots as steps, whether each holds one step or the sums so far."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import msgspec

from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import content_id
from spanfold.readers.kt import PRODUCER
from spanfold.readers.kt.counters import BadStatsError, Layer, Snapshot, snapshot
from spanfold.readers.kt.nesting import PROCESS, trees
from spanfold.readers.kt.stages import WRAPPER
from spanfold.readers.text.cumulative import Change, Readings

Layers = dict[int | None, Layer]

STATS = "kt-stats"

DISABLED = "the KT profiler was off; set KT_SFT_PROFILE=1 before the model is created"
NO_LAYERS = (
    "KT found no profiled layers; set KT_SFT_PROFILE=1 before the model is created, and collect on rank 0"
)
_IDLE = "every KT counter is zero; collect the stats after a training step, and before resetting them"
# With fewer digits, two measurements may well be equal. A table prints microseconds.
_TELLING_NS, _TELLING_PRINTED_NS = 1_000, 1_000_000


class Series:
    """Adds a tree to the builder for each snapshot, remembering only the last counters of each layer."""

    def __init__(self, builder: TreeBuilder, dialect: str, cumulative: bool | None) -> None:
        self.steps = 0
        self._builder = builder
        self._dialect = dialect
        self._cumulative = cumulative
        self._empty = ""
        self._step = -1
        self._lone_layers: set[int | None] = set()
        self._last: Layers = {}
        self._readings = Readings(builder, cumulative, proofs=1)

    def start_from(self, baseline: Snapshot) -> None:
        self._last.update(baseline.layers)

    def skip(self) -> None:
        """Leave a gap in the step numbers for a snapshot that could not be read."""
        self._step += 1

    def add(self, taken: Snapshot, place: str) -> None:
        if not taken.enabled and not any(any(layer.sums.values()) for layer in taken.layers.values()):
            self._empty = DISABLED if taken.layers else NO_LAYERS
            self._builder.notices.add("kt-disabled", f"a snapshot is empty: {self._empty}", place)
            return
        if not (taken.lone_layer and self._lone_layers and self._lone_layers.isdisjoint(taken.layers)):
            self._step += 1
            self._lone_layers.clear()
        if taken.lone_layer:
            self._lone_layers.update(taken.layers)
        earlier = {number: self._last[number] for number in taken.layers if number in self._last}
        self._last.update(taken.layers)
        change = _change(taken.layers, earlier)
        if self._cumulative and change == "fell":
            self._builder.notices.add(
                "kt-reset",
                "a counter is lower than in the snapshot before, so the profiler was reset in between; "
                "this step counts from that reset",
                place,
            )
        self._readings.add(partial(self._add_step, taken, earlier, self._step, place), change, place)

    def _add_step(self, taken: Snapshot, earlier: Layers, step: int, place: str, is_cumulative: bool) -> None:
        """`earlier` holds the last counters of the same layers."""
        layers = dict(taken.layers)
        if is_cumulative:
            layers |= {number: _difference(layers[number], before) for number, before in earlier.items()}
        children = [
            node for n in sorted(layers, key=lambda n: n or 0) for node in self._nodes(n, layers[n], place)
        ]
        if not children:
            self._empty = self._empty or _IDLE
            return
        given = taken.facts.get("step")
        step = given if type(given) is int else step
        root = group(f"step {step}", children, role="step", step=step, category=self._dialect)
        root.args = taken.facts or None
        self._settle_repeats(root, place)
        self._builder.add(root, self._builder.track(PROCESS, WRAPPER), place)
        self.steps += 1

    def close(self) -> str:
        """Why there are no timings, if snapshots were seen and none had any."""
        self._readings.settle()
        if self._readings.is_in_doubt:
            self._builder.notices.add(
                "kt-looks-cumulative",
                "the counters grow from one snapshot to the next, as if never reset, so early steps are "
                "counted again in later ones; if that is so, pass --cumulative (cumulative=True in Python)",
            )
        return "" if self.steps else self._empty

    def _settle_repeats(self, root: Node, place: str) -> None:
        """A log may print the same counters as dicts and as tables. The form that came first counts."""
        if self._builder.metadata.setdefault("kt_counted", self._dialect) != self._dialect:
            root.relation = "alternative"
            self._builder.notices.add(
                "kt-dict-and-table",
                f"the log has both stats dicts and printed tables; its {self._dialect} rows are marked "
                "as alternative, so that no time is counted twice",
                place,
            )

    def _nodes(self, number: int | None, layer: Layer, place: str) -> list[Node]:
        roots = trees(layer, self._builder, place)
        if not roots and layer.facts.get("wrapper.enabled") == 0:
            self._builder.notices.add("kt-layer-disabled", f"layer {number} is left out: {DISABLED}", place)
        if number is None or not roots:
            return roots
        workload = {f"{scope}.{name}": n for (scope, stage, name), n in layer.sums.items() if not stage}
        args = dict(sorted((layer.facts | workload).items()))
        return [group(f"layer {number}", roots, role="layer", layer=number, args=args)]


def _change(layers: Layers, earlier: Layers) -> Change:
    """KT resets all layers together, so one counter speaks for the whole snapshot."""
    found: set[Change] = set()
    for number, before in earlier.items():
        now, least = layers[number].sums, _TELLING_PRINTED_NS if before.printed else _TELLING_NS
        for (scope, stage, field), old in before.sums.items():
            new, calls = now.get((scope, stage, field), 0), (scope, stage, "calls")
            found.add("fell" if new < old else "grew" if new > old else "same")
            if field == "total_ns" and now.get(calls) and now[calls] == before.sums.get(calls):
                found.add("measured" if new > old else "resumed" if old >= least else "same")
    if "grew" not in found:
        found.discard("resumed")
    order: tuple[Change, ...] = ("fell", "measured", "resumed", "grew", "same")
    return next((change for change in order if change in found), "new")


def _difference(now: Layer, before: Layer) -> Layer:
    return replace(
        now,
        sums={key: count - before.sums.get(key, 0) for key, count in now.sums.items()},
        row_tokens={k: n - before.row_tokens[k] for k, n in now.row_tokens.items() if k in before.row_tokens},
        printed={},
    )


def read_series(all_stats: Iterable[object], cumulative: bool | None, baseline: object = None) -> Profile:
    """The profile of stats dicts in memory. A cumulative series counts from `baseline`, if there is one."""
    builder = TreeBuilder("KT stats")
    series = Series(builder, STATS, cumulative)
    place, digest = "the first snapshot", ""
    try:
        if baseline is not None:
            series.start_from(snapshot(baseline, builder.notices, place))
        for number, stats in enumerate(all_stats):
            place = f"snapshot {number}"
            taken = snapshot(stats, builder.notices, place)
            series.add(taken, place)
            content = [(n, sorted(layer.sums.items())) for n, layer in sorted(taken.layers.items())]
            digest = content_id(msgspec.json.encode([digest, content]))
    except BadStatsError as error:
        raise SpanfoldError(f"{builder.name}: {place}: {error}") from None
    cause = series.close()
    if not series.steps:
        raise SpanfoldError(f"{builder.name}: {cause or 'there is no snapshot; take one after each step'}")
    return builder.finish(digest, PRODUCER, STATS)
