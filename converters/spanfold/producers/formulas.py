"""How many operations and bytes one call takes, from its shapes. docs/why-slow.md lists the formulas."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import nan, prod
from typing import Any, NamedTuple

import numpy as np

from spanfold.producers.calls import KEYS, Call, lengths, recorded
from spanfold.producers.dtypes import bytes_each
from spanfold.producers.traffic import TRAFFIC

__all__ = ["FORMULAS", "KEYS", "cost", "weight"]


class Work(NamedTuple):
    """Arithmetic, and the elements that are read or written, in units of the first input's type."""

    flops: float
    elements: float = nan


def _product(first: int, call: Call) -> Work:
    left, right = call.inputs[first : first + 2]
    m, n = prod(left[-2:-1]), right[-1] if len(right) > 1 else 1
    if left[-1] != right[-min(len(right), 2)]:
        raise ValueError("not a plain product")
    output = prod(np.broadcast_shapes(tuple(left[:-2]), tuple(right[:-2]))) * m * n
    added = prod(call.inputs[0]) if first else 0
    return Work(2 * output * left[-1], added + prod(left) + prod(right) + output)


def _mixed_product(call: Call) -> Work:
    """The output has another type than the inputs."""
    return Work(_product(0, call).flops)


def _grouped_product(call: Call) -> Work:
    """Where either operand is not a batch, offsets split it into groups, which are taken to cover it."""
    left, right = call.inputs[:2]
    if len(left) == len(right) == 3:
        return _mixed_product(call)
    return _mixed_product(Call([left[-2:], right[-2:]]))


def _linear(call: Call) -> Work:
    data, weight = call.inputs[:2]
    return _product(0, Call([data, weight[::-1]]))


def _convolution(stride: int, padding: int, dilation: int, call: Call) -> Work:
    data, weight = call.inputs[:2]
    axes = len(weight) - 2
    settings = (np.broadcast_to(call.value(each), axes).tolist() for each in (stride, padding, dilation))
    reached = (
        (length + 2 * pad - spacing * (kernel - 1) - 1) // step + 1
        for length, kernel, step, pad, spacing in zip(data[-axes:], weight[2:], *settings, strict=True)
    )
    output = prod(data[: -axes - 1]) * weight[0] * prod(lengths(list(reached)))
    return Work(2 * output * prod(weight[1:]), prod(data) + prod(weight) + output)


def _transposed_convolution(call: Call) -> Work:
    return Work(2 * prod(call.inputs[0]) * prod(call.inputs[1][1:]))


def _either_convolution(call: Call) -> Work:
    return _transposed_convolution(call) if int(call.value(6)) else _convolution(3, 4, 5, call)


def _convolution_backward(call: Call) -> Work:
    gradient, data, weight = call.inputs[:3]
    gradients = sum(call.value(10)[:2])  # of the input, of the weight, or both
    flops = 2 * prod(data if int(call.value(7)) else gradient) * prod(weight[1:]) * gradients
    return Work(flops, prod(gradient) + (prod(data) + prod(weight)) * gradients)


def _attention(axis: int, causal: int, call: Call, backward: bool = False) -> Work:
    """`axis` is that of the sequence, and input `causal` says whether half of the scores are masked."""
    query, key, value = call.inputs[backward : backward + 3]
    if len(query) != 4 or call.value(causal) is None or (call.value(causal) and query[axis] != key[axis]):
        raise ValueError("the number of scores is not recorded")
    scores = prod(query[:-1]) * key[axis] / (2 if call.value(causal) else 1)
    products = 3 * query[-1] + 2 * value[-1] if backward else query[-1] + value[-1]
    elements = prod(query) + prod(key) + prod(value) + prod(query[:-1]) * value[-1]
    return Work(2 * scores * products, elements * (1 + backward))


def _dense(tensors: tuple[int, ...], window: int | None, formula: Callable[[Call], Work], call: Call) -> Work:
    """Attention that has no sliding `window`, and none of the `tensors` that give sequences their lengths."""
    slides = window is not None and any(each not in ("", "-1") for each in call.values[window : window + 1])
    if slides or any(shape not in ([], [0]) for each in tensors for shape in call.inputs[each : each + 1]):
        raise ValueError("the number of scores is not recorded")
    return formula(call)


def _flash_attention(call: Call) -> Work:
    """The quantized overload has three tensors of scales before the other inputs."""
    quantized = len(call.inputs) == 18
    lengths_at, window = (16, 14) if quantized else (13, 11)
    work = _dense((3, 4, lengths_at), window, partial(_attention, _BSHD, 8), call)
    return Work(work.flops) if quantized else work


def _flash_sdpa(call: Call) -> Work:
    quantized = len(call.inputs) == 10
    return Work(_attention(_BHSD, 7, call).flops) if quantized else _attention(_BHSD, 4, call)


def _onnx_product(call: Call) -> Work:
    """Either input may be transposed, and weights that were packed ahead of time are not listed."""
    left, output = call.inputs[0], call.output
    k = left[-1] if len(left) < 2 or len(output) < len(left) else prod(left[-2:]) // output[-2]
    right = max([k * output[-1], *map(prod, call.inputs[1:2])])
    return Work(2 * prod(output) * k, prod(left) + right + prod(output))


def _onnx_convolution(call: Call) -> Work:
    data, weight = call.inputs[:2]
    if len(weight) != len(data):
        raise ValueError("the weight is not listed")
    return Work(2 * prod(call.output) * prod(weight[1:]), prod(data) + prod(weight) + prod(call.output))


def _ggml_product(call: Call) -> Work:
    return Work(2 * prod(call.output) * call.inputs[0][0])


def _ggml_bytes(op: str, call: Call) -> float:
    """Of the experts, one token reads those that it picks. How many a batch picks is not in the shapes."""
    share = 1.0
    if op == "MUL_MAT_ID":
        share = call.output[1] / call.inputs[0][2] if prod(call.output[2:]) == 1 else nan
    return call.size(0) * share + sum(map(call.size, range(1, len(call.inputs)))) + call.output_size


_GGML_PRODUCTS = ("MUL_MAT", "MUL_MAT+ADD", "MUL_MAT_ID")
_BHSD, _BSHD = 2, 1
_backward = partial(_attention, backward=True)

# Numbers are positions among the operator's inputs.
_TABLE: dict[str, Callable[[Call], Work]] = {
    "aten::mm aten::bmm aten::matmul aten::mv": partial(_product, 0),
    "aten::addmm aten::baddbmm aten::addmv aten::_addmm_activation": partial(_product, 1),
    "aten::_scaled_mm aten::_scaled_mm_v2 aten::_int_mm": _mixed_product,
    "aten::_grouped_mm aten::_scaled_grouped_mm aten::_scaled_grouped_mm_v2": _grouped_product,
    "aten::linear aiter::gemm_a16w16 vllm::rocm_unquantized_gemm": _linear,
    "aten::convolution aten::_convolution": _either_convolution,
    "aten::conv1d aten::conv2d aten::conv3d": partial(_convolution, 3, 4, 5),
    "aten::cudnn_convolution": partial(_convolution, 3, 2, 4),
    "aten::miopen_convolution aten::miopen_depthwise_convolution": partial(_convolution, 4, 3, 5),
    "aten::mkldnn_convolution": partial(_convolution, 4, 3, 5),
    "aten::_conv_depthwise2d": partial(_convolution, 4, 5, 6),
    "aten::cudnn_convolution_transpose aten::miopen_convolution_transpose": _transposed_convolution,
    "aten::convolution_backward": _convolution_backward,
    "aten::scaled_dot_product_attention": partial(_attention, _BHSD, 5),
    "aten::_scaled_dot_product_flash_attention": _flash_sdpa,
    "aten::_scaled_dot_product_flash_attention_for_cpu": partial(_attention, _BHSD, 4),
    "aten::_scaled_dot_product_efficient_attention": partial(_attention, _BHSD, 6),
    "aten::_scaled_dot_product_cudnn_attention": partial(_attention, _BHSD, 6),
    "aten::_cudnn_attention_forward": partial(_dense, (4, 5), None, partial(_attention, _BHSD, 10)),
    "aten::_efficient_attention_forward": partial(_dense, (4, 5, 12), 13, partial(_attention, _BSHD, 9)),
    "aten::_flash_attention_forward": _flash_attention,
    "flash_attn::_flash_attn_forward": partial(_dense, (), 6, partial(_attention, _BSHD, 5)),
    "aten::_scaled_dot_product_flash_attention_backward": partial(_backward, _BHSD, 11),
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": partial(_backward, _BHSD, 7),
    "aten::_scaled_dot_product_cudnn_attention_backward": partial(_backward, _BHSD, 14),
    "aten::_efficient_attention_backward": partial(_dense, (6, 7), 18, partial(_backward, _BSHD, 14)),
    "aten::_flash_attention_backward": partial(_dense, (6, 7), 15, partial(_backward, _BSHD, 11)),
    "MatMul FusedMatMul Gemm FusedGemm": _onnx_product,
    "Conv FusedConv": _onnx_convolution,
    " ".join(_GGML_PRODUCTS): _ggml_product,
}
_ARITHMETIC = {name: formula for names, formula in _TABLE.items() for name in names.split()}
FORMULAS = (*_ARITHMETIC, *TRAFFIC)

# Types whose elements each hold two numbers.
_NOT_ONE_REAL = re.compile(r"(?i)complex|x2$")
_DOES_NOT_FIT = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def cost(op: str, shape: str, args: dict[str, Any]) -> tuple[float, float]:
    """The operations and bytes of one call. Either is NaN where what was recorded does not determine it.

    A memory-bound operator has only bytes.
    """
    with suppress(*_DOES_NOT_FIT):
        call = recorded(shape, args)
        if op in TRAFFIC:
            return nan, float(TRAFFIC[op](call)) or nan
        first_type = call.types[0] if call.types else ""
        if not _NOT_ONE_REAL.search(first_type):
            work = _ARITHMETIC[op](call)
            size = _ggml_bytes(op, call) if op in _GGML_PRODUCTS else work.elements * bytes_each(first_type)
            return float(work.flops), float(size) or nan
    return nan, nan


def weight(op: str, shape: str, args: dict[str, Any]) -> str | None:
    """The type, if recorded, and the shape of a ggml matrix product's weight, such as `q4_K 4096x14336`."""
    if op in _GGML_PRODUCTS:
        with suppress(*_DOES_NOT_FIT):
            call = recorded(shape, args)
            k, m, *batch = call.inputs[0]
            dims = "x".join(map(str, [k, m, *(each for each in batch if each != 1)]))
            return " ".join([*call.types[:1], dims]).strip()
    return None
