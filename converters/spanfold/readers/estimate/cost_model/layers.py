"""A model's layers in order, each with its place in the pipeline, its kind and its recompute settings."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from spanfold.model.header import Notices
from spanfold.readers.estimate.cost_model.description import MOST_LAYERS, Description, Entry, Mode
from spanfold.readers.input import Input


@dataclass
class Layer:
    stage: int
    chunk: int
    # In its chunk, counting any embedding or output entry.
    index: int
    mode: Mode
    switches: Mapping[str, int]
    kind: str | None = None


def arrange(description: Description, source: Input, notices: Notices) -> list[Layer]:
    """The regular layers, in model order."""
    layers = list(itertools.islice(_positions(description), MOST_LAYERS + 1))
    if not 0 < len(layers) <= MOST_LAYERS:
        raise source.error(f"a model has 1 to {MOST_LAYERS:,} layers; set `layers`, `stages` or `stack`")
    if description.layers not in (None, len(layers)):
        raise source.error(
            f"is {description.layers}, but the stages hold {len(layers)}; correct one of them", "layers"
        )
    if len({len(stage) for stage in description.stages or []}) > 1:
        raise source.error("differ in their number of chunks; write 0 for an empty chunk", "stages")
    layers.sort(key=lambda layer: (layer.chunk, layer.stage))
    if description.schedule == "zero_bubble_v":
        first = sum(layer.chunk == 0 for layer in layers)
        layers[first:] = layers[first:][::-1]
    _assign_kinds(description, layers, notices)
    _apply_ranges(description, layers, source)
    return layers


def _positions(description: Description) -> Iterator[Layer]:
    count = description.layers or sum(group.count for group in description.stack)
    stages: list[list[int | list[Entry]]] = description.stages or [[count]]
    for stage, chunks in enumerate(stages):
        for chunk, entries in enumerate(chunks):
            if isinstance(entries, int):
                yield from (Layer(stage, chunk, at, "none", description.switches) for at in range(entries))
                continue
            for at, entry in enumerate(entries):
                if entry != "embedding" and entry != "output":
                    yield Layer(stage, chunk, at, entry, description.switches)


def _assign_kinds(description: Description, layers: list[Layer], notices: Notices) -> None:
    if not description.stack:
        return
    last = description.stack[-1].kind
    kinds = (group.kind for group in description.stack for _ in range(group.count))
    for layer in layers:
        layer.kind = next(kinds, last)
    if (listed := sum(group.count for group in description.stack)) != len(layers):
        outcome = f"the rest are of kind {last!r}" if listed < len(layers) else "the surplus is ignored"
        notices.add("stack-length", f"the stack lists {listed} layers for {len(layers)}; {outcome}")


def _apply_ranges(description: Description, layers: list[Layer], source: Input) -> None:
    modes = [layer.mode for layer in layers]
    switches = [layer.switches for layer in layers]
    for number, span in enumerate(description.recompute):
        count = len(layers) - span.first if span.count is None else span.count
        if span.first >= len(layers) or span.first + count > len(layers):
            raise source.error(
                f"goes past the last layer, {len(layers) - 1}; lower `first` or `count`",
                f"recompute[{number}]",
            )
        if span.mode is not None:
            modes[span.first : span.first + count] = [span.mode] * count
        if span.switches is not None:
            switches[span.first : span.first + count] = [span.switches] * count
    for layer, mode, own in zip(layers, modes, switches, strict=True):
        layer.mode, layer.switches = mode, own
