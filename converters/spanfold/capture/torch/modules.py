"""Adds what only a live process knows to a trace's modules: parameter shapes, attribute paths and layers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.owners import owners_of, sources
from spanfold.capture.torch.activities import ModuleCall
from spanfold.model.arrays import NULL, Ints, integers, is_any, nullable
from spanfold.model.forest import nearest
from spanfold.model.modules import PARAMETERS, PATH
from spanfold.model.profile import Bounds, Profile, derive, scan
from spanfold.trees.walks import at

_LAYER = re.compile(r"(?<![^.])[0-9]{1,18}(?![^.])")


def with_modules(trace: Profile, calls: Iterable[ModuleCall], paths: Mapping[int, str]) -> Profile:
    """`trace`, fresh from the timeline engine (so ids are row numbers), with the details of `calls`.

    `paths` has the attribute path of each module by its address.
    """
    details = {(call.name, call.start_ns): _details(call, paths) for call in calls}
    added = {row: found for row, key in _module_spans(trace) if (found := details.get(key))}
    if not added:
        return trace
    numbered = {
        row: int(match[0]) for row, found in added.items() if (match := _LAYER.search(found.get(PATH, "")))
    }
    layers = _layers(trace, numbered) if numbered else None
    added_rows = np.array(sorted(added))

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(trace, list(dict.fromkeys([*columns, "id"])), within):
            ids = integers(batch["id"])
            if "layer" in columns and layers is not None:
                batch = batch.set_column(columns.index("layer"), "layer", nullable(layers[ids]))
            if "args" in columns:
                args = batch["args"].to_pylist()
                for index in np.flatnonzero(np.isin(ids, added_rows)).tolist():
                    args[index] = _extended(args[index], added[ids[index]])
                batch = batch.set_column(columns.index("args"), "args", pa.array(args, pa.string()))
            yield batch

    return derive(trace, scanner=scanner)


def _details(call: ModuleCall, paths: Mapping[int, str]) -> dict[str, Any]:
    details: dict[str, Any] = {PATH: paths[call.address]} if call.address in paths else {}
    return details | {PARAMETERS: call.parameters} if call.parameters else details


def _module_spans(trace: Profile) -> Iterator[tuple[int, tuple[str, int]]]:
    for batch in scan(trace, ["role", "id", "name", "start_ns"]):
        for span in batch.take(np.flatnonzero(is_any(batch["role"], "module"))).to_pylist():
            yield span["id"], (span["name"], span["start_ns"])


def _extended(args: str | None, details: dict[str, Any]) -> str:
    members = msgspec.json.decode(args or "{}", type=dict[str, msgspec.Raw])
    return msgspec.json.encode(members | details).decode()


def _layers(trace: Profile, numbered: dict[int, int]) -> Ints:
    """The layer of every row: that of the module that it runs in, was launched by or is the backward of."""
    batches = scan(trace, ["parent_id", "launch_id"])
    pairs = [(integers(batch["parent_id"], -1), integers(batch["launch_id"], -1)) for batch in batches]
    link = np.concatenate([np.where(launch >= 0, launch, parent) for parent, launch in pairs])
    for owners in map(owners_of, sources(trace)):
        ids = owners.host.numbers("id")
        link[ids] = at(ids, owners.works_for)
    own = np.full(len(link), NULL)
    own[list(numbered)] = list(numbered.values())
    return at(own, nearest(link, own != NULL), NULL)
