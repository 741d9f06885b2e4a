"""A node's type of op, as far as its name tells. Exporters name a node after its op, and QNN logs no type."""

import re
from functools import lru_cache

# ONNX's names. These are never anything but an op, so they are known in any letter case.
_PLAIN = """
    Abs Add ArgMax ArgMin AveragePool BatchNormalization Cast Clip Concat Conv ConvTranspose Cos CumSum
    DepthToSpace DequantizeLinear Div Einsum Elu Erf Exp Flatten Gather GatherElements GatherND Gelu Gemm
    GlobalAveragePool GlobalMaxPool GridSample GroupNormalization GRU HardSigmoid HardSwish
    InstanceNormalization LayerNormalization LeakyRelu Linear LogSoftmax LSTM MatMul MaxPool Mul Neg
    NonMaxSuppression Pad Pow PRelu QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum Relu Reshape Resize RMSNormalization RotaryEmbedding Rsqrt ScatterElements ScatterND
    Sigmoid Silu Sin Slice Softmax Softplus SpaceToDepth Sqrt Squeeze Sub Tanh TopK Transpose Unsqueeze
"""
# These are also words in the names of tensors and modules.
_CAPITALISED = (
    "And Equal Expand Floor Greater Less Log Max Mean Min Not Or Range Round Shape Split Sum Tile Where"
)
_OPS = {
    **{op.lower(): op for op in _PLAIN.split()},
    **{op.lower().removesuffix("alization"): op for op in _PLAIN.split() if op.endswith("Normalization")},
    **{op: op for op in _CAPITALISED.split()},
    "avgpool": "AveragePool",
    "permute": "Transpose",
}
# The converter names the transposes that it adds after their tensor and its new layout.
_LAYOUTS = ("nsc", "ncs", "nhwc", "nchw", "ndhwc", "ncdhw", "nfc", "ncf", "nontrivial")
_WORD = re.compile(r"[A-Za-z][A-Za-z\d]*")
_NUMBERED = re.compile(r"(?:[123][dD]|\d+)$")
_LAST_SCOPE = re.compile(r"/([A-Z][a-z][A-Za-z\d]*)(?:_token)?(?:_\d+)*$")


@lru_cache(maxsize=1 << 14)
def op_type(name: str) -> str | None:
    """`Conv` for `/stem/Conv_token_1_2`, `Sub` for `node_sub` and `Reshape` for `MatMul_0_pre_reshape`."""
    if name in ("Input", "Output"):
        return name
    words = _WORD.findall(name.rpartition("/")[2])
    if words and words[-1].lower() in _LAYOUTS:
        return "Transpose"
    found = []
    for before, word in zip(["", *words], words, strict=False):
        spellings = ((before + word).lower(), word, word.lower())
        forms = (form for spelling in spellings for form in (spelling, _NUMBERED.sub("", spelling)))
        found += [_OPS[form] for form in forms if form in _OPS][:1]
    if found:
        # Scopes come before the op, except in the converter's `Reshape_post_Gather_5`.
        return found[0] if words[:2] == ["Reshape", "post"] else found[-1]
    return scope[1] if (scope := _LAST_SCOPE.search(name)) else None
