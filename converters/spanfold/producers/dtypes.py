"""The size of an element, by the names that PyTorch, ONNX Runtime and ggml give its type."""

import re
from math import nan

# What C++ and PyTorch's `ScalarType` call the types, in lower case, and what Python calls them.
_PYTHON_NAMES = {
    **{"half": "float16", "float": "float32", "double": "float64"},
    **{"char": "int8", "signed char": "int8", "byte": "uint8", "unsigned char": "uint8"},
    **{"short": "int16", "short int": "int16", "int": "int32"},
    **dict.fromkeys(("long", "long int", "long long", "__int64"), "int64"),
    **dict.fromkeys(("complex<float>", "complexfloat"), "complex64"),
    **dict.fromkeys(("complex<double>", "complexdouble"), "complex128"),
}
_BITS = re.compile(r"(?:u?int|b?float|complex)(8|16|32|64|128)")
# ggml packs elements in blocks: how many, and the bytes of a block of each type.
_BLOCKS = {
    1: {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "i64": 8, "i32": 4, "i16": 2, "i8": 1},
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36},
    128: {"q1_0": 18},
    256: {
        **{"q2_K": 84, "q3_K": 110, "q4_K": 144, "q5_K": 176, "q6_K": 210, "q8_K": 292},
        **{"iq1_s": 50, "iq1_m": 56, "iq2_xxs": 66, "iq2_xs": 74, "iq2_s": 82, "iq3_xxs": 98, "iq3_s": 110},
        **{"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66},
    },
}
_GGML = {name: size / count for count, sizes in _BLOCKS.items() for name, size in sizes.items()}


def python_name(dtype: str) -> str:
    """`float16` for `c10::Half`."""
    name = dtype.removeprefix("c10::").lower()
    return _PYTHON_NAMES.get(name, name)


def width(dtype: str) -> int | None:
    """In bytes, or None for a type that is not known."""
    if bits := _BITS.fullmatch(name := python_name(dtype)):
        return int(bits[1]) // 8
    return 1 if name == "bool" or name.startswith("float8") else None


def bytes_each(dtype: str) -> float:
    """As `width`, with ggml's types, and NaN for a type that is not known."""
    return width(dtype) or _GGML.get(dtype, nan)


def is_real(dtype: str) -> bool:
    return bool(re.search("(?i)float|half|double", dtype))
