"""Prices each layer's ops, and builds the predicted profile."""

import os
from fractions import Fraction
from typing import Any

from spanfold.errors import warn
from spanfold.model.header import Notices
from spanfold.model.profile import Profile, derive
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.estimate.cost_model.description import Description, Kind, read_description
from spanfold.readers.estimate.cost_model.layers import Layer, arrange
from spanfold.readers.estimate.cost_model.recompute import HOUSE_POLICY, exact, recomputed_fractions
from spanfold.readers.estimate.units import amount, fits
from spanfold.readers.input import opened
from spanfold.support.files import identity

MOST_LAYER_OPS = 200_000


def estimate(description_path: str | os.PathLike[str]) -> Profile:
    """The cost of one micro-batch, by layer, op and pass, as predicted from a TOML description."""
    location = os.fspath(description_path)
    with opened(location) as source:
        description, named = read_description(source)
    builder = TreeBuilder(location)
    layers = arrange(description, source, builder.notices)
    kinds = [description if layer.kind is None else named[layer.kind] for layer in layers]
    if sum(len(kind.loads) for kind in kinds) > MOST_LAYER_OPS:
        raise source.error(f"its layers have over {MOST_LAYER_OPS:,} ops in all; describe fewer")
    _doubt(description, named, builder.notices)
    track = builder.track("estimate", "layers")
    stages = [Fraction()] * len(description.stages or [None])
    for number, (layer, kind) in enumerate(zip(layers, kinds, strict=True)):
        node, cost = _layer(number, layer, kind, description)
        if not fits(cost, description.unit):
            raise source.error(f"layer {number} takes over a century; check the loads and their unit")
        stages[layer.stage] += cost
        builder.add(node, track)
    builder.metadata = _pipeline(stages, description)
    profile = builder.finish(source.source_id, "estimate", "description")
    for notice in profile.header.sources[0].warnings:
        warn(f"{location}: {notice}")
    return derive(profile, inputs=filter(None, [identity(location)]))


def _layer(number: int, layer: Layer, kind: Kind, description: Description) -> tuple[Node, Fraction]:
    """The layer's tree and its exact cost. A load is a forward pass and a backward pass of twice that."""
    ops, total = [], Fraction()
    fractions = recomputed_fractions(layer, kind)
    for op, load in kind.loads.items():
        if not (count := kind.counts.get(op, 0)):
            continue
        forward = exact(count) * exact(load) / 3
        passes = {"forward": forward}
        if description.training:
            passes["backward"] = 2 * forward
            if fractions[op]:
                passes["recompute"] = fractions[op] * forward
        total += sum(passes.values())
        ops.append(_op(op, passes, description.unit, {"count": count, "load": load}))
    args: dict[str, Any] = {
        "stage": layer.stage,
        "chunk": layer.chunk,
        "index": layer.index,
        "recompute": layer.mode,
    }
    if layer.kind is not None:
        args["kind"] = layer.kind
    return group(f"layer.{number}", ops, role="layer", layer=number, args=args), total


def _op(op: str, passes: dict[str, Fraction], unit: str, args: dict[str, Any]) -> Node:
    parts = [
        Node(name, role="stage", op=op, basis="predicted", **amount(cost, unit))
        for name, cost in passes.items()
    ]
    node = group(op, parts, role="operator", op=op, args=args)
    if len(parts) == 1:  # forward alone is the op itself
        node.children = []
    return node


def _pipeline(stages: list[Fraction], description: Description) -> dict[str, Any]:
    """The cost of a whole step, which is no sum of layers and so is not a row."""
    chunks = len(description.stages[0]) if description.stages else 1
    step = (sum(stages) + (description.micro_batches * chunks - 1) * max(stages)) / chunks
    return {
        "unit": description.unit,
        "stages": [float(cost) for cost in stages],
        "micro_batches": description.micro_batches,
        "step": float(step),
        "bubble": float(step - description.micro_batches * max(stages)),
    }


def _doubt(description: Description, kinds: dict[str, Kind], notices: Notices) -> None:
    """Report what is allowed but has no effect, as it is often a slip."""
    ops = dict.fromkeys(op for kind in (description, *kinds.values()) for op in kind.loads)
    counted = {op for kind in (description, *kinds.values()) for op in kind.counts}
    for op in (op for op in ops if op not in counted):
        notices.add("no-count", f"{op!r} has a load and no count, so it is left out")
    for name in sorted(kinds.keys() - {entry.kind for entry in description.stack}):
        notices.add("unused-kind", f"the kind {name!r} is not in the stack")
    for switches in (description.switches, *(span.switches or {} for span in description.recompute)):
        for name in switches:
            if name == "qknorm":
                notices.add("qknorm-switch", "the switch qknorm is ignored: that op follows normOp")
            elif name not in ops and name not in HOUSE_POLICY:
                notices.add("unknown-switch", f"the switch {name!r} names no op, and is ignored")
