"""Both trees in the layouts of vLLM's layerwise profile, for the scripts that read those."""

import csv
import io
import os
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.trees import listed, merged, numbers, profile_nodes
from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import is_any
from spanfold.model.forest import nearest
from spanfold.model.modules import LAYERWISE
from spanfold.model.profile import Profile, inputs_of, scan
from spanfold.producers.private import without_hosts
from spanfold.support.files import identity, replacing
from spanfold.support.text import cell_text
from spanfold.trees.labels import split

Tree = Literal["summary", "model"]

_FIELDS = {
    "summary": ("name", "cuda_time_us", "pct_cuda_time", "invocations"),
    "model": ("name", "cpu_time_us", "cuda_time_us", "pct_cuda_time", "trace"),
}
# vLLM's plot takes its title from these, and fails without them.
_CONTEXT = ("batch_size", "prompt_len", "output_len", "num_steps", "complete_num_requests_per_step")
_ENGINE = ("model", "tensor_parallel_size")


def write_vllm(profile: Profile, path: str | os.PathLike[str], *, tree: Tree = "summary") -> None:
    """Write vLLM's layerwise JSON to a `.json` path, or to a `.csv` path its table of the given `tree`."""
    location = os.fspath(path)
    if not location.lower().endswith((".json", ".csv")):
        raise SpanfoldError(f"{location}: the suffix names no layout of vLLM's; use .json or .csv")
    if tree not in _FIELDS:
        raise SpanfoldError(f"unknown tree {tree!r}; choose summary or model")
    if identity(location) in inputs_of(profile):
        raise SpanfoldError(f"{location}: this is also an input; choose another output name")
    pieces = vllm_json(profile) if location.lower().endswith(".json") else vllm_csv(profile, tree)
    with replacing(location) as stream:
        stream.writelines(piece.encode() for piece in pieces)


def vllm_csv(profile: Profile, tree: Tree) -> Iterator[str]:
    """One tree of the whole profile, in pieces of text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["", *_FIELDS[tree]])
    nodes = profile_nodes(profile, traces=tree == "model")
    _warn_if_no_device(nodes)
    for index, (_, entry) in enumerate(_entries(nodes, tree)):
        writer.writerow([index, *(cell_text(v) if isinstance(v, str) else v for v in entry.values())])
    yield text.getvalue()


def vllm_json(profile: Profile) -> Iterator[str]:
    """The context, then both trees of each step, in pieces of text."""
    nodes, running = profile_nodes(profile, traces=True), _phase_metadata(profile)
    _warn_if_no_device(nodes)
    yield f'{{"context":{_json(_context(profile))}'
    for number, phase in enumerate(_phases(profile, nodes)):
        metadata = running.get((phase["source_id"][0].as_py(), phase["step"][0].as_py()))
        name = f"decode_{number}" if number else "prefill"
        yield f',\n"{name}":{{"metadata":{metadata or _json({"num_running_seqs": None})}'
        for tree in ("summary", "model"):
            yield f',\n"{tree}_stats":['
            yield from _nested(_entries(phase, tree))
            yield "]"
        yield "}"
    yield "}\n"


def _warn_if_no_device(nodes: pa.Table) -> None:
    if not any(numbers(nodes, name).any() for name in ("device_ns", "backward_device_ns")):
        warn(
            "the profile has no device work, so every CUDA time in vLLM's layout is 0; "
            "for the host's times use --by module with --format table, csv or json"
        )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _entries(nodes: pa.Table, tree: Tree) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each node's depth and entry. The layouts have no backward pass, so its time is added in."""
    nodes = listed(merged(nodes, "name") if tree == "summary" else nodes)
    host, device = (
        numbers(nodes, name) + numbers(nodes, f"backward_{name}") for name in ("cpu_ns", "device_ns")
    )
    depth = numbers(nodes, "depth")
    columns = {
        "name": nodes["name"].fill_null("").to_pylist(),
        "cpu_time_us": (host / 1000).tolist(),
        "cuda_time_us": (device / 1000).tolist(),
        "pct_cuda_time": (device / (device[depth == 0].sum() or 1) * 100).tolist(),
        "invocations": numbers(nodes, "calls").tolist(),
        "trace": nodes["trace"].fill_null("").to_pylist(),
    }
    fields = _FIELDS[tree]
    for level, *values in zip(depth.tolist(), *(columns[name] for name in fields), strict=True):
        yield level, dict(zip(fields, values, strict=True))


def _nested(entries: Iterator[tuple[int, dict[str, Any]]]) -> Iterator[str]:
    unclosed = 0
    for depth, entry in entries:
        yield (
            "]}" * (unclosed - depth) + "," * (unclosed > depth) + f'\n{{"entry":{_json(entry)},"children":['
        )
        unclosed = depth + 1
    yield "]}" * unclosed


def _phases(profile: Profile, nodes: pa.Table) -> Iterator[pa.Table]:
    """The nodes of each step. Ranks share their steps, and the sources of one rank follow one another."""
    earlier: dict[int | None, int] = {}
    turn = {}
    for source in profile.header.sources:
        turn[source.id] = earlier[source.rank] = earlier.get(source.rank, -1) + 1
    parent = numbers(nodes, "parent")
    roots = np.flatnonzero(parent < 0)
    found = nodes.select(["source_id", "step"]).take(roots).to_pydict()
    steps = list(zip((turn.get(each, 0) for each in found["source_id"]), found["step"], strict=True))
    first_step: dict[int, int] = {}
    for source_turn, step in sorted(key for key in set(steps) if key[1] is not None):
        first_step.setdefault(source_turn, step)
    # What ran in no step goes with the first, so that it does not pass for a step itself.
    keys = [(each, first_step.get(each, 0) if step is None else step) for each, step in steps]
    numbered = {key: number for number, key in enumerate(sorted(set(keys)))}
    phase = np.zeros(len(nodes), np.int64)
    phase[roots] = [numbered[key] for key in keys]
    for rows in split(phase[nearest(parent, parent < 0)]):
        above = np.where(parent[rows] < 0, -1, np.searchsorted(rows, parent[rows]))
        yield nodes.take(rows).set_column(0, "parent", pa.array(above))


def _phase_metadata(profile: Profile) -> dict[tuple[str, int | None], str | None]:
    """The `metadata` of the phases that came from vLLM's own JSON, by source and step."""
    if not any(source.dialect == LAYERWISE for source in profile.header.sources):
        return {}
    found: dict[tuple[str, int | None], str | None] = {}
    for batch in scan(profile, ["source_id", "step", "args", "role", "category"]):
        phases = is_any(batch["role"], "step") & is_any(batch["category"], LAYERWISE)
        found |= {(row["source_id"], row["step"]): row["args"] for row in batch.filter(phases).to_pylist()}
    return found


def _context(profile: Profile) -> dict[str, Any]:
    """What vLLM's own JSON said, if that is the source. A trace does not say, so its values are null."""
    sources = without_hosts(profile).header.sources
    stored = (source.metadata for source in sources if source.dialect == LAYERWISE)
    known: dict[str, Any] = msgspec.json.decode(next(filter(None, stored), "{}")).get("context", {})
    return (
        dict.fromkeys(_CONTEXT)
        | known
        | {"engine_args": dict.fromkeys(_ENGINE) | known.get("engine_args", {})}
    )
