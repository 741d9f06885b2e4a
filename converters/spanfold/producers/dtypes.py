"""The size of an element, by the names that PyTorch and ONNX Runtime give its type."""

_NAMES = {
    1: "bool, byte, char, signed char, unsigned char, int8, uint8",
    2: "half, bfloat16, float16, short, short int, int16",
    4: "float, float32, int, int32, uint32",
    8: "double, long, long int, long long, __int64, int64, uint64, complexfloat, complex<float>",
    16: "complexdouble, complex<double>",
}
_WIDTHS = {name: size for size, names in _NAMES.items() for name in names.split(", ")}


def width(dtype: str) -> int | None:
    """In bytes, or None for a type that is not known."""
    name = dtype.removeprefix("c10::").lower()
    return 1 if name.startswith("float8") else _WIDTHS.get(name)
