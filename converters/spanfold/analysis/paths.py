"""The pass over a profile's trees. It merges the spans and totals that have one call path.

A million records have a few thousand paths. Whatever depends on a record's ancestors or on its launch, such
as its operator, module or line of Python, is then worked out once for each path, and SQL joins it back.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.analysis.names import stable_names
from spanfold.model.arrays import Ints, Mask, integers, valid
from spanfold.model.forest import nearest
from spanfold.model.profile import Profile
from spanfold.producers import torch
from spanfold.trees import backward, walks
from spanfold.trees.labels import Labels, classes, gathered
from spanfold.trees.loading import Columns, batches
from spanfold.trees.records import TIMED, Records, load

# Records on one path agree in these, and in which of the amounts they have.
_LABELS = (
    *("kind", "role", "name", "category", "op", "relation", "basis", "lane", "cost_unit"),
    *("shape", "launch_op", "launch_shape", "extra"),
)
_AMOUNTS = ("duration_ns", "self_ns", "counted_ns", "cycles", "self_cycles", "cost", "calls")
_EXAMPLE = (*_LABELS, *_AMOUNTS, "source_id", "layer", "tokens")


class Paths(NamedTuple):
    """`of_row` is the path of each of `rows`, the spans and totals. `records` has one of them for each."""

    rows: Records
    of_row: Ints
    records: Records


class Merged(NamedTuple):
    """What the pass finds: each row's `path` and `label`, and a record for each label."""

    rows: Records
    path: Ints
    forward: Ints
    label: Ints
    labelled: Records


def merge(profile: Profile) -> Merged:
    label, labelled = _labelled(profile)
    rows = load(profile, ("parent_id", "launch_id", "relation"))
    forward = _forward_operators(rows, gathered(labelled.labels("name").where(torch.is_backward_step), label))
    launched = np.flatnonzero(rows.launch >= 0)
    path = walks.paths(rows.parent, label).of_row
    if (forward >= 0).any():
        step = nearest(rows.parent, forward >= 0)
        inside = np.flatnonzero(step >= 0)
        _split(path, inside, path[forward[step[inside]]])
    _split(path, launched, path[rows.launch[launched]])
    return Merged(rows, path, forward, label, labelled)


def _split(path: Ints, rows: Ints, by: Ints) -> None:
    """Give `rows` new paths, which they share only where they agree in `by` too."""
    path[rows] = path.max(initial=0) + 1 + classes(path[rows], by)[0]


def call_paths(merged: Merged, early: pa.Table) -> Paths:
    """`early` has the `source_id` and `id` of the work that was launched before the recording."""
    rows, path, forward, label, labelled = merged
    before = rows.locate(Labels.from_arrow(early["source_id"]), early["id"].to_numpy())
    _split(path, before, before * 0)
    path, example = classes(path)
    alike, actual = labelled.take(label[example]), rows.take(example)

    def fetch(names: Sequence[str]) -> dict[str, Any]:
        return {name: (alike if name in _EXAMPLE else actual).column(name) for name in names}

    known = {"source_id": actual.labels("source_id"), "before_recording": np.isin(example, before)}
    records = Records(rows.profile, fetch(("kind", "role")) | known, fetch)
    records.parent, records.launch, records.forward = (
        np.where(link[example] < 0, -1, path[link[example]]) for link in (rows.parent, rows.launch, forward)
    )
    _leave_out_parked(records)
    return Paths(rows, path, records)


def _leave_out_parked(records: Records) -> None:
    """A parked frame is the one span that has a self time, and no other reason not to count it."""
    parked = records.span & records.has("self_ns") & ~records.has("counted_ns")
    parked &= ~records.uncounted.present & ~records.lane.present
    records.uncounted = records.uncounted.replace(parked, "overlap")
    records.parent[~parked & parked[records.parent]] = -1


def _labelled(profile: Profile) -> tuple[Ints, Records]:
    """A number that the spans and totals which are labelled alike share, and a record for each number."""
    # Only ranks are taken to run one model. Elsewhere a name may stand for another module or weight.
    models = {each.id: each.id if each.rank is None else each.producer for each in profile.header.sources}
    numbers, count = [np.empty(0, np.int32)], 0
    examples = Columns(profile, _EXAMPLE)
    for batch in batches(profile, _EXAMPLE):
        rows = np.flatnonzero(TIMED.test(batch))
        keys = [integers(batch[name].indices, -1) for name in _LABELS if batch[name].null_count < len(batch)]
        model = Labels.from_arrow(batch["source_id"]).map(models.get).codes
        amounts = {name: valid(batch[name]) for name in _AMOUNTS}
        sizes = (integers(batch["layer"], -1), integers(batch["tokens"], -1))
        number, example = classes(*(key[rows] for key in (*keys, model, *_kinds(amounts, *sizes))))
        examples.add(batch, rows[example])
        numbers.append(number + np.int32(count))
        count += len(example)

    columns = examples.finish()
    found = Records(profile, columns, lambda _: {})
    # Names with an address or a step's number in them would give each record a path of its own.
    columns["name"] = columns["name"].replace(found.role.among("step", "function"), stable_names(found))
    amounts = {name: found.has(name) for name in _AMOUNTS}
    sizes = (found.numbers("layer", -1), found.numbers("tokens", -1))
    keys = [found.labels(name).codes for name in _LABELS]
    label, example = classes(*keys, found.labels("source_id").map(models.get).codes, *_kinds(amounts, *sizes))
    return gathered(label, np.concatenate(numbers)), found.take(example)


def _kinds(amounts: dict[str, Mask], layer: Ints, tokens: Ints) -> list[Ints | Mask]:
    """One token and several are told apart, as that may be all that tells prefill from decode."""
    return [*amounts.values(), layer, np.clip(tokens, -1, 2)]


def _forward_operators(rows: Records, is_step: Mask) -> Ints:
    if not is_step.any():
        return np.full(len(rows), -1, np.int32)
    flows = load(rows.profile, ("origin_id", "parent_id"), backward.FLOWS)
    return backward.forward_operators(rows, rows.parent, is_step, flows)
