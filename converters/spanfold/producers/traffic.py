"""The bytes that a memory-bound operator moves, if it touches each input and output once."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from spanfold.producers.calls import Call
from spanfold.producers.dtypes import bytes_each, is_real


def _read(call: Call, count: int | None = None) -> float:
    return sum(map(call.size, range(len(call.inputs))[:count]))


def _elementwise(operands: int, call: Call, gives: str = "") -> float:
    """The result `gives` the operands' common type, or `bool`, or a `real` one, or is written `in place`."""
    tensors = [place for place, shape in enumerate(call.inputs) if shape]
    read, out = [each for each in tensors if each < operands], [each for each in tensors if each >= operands]
    if out or gives == "in place":
        return _read(call, operands) + call.size(out[-1] if out else 0)
    types = {call.types[each] for each in read}
    reals = set(filter(is_real, types))
    # Reals outrank integers of any width, and half with bfloat16 makes float.
    if len(reals) > 1 or (not reals and (gives == "real" or not {"double"}.isdisjoint(call.types))):
        reals.add("float")
    width = 1 if gives == "bool" else max(map(bytes_each, reals or types))
    return _read(call, operands) + prod(np.broadcast_shapes(*(call.inputs[each] for each in read))) * width


def _like_first(call: Call) -> float:
    """Norms: the result is like the first input. Their statistics are too small to count."""
    return _read(call) + prod(call.inputs[0]) * bytes_each(call.types[0])


def _softmax(call: Call) -> float:
    to_float = call.values[2:3] == ["True"]
    return call.size(0) + prod(call.inputs[0]) * (4 if to_float else bytes_each(call.types[0]))


def _reduction(position: int, call: Call, gives: str = "") -> float:
    """The input at `position` has the axes. Without one that can hold them, all are reduced."""
    shape, axes = call.inputs[0], call.value(position) if len(call.inputs) > 2 else None
    reduced = {axis % len(shape) for axis in np.atleast_1d([] if axes is None else axes).tolist()}
    kept = prod(length for axis, length in enumerate(shape) if reduced and axis not in reduced)
    return call.size(0) + kept * bytes_each(gives or call.types[0])


def _with_output(call: Call) -> float:
    return _read(call) + call.output_size


# By the number of operands, and the type of the result.
_ELEMENTWISE = {
    (1, ""): "abs neg sign relu leaky_relu gelu silu mish elu hardtanh hardswish hardsigmoid "
    "softplus threshold floor ceil round nan_to_num bitwise_not",
    (1, "real"): "sqrt rsqrt reciprocal exp log log1p sin cos tanh sigmoid erf",
    (1, "bool"): "isnan isinf logical_not",
    (2, ""): "add sub rsub mul pow remainder maximum minimum clamp_min clamp_max masked_fill bitwise_and "
    "bitwise_or threshold_backward gelu_backward silu_backward sigmoid_backward tanh_backward "
    "native_dropout_backward _softmax_backward_data _log_softmax_backward_data",
    (2, "real"): "div",
    (2, "bool"): "eq ne lt le gt ge logical_and logical_or",
    (3, ""): "where clamp lerp addcmul addcdiv",
}
_ATEN: dict[str, Callable[[Call], float]] = {
    **{
        name + suffix: partial(_elementwise, operands, gives=written)
        for (operands, gives), names in _ELEMENTWISE.items()
        for name in names.split()
        for suffix, written in (("", gives), ("_", "in place"))
    },
    "copy_": partial(_read, count=2),
    "fill_ zero_": partial(_read, count=1),
    "native_layer_norm _fused_rms_norm native_group_norm native_batch_norm cudnn_batch_norm "
    "miopen_batch_norm native_layer_norm_backward _fused_rms_norm_backward native_group_norm_backward "
    "native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward": _like_first,
    "_softmax _log_softmax": _softmax,
    "sum mean amax amin var std": partial(_reduction, 1),
    "argmax argmin": partial(_reduction, 1, gives="int64"),
    "all any": partial(_reduction, 1, gives="bool"),
    "linalg_vector_norm": partial(_reduction, 2),
}
_OTHERS: dict[str, Callable[[Call], float]] = {
    # These are handed their outputs.
    "_C::rms_norm _C::silu_and_mul _C::gelu_and_mul sgl_kernel::rmsnorm sgl_kernel::silu_and_mul "
    "aiter::rmsnorm aiter::add_rmsnorm aiter::silu_and_mul": _read,
    # ONNX Runtime, and then ggml.
    "Add Sub Mul Div Pow Sqrt Erf Relu Gelu FastGelu BiasGelu QuickGelu Sigmoid Tanh Where Cast Transpose "
    "Concat Softmax LayerNormalization SimplifiedLayerNormalization BatchNormalization ReduceMean ReduceSum "
    "GlobalAveragePool": _with_output,
    "ADD SUB MUL DIV SCALE SILU GELU CONT NORM RMS_NORM SOFT_MAX": _with_output,
}
TRAFFIC = {
    prefix + name: formula
    for prefix, table in (("aten::", _ATEN), ("", _OTHERS))
    for names, formula in table.items()
    for name in names.split()
}
