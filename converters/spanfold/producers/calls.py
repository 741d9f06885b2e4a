"""What a profiler recorded of one call: the shapes and types of its tensors, and its scalars."""

import re
from collections.abc import Sequence
from math import nan, prod
from typing import Any, NamedTuple

import orjson

from spanfold.producers.dtypes import bytes_each

Dims = Sequence[int]

# The keys of `args` that `recorded` reads.
KEYS = (
    *("Input type", "Input Strides", "Concrete Inputs", "output_type_shape"),
    *("input_shapes", "input_types", "types", "type"),
)
_SETTING = re.compile(r"(\w+)=(\[[\d,]*\]|\w+)")


class Call(NamedTuple):
    """`values` are the scalar inputs, as PyTorch prints them. PyTorch records no output."""

    inputs: Sequence[Dims]
    types: Sequence[str] = ()
    values: Sequence[str] = ()
    strides: Sequence[Dims] = ()
    output: Dims = ()
    output_type: str = ""

    def value(self, position: int) -> Any:
        return orjson.loads(self.values[position].lower() or "null")

    def size(self, position: int) -> float:
        """The bytes of an input, or 0 for a scalar. An axis that only repeats the elements adds none."""
        if not (shape := self.inputs[position]):
            return 0
        strides = self.strides[position] if self.strides else shape
        held = (length if stride else min(length, 1) for length, stride in zip(shape, strides, strict=True))
        return prod(held) * bytes_each(self.types[position]) if self.types else nan

    @property
    def output_size(self) -> float:
        return prod(self.output) * bytes_each(self.output_type)


def recorded(shape: str, args: dict[str, Any]) -> Call:
    if "output_type_shape" in args:  # ONNX Runtime: [{"float": [8, 256]}]
        types, inputs = zip(*(pair for each in orjson.loads(shape) for pair in each.items()), strict=True)
        [(output_type, output)] = args["output_type_shape"][0].items()
        return Call(list(map(lengths, inputs)), types, output=lengths(output), output_type=output_type)
    if "input_shapes" in args:  # ggml: 4096x2x1x1, with Hexagon's types as `q4_0 x f32 -> f32`
        output, *rest = (lengths(each.split("x")) for each in (shape, *args["input_shapes"]))
        listed = [*args.get("input_types", ()), args.get("type", "")]
        *given, output_type = re.split(" x | -> ", args["types"]) if "types" in args else listed
        return Call(rest, given, output=output, output_type=output_type)
    if settings := dict(_SETTING.findall(shape)):
        return _ggml_product(settings, args.get("type", ""))
    # A list of tensors has no types, so it counts as no tensor.
    tensors = [[] if each and isinstance(each[0], list) else lengths(each) for each in orjson.loads(shape)]
    return Call(
        tensors, args.get("Input type", ()), args.get("Concrete Inputs", ()), args.get("Input Strides", ())
    )


def _ggml_product(settings: dict[str, str], weight_type: str) -> Call:
    """From Vulkan's `m=64 n=1 k=256 batch=2`, or the parameters of a case of test-backend-ops."""
    m, n, k, batch = lengths([settings["m"], settings.get("n", 1), settings["k"], settings.get("batch", 1)])
    types = [settings.get("type_a", weight_type), settings.get("type_b", "f32")]
    if experts := settings.get("n_expert", settings.get("n_mats")):
        used, tokens = (int(settings["n_used"]), n) if "n_used" in settings else (n, batch)
        return Call([[k, m, int(experts)], [k, 1, tokens]], types, (), (), [m, used, tokens], "f32")
    own, shared = (prod(lengths(orjson.loads(settings.get(key, "[]")))) for key in ("bs", "nr"))
    if batch > 1:  # the log does not say how many matrices the batch shares, so the bytes are not known
        types[1] = ""
    batch *= own * shared
    return Call([[k, m, own], [k, n, batch]], types, (), (), [m, n, batch], "f32")


def lengths(shape: Sequence[Any]) -> Dims:
    """`shape`, if it is a list of lengths: multiplying any other list or text would repeat it."""
    found = [int(length) for length in shape]
    if any(length < 0 for length in found):
        raise ValueError("a length that is not known")
    return found
