"""How many operations and bytes one call takes, from its shapes. docs/why-slow.md lists the formulas."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import orjson

from spanfold.producers.dtypes import width

Dims = Sequence[int]


class Call(NamedTuple):
    """What a profiler recorded of a call. `values` are the scalar inputs, as PyTorch prints them."""

    inputs: Sequence[Dims]
    types: Sequence[str] = ()
    values: Sequence[str] = ()
    output: Dims = ()

    def value(self, position: int) -> Any:
        return orjson.loads(self.values[position].lower())


class Work(NamedTuple):
    """Arithmetic, and the elements read or written if each is touched once."""

    flops: float
    elements: int | None = None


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


def _linear(call: Call) -> Work:
    data, weight = call.inputs[:2]
    return _product(0, Call([data, weight[::-1]]))


def _convolution(stride: int, padding: int, dilation: int, call: Call) -> Work:
    data, weight = call.inputs[:2]
    axes = len(weight) - 2
    settings = (np.broadcast_to(call.value(each), axes).tolist() for each in (stride, padding, dilation))
    lengths = (
        (length + 2 * pad - spacing * (kernel - 1) - 1) // step + 1
        for length, kernel, step, pad, spacing in zip(data[-axes:], weight[2:], *settings, strict=True)
    )
    output = prod(data[: -axes - 1]) * weight[0] * prod(_whole([list(lengths)])[0])
    return Work(2 * output * prod(weight[1:]), prod(data) + prod(weight) + output)


def _transposed_convolution(call: Call) -> Work:
    return Work(2 * prod(call.inputs[0]) * prod(call.inputs[1][1:]))


def _either_convolution(call: Call) -> Work:
    return _transposed_convolution(call) if call.value(6) else _convolution(3, 4, 5, call)


def _convolution_backward(call: Call) -> Work:
    gradient, data, weight = call.inputs[:3]
    gradients = sum(call.value(10)[:2])  # of the input, of the weight, or both
    flops = 2 * prod(data if call.value(7) else gradient) * prod(weight[1:]) * gradients
    return Work(flops, prod(gradient) + (prod(data) + prod(weight)) * gradients)


def _attention(axis: int, causal: int, call: Call, backward: bool = False) -> Work:
    """`axis` is that of the sequence, and input `causal` says whether half of the scores are masked."""
    query, key, value = call.inputs[backward : backward + 3]
    if len(query) != 4 or (call.value(causal) and query[axis] != key[axis]):
        raise ValueError("the number of scores is not recorded")
    scores = prod(query[:-1]) * key[axis] / (2 if call.value(causal) else 1)
    products = 3 * query[-1] + 2 * value[-1] if backward else query[-1] + value[-1]
    elements = prod(query) + prod(key) + prod(value) + prod(query[:-1]) * value[-1]
    return Work(2 * scores * products, elements * (1 + backward))


def _windowed(left: int, formula: Callable[[Call], Work], call: Call) -> Work:
    if any(each not in ("", "-1") for each in call.values[left : left + 1]):
        raise ValueError("a sliding window")
    return formula(call)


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


_BHSD, _BSHD = 2, 1
_backward = partial(_attention, backward=True)

# Numbers are positions among the operator's inputs.
_TABLE: dict[str, Callable[[Call], Work]] = {
    "aten::mm aten::bmm aten::matmul aten::mv": partial(_product, 0),
    "aten::addmm aten::baddbmm aten::addmv aten::_addmm_activation": partial(_product, 1),
    "aten::_scaled_mm aten::_int_mm": _mixed_product,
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
    "aten::_scaled_dot_product_flash_attention": partial(_attention, _BHSD, 4),
    "aten::_scaled_dot_product_flash_attention_for_cpu": partial(_attention, _BHSD, 4),
    "aten::_scaled_dot_product_efficient_attention": partial(_attention, _BHSD, 6),
    "aten::_scaled_dot_product_cudnn_attention": partial(_attention, _BHSD, 6),
    "aten::_cudnn_attention_forward": partial(_attention, _BHSD, 10),
    "aten::_efficient_attention_forward": partial(_attention, _BSHD, 9),
    "aten::_flash_attention_forward": partial(_windowed, 11, partial(_attention, _BSHD, 8)),
    "flash_attn::_flash_attn_forward": partial(_windowed, 6, partial(_attention, _BSHD, 5)),
    "aten::_scaled_dot_product_flash_attention_backward": partial(_backward, _BHSD, 11),
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": partial(_backward, _BHSD, 7),
    "aten::_scaled_dot_product_cudnn_attention_backward": partial(_backward, _BHSD, 14),
    "aten::_efficient_attention_backward": partial(_backward, _BSHD, 14),
    "aten::_flash_attention_backward": partial(_windowed, 15, partial(_backward, _BSHD, 11)),
    "MatMul FusedMatMul Gemm FusedGemm": _onnx_product,
    "Conv FusedConv": _onnx_convolution,
    "MUL_MAT MUL_MAT_ID": _ggml_product,
}
FORMULAS = {name: formula for names, formula in _TABLE.items() for name in names.split()}

# The keys of `args` that `cost` reads.
KEYS = ("Input type", "Concrete Inputs", "output_type_shape", "input_shapes")
# Types whose elements each hold two numbers.
_NOT_ONE_REAL = re.compile(r"(?i)complex|x2$")
_VULKAN_PRODUCT = re.compile(r"m=(\d+) n=(\d+) k=(\d+)(?:.* batch=(\d+))?")


def cost(op: str, shape: str, args: dict[str, Any]) -> tuple[float, float]:
    """The operations and bytes of one call. Either is NaN where what was recorded does not determine it."""
    try:
        call = _call(shape, args)
        if call.types and _NOT_ONE_REAL.search(call.types[0]):
            raise ValueError("the formulas count real numbers")
        work = FORMULAS[op](call)
        size = width(call.types[0]) if call.types else None
        return float(work.flops), float(work.elements * size) if work.elements and size else np.nan
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return np.nan, np.nan


def _call(shape: str, args: dict[str, Any]) -> Call:
    if "output_type_shape" in args:  # ONNX Runtime: [{"float": [8, 256]}]
        types, inputs = zip(*(pair for each in orjson.loads(shape) for pair in each.items()), strict=True)
        [output] = args["output_type_shape"][0].values()
        return Call(_whole(inputs), types, output=_whole([output])[0])
    if "input_shapes" in args:  # ggml: 4096x2x1x1
        output, *rest = ([int(n) for n in each.split("x")] for each in (shape, *args["input_shapes"]))
        return Call(rest, output=output)
    if product := _VULKAN_PRODUCT.match(shape):
        m, n, k, batch = map(int, product.groups("1"))
        return Call([[k]], output=[m, n, batch])
    return Call(_whole(orjson.loads(shape)), args.get("Input type", ()), args.get("Concrete Inputs", ()))


def _whole(shapes: Sequence[Sequence[Any]]) -> list[Dims]:
    """`shapes`, if they are lists of lengths: multiplying any other list or text would repeat it."""
    found = [[int(length) for length in each] for each in shapes]
    if any(length < 0 for each in found for length in each):
        raise ValueError("a length that is not known")
    return list(found)
