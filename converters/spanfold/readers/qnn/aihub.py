"""The result of a Qualcomm AI Hub profile job."""

from typing import Any

import msgspec

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.input import Input
from spanfold.readers.qnn import names
from spanfold.readers.qnn.op_types import op_type
from spanfold.readers.text.documents import Amount, Count, convert, load
from spanfold.readers.text.numbers import US, nanoseconds

_PROCESS = "AI Hub"
_UNSPECIFIED = "UNSPECIFIED"


class _Summary(msgspec.Struct):
    compile_time: Amount | None = None
    first_load_time: Amount | None = None
    warm_load_time: Amount | None = None
    estimated_inference_time: Amount | None = None
    all_inference_times: list[Amount] | None = None


class _Layer(msgspec.Struct):
    name: str
    type: str | None = None
    compute_unit: str | None = None
    execution_time: Amount | None = None
    execution_cycles: Count | None = None


class _Result(msgspec.Struct):
    execution_summary: _Summary | None = None
    execution_detail: list[_Layer] | None = None


def read(source: Input, builder: TreeBuilder) -> str:
    document = load(source)
    result = convert(document, _Result, source, "an AI Hub profile")
    if result.execution_summary is None and result.execution_detail is None:
        raise source.error(
            "an AI Hub profile has `execution_summary` at its top level; save that object alone"
        )
    builder.metadata |= {key: value for key, value in document.items() if key != "execution_detail"}
    summary = result.execution_summary or _Summary()
    for name in ("compile_time", "first_load_time", "warm_load_time"):
        if time := getattr(summary, name):
            builder.add(_timed(name, time, role="stage"), builder.track(_PROCESS, "set-up"))

    # These three describe the same inference, and the layers' minimums need not fit in the others.
    views = []
    if layers := [_layer(layer, builder) for layer in result.execution_detail or []]:
        views.append(group("execution_detail", layers, category="table"))
    if summary.estimated_inference_time:
        views.append(_timed("estimated_inference_time", summary.estimated_inference_time, role="step"))
    if times := summary.all_inference_times:
        runs = [_timed("inference", time, role="step", step=step) for step, time in enumerate(times, 1)]
        views.append(group("all_inference_times", runs, category="table"))
    counted = next((view for view in views if view.duration_ns or view.cycles), None)
    for view in views if counted else ():
        view.relation = "part" if view is counted else "alternative"
        builder.add(
            view, builder.track(_PROCESS, view.name if view is counted else f"{view.name} (restated)")
        )
    return "ai-hub"


def _timed(name: str, time: float, **fields: Any) -> Node:
    return Node(name, nanoseconds(time, US), calls=1, category="call", **fields)


def _layer(layer: _Layer, builder: TreeBuilder) -> Node:
    unit = (layer.compute_unit or "").strip().upper() or _UNSPECIFIED
    basis = "wall" if unit in ("CPU", _UNSPECIFIED) else "device"
    if unit not in ("CPU", "GPU", "NPU"):
        builder.notices.add(
            "qnn-unknown-compute-unit",
            f"the compute unit {unit!r:.40} is not CPU, GPU or NPU; the layer is counted as {basis} time",
            layer.name,
        )
    return names.operator(
        layer.name,
        duration_ns=None if layer.execution_time is None else nanoseconds(layer.execution_time, US),
        cycles=layer.execution_cycles,
        calls=1,
        op=layer.type or op_type(layer.name),
        category="node",
        basis=basis,
        args={"compute_unit": layer.compute_unit},
    )
