"""Arranges observed nodes as a timeline: step, layer, node."""

import itertools
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from spanfold.capture.ggml.observer import Call, Observer
from spanfold.capture.ggml.rules import Rules, categories
from spanfold.capture.ggml.tensors import Operation, Tensor
from spanfold.model.header import Notices
from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.ggml.names import ends_layer, layer_of


class Recording:
    """The contexts observed in one run."""

    def __init__(self, per_layer: bool, rules: Rules) -> None:
        self.per_layer = per_layer
        self.observers: list[Observer] = []
        self.unobserved_calls = 0
        self._rules = rules
        self._source_id = os.urandom(8).hex()
        self._epoch_ns = time.time_ns() - time.perf_counter_ns()

    def forget(self) -> None:
        """Free the times. The observers themselves must outlive their contexts."""
        for observer in self.observers:
            observer.calls.clear()

    def profile(self, metadata: Mapping[str, Any]) -> Profile:
        builder = TreeBuilder("llama.cpp")
        builder.clock = "unix"
        builder.metadata.update(metadata)
        for number, observer in enumerate(self.observers):
            operations = observer.operations
            described = list(map(self._described, operations, categories(operations, self._rules)))
            for step, call in enumerate(observer.calls):
                root = self._call(call, step, described)
                builder.add(root, builder.track("llama.cpp", f"context {number}"))
                self._doubt(call, root, builder.notices, f"context {number}, step {step}")
            if observer.failures:
                message = "the profiler failed on a node, which was computed but is not in the profile"
                builder.notices.add("callback-failed", message, count=observer.failures)
        if self.unobserved_calls:
            message = "left out a call to a model that was loaded outside the profiler's `with` block"
            builder.notices.add("unobserved-context", message, count=self.unobserved_calls)
        dialect = "eval-callback-layers" if self.per_layer else "eval-callback"
        return builder.finish(self._source_id, "ggml", dialect)

    def _call(self, call: Call, step: int, described: list[dict[str, Any]]) -> Node:
        observed = zip(call.nodes[::3], call.nodes[1::3], call.nodes[2::3], strict=True)
        nodes = [self._span(start, end, **described[at]) for at, start, end in observed]
        children: list[Node] = []
        layers = layers_of([node.name for node in nodes])
        for layer, pairs in itertools.groupby(zip(layers, nodes, strict=True), lambda pair: pair[0]):
            members = [node for _, node in pairs]
            children += members if layer is None else [self._layer(layer, members)]
        root = self._span(call.start_ns, call.end_ns, call.name, role="step", step=step, tokens=call.tokens)
        root.children = children
        root.args = {"status": call.status} if call.status else None
        return root

    def _described(self, operation: Operation, category: str | None) -> dict[str, Any]:
        """The fields of a node's spans."""
        result, operands = operation.result, operation.operands
        if self.per_layer:  # the span is all the work up to this tensor, so its op and shape do not apply
            return {"name": result.name, "role": "stage"}
        args = {
            "type": result.type,
            "inputs": [operand.name for operand in operands],
            "input_types": [operand.type for operand in operands],
            "input_shapes": list(map(_shape, operands)),
        }
        return {
            "name": result.name,
            "role": "operator",
            "category": category,
            "op": operation.op,
            "shape": _shape(result),
            "bytes": operation.bytes,
            "args": args if operation.experts is None else args | {"experts": operation.experts},
        }

    def _layer(self, layer: int, members: list[Node]) -> Node:
        start = members[0].start_ns or 0
        length = (members[-1].start_ns or 0) + (members[-1].duration_ns or 0) - start
        children = [] if self.per_layer else members
        return Node(f"layer.{layer}", length, children, start_ns=start, layer=layer, role="layer")

    def _span(self, start: int, end: int, name: str, **fields: Any) -> Node:
        return Node(name, end - start, start_ns=start + self._epoch_ns, **fields)

    def _doubt(self, call: Call, root: Node, notices: Notices, place: str) -> None:
        if call.tokens is None:
            message = "a batch was filled outside the profiler's `with` block, so its tokens are not counted"
            notices.add("unobserved-batch", message, place)
        if call.status:
            notices.add("call-failed", f"llama.cpp returned {call.status} for a batch, not 0", place)
        elif not call.nodes:
            notices.add("no-nodes", "llama.cpp reported no nodes for this call", place)
        elif self.per_layer and not any(child.role == "layer" for child in root.children):
            message = (
                "the graph has no l_out-N or l_last-N tensors to end its layers; record every node instead"
            )
            notices.add("no-layers", message, place)


def _shape(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape))


def layers_of(names: Sequence[str]) -> list[int | None]:
    """The layer of each node in a run of graphs. One with none in its name takes that of its neighbours."""
    layers = [layer_of(name) for name in names]
    named = [(at, layer) for at, layer in enumerate(layers) if layer is not None]
    for (left, before), (right, after) in itertools.pairwise(named):
        ended = ends_layer(names[left])
        # Where the numbers start again, the nodes between are one graph's head and the next one's input.
        if after > before or (after == before and not ended):
            layers[left + 1 : right] = [after if ended else before] * (right - left - 1)
    return layers
