"""The JSON: one phase, or a `context` and a phase for each engine step."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from spanfold.model.modules import LAYERWISE
from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.layerwise import PRODUCER
from spanfold.readers.layerwise.entries import PROCESS, Entry, totals
from spanfold.readers.text import documents

_WHAT = "a vLLM layerwise profile"
_DECODE = re.compile(r"decode_([0-9]{1,9})")
_CONTEXT = (
    *("python_version", "torch_version", "torch_cuda_version", "cuda_devices", "prompt_len", "batch_size"),
    *("output_len", "num_steps", "complete_num_requests_per_step"),
)
# The rest of `engine_args` may hold paths and an access token.
_ENGINE = (
    "model",
    "dtype",
    "quantization",
    "enforce_eager",
    "tensor_parallel_size",
    "pipeline_parallel_size",
)


class _Branch(msgspec.Struct):
    entry: Entry
    children: list["_Branch"] = []


class _Metadata(msgspec.Struct):
    num_running_seqs: int | None = None


class _Phase(msgspec.Struct):
    metadata: _Metadata | None = None
    summary_stats: list[_Branch] = []
    model_stats: list[_Branch] = []


def read_document(source: Input) -> Profile:
    document = documents.convert(documents.load(source), dict[str, Any], source, _WHAT)
    builder = TreeBuilder(source.name)
    phases = (
        {"phase": document} if _is_phase(document) else {k: v for k, v in document.items() if _is_phase(v)}
    )
    if phases.get("phase") is not document:
        builder.metadata = _context(document.get("context"))
        for key in (key for key in document if key not in phases and key != "context"):
            builder.notices.add("not-a-phase", f"{key!r} holds neither tree; skipped")
    for name in sorted(phases, key=lambda name: (_step(name) is None, _step(name) or 0)):
        phase = documents.convert(phases[name], _Phase, source, f"a phase of {_WHAT}")
        # The two trees are the same time twice, and the summary can be made again from the model tree.
        roots = totals(_flattened(phase.model_stats or phase.summary_stats), builder.notices, name)
        if not roots:
            builder.notices.add("empty-phase", "both trees are empty; skipped", name)
            continue
        args = None if phase.metadata is None else msgspec.structs.asdict(phase.metadata)
        root = group(name, roots, role="step", step=_step(name), category=LAYERWISE, args=args)
        builder.add(root, builder.track(PROCESS, "modules"), name)
    if not builder.rows:
        raise source.error(
            "its trees are empty, as they are when the model ran in another process (vLLM's V1 engine); "
            "record a torch trace with stacks in the worker, and read that"
        )
    return builder.finish(source.source_id, PRODUCER, LAYERWISE)


def _is_phase(value: Any) -> bool:
    return isinstance(value, dict) and ("summary_stats" in value or "model_stats" in value)


def _step(name: str) -> int | None:
    match = _DECODE.fullmatch(name)
    return int(match[1]) if match else 0 if name == "prefill" else None


def _context(context: Any) -> dict[str, Any]:
    if not isinstance(context, dict):
        return {}
    kept = {key: context[key] for key in _CONTEXT if key in context}
    if isinstance(engine := context.get("engine_args"), dict):
        kept["engine_args"] = {key: engine[key] for key in _ENGINE if key in engine}
    return {"context": kept}


def _flattened(roots: list[_Branch]) -> Iterator[tuple[int, Entry]]:
    pending = [(0, root) for root in reversed(roots)]
    while pending:
        depth, branch = pending.pop()
        yield depth, branch.entry
        pending += [(depth + 1, child) for child in reversed(branch.children)]
