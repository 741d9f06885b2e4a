"""Adds what only a live process knows to a trace's modules: parameter shapes, attribute paths and layers."""

import re
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.owners import Owners, sources
from spanfold.capture.torch.activities import ModuleDetails
from spanfold.model.arrays import NULL, Ints, integers, is_any, nullable
from spanfold.model.forest import nearest
from spanfold.model.json_text import raw_members
from spanfold.model.modules import PATH
from spanfold.model.profile import Profile, scan, with_columns
from spanfold.trees.walks import at

_LAYER = re.compile(r"(?<![^.])[0-9]{1,18}(?![^.])")


def with_modules(trace: Profile, details: ModuleDetails) -> Profile:
    """`trace`, fresh from the timeline engine (so ids are row numbers), with `details` and layers."""
    added = {row: found for row, key in _module_spans(trace) if (found := details.get(key))}
    if not added:
        return trace
    added_rows = np.array(sorted(added))

    def args(batch: pa.RecordBatch) -> pa.Array:
        ids, texts = integers(batch["id"]), batch["args"].to_pylist()
        for index in np.flatnonzero(np.isin(ids, added_rows)).tolist():
            texts[index] = msgspec.json.encode(raw_members(texts[index] or "{}") | added[ids[index]]).decode()
        return pa.array(texts, pa.string())

    makers = {"args": args}
    numbered = {
        row: int(match[0]) for row, found in added.items() if (match := _LAYER.search(found.get(PATH, "")))
    }
    if numbered:
        layers = _layers(trace, numbered)
        makers["layer"] = lambda batch: nullable(layers[integers(batch["id"])])
    return with_columns(trace, makers, reads=["id"])


def _module_spans(trace: Profile) -> Iterator[tuple[int, tuple[str, int]]]:
    for batch in scan(trace, ["role", "id", "name", "start_ns"]):
        for span in batch.take(np.flatnonzero(is_any(batch["role"], "module"))).to_pylist():
            yield span["id"], (span["name"], span["start_ns"])


def _layers(trace: Profile, numbered: dict[int, int]) -> Ints:
    """The layer of every row: that of the module that it runs in, was launched by or is the backward of."""
    batches = scan(trace, ["parent_id", "launch_id"])
    pairs = [(integers(batch["parent_id"], -1), integers(batch["launch_id"], -1)) for batch in batches]
    link = np.concatenate([np.where(launch >= 0, launch, parent) for parent, launch in pairs])
    for owners in map(Owners, sources(trace)):
        ids = owners.host.numbers("id")
        link[ids] = at(ids, owners.works_for)
    own = np.full(len(link), NULL)
    own[list(numbered)] = list(numbered.values())
    return at(own, nearest(link, own != NULL), NULL)
