"""What a ggml tensor's name says: its layer, and the name without it."""

import re
from functools import lru_cache

# ggml names a derived tensor by appending to its source's name, and cuts names at 63 bytes.
_DERIVED = re.compile(r" \((?:view|reshaped|permuted|transposed|cont|copy|[a-z]{0,10}$)")
# The scheduler calls its copy of a tensor BACKEND#name#N.
_SCHEDULER_COPY = re.compile(r"^[^#]*#(.*?)(?:#\d*)?$")
_LAYER = re.compile(r"-(\d{1,9})$|(?<=^cache_[a-z])_l(\d{1,9})$|(?<![A-Za-z])blk\.(\d{1,9})\.")


def _stem(tensor_name: str) -> str:
    return _DERIVED.split(_SCHEDULER_COPY.sub(r"\1", tensor_name), maxsplit=1)[0].strip()


@lru_cache(maxsize=1 << 14)
def layer_of(tensor_name: str) -> int | None:
    """The layer in `Qcur-3`, `cache_k_l3 (view)` or `blk.3.attn_q.weight`. `node_3` has none."""
    match = _LAYER.search(_stem(tensor_name))
    return int(match[1] or match[2] or match[3]) if match else None


@lru_cache(maxsize=1 << 14)
def base_name(tensor_name: str) -> str:
    """The name that all layers share: `Qcur` for `Qcur-3 (reshaped)`. It may be empty."""
    return _LAYER.sub("", _stem(tensor_name), count=1)


@lru_cache(maxsize=1 << 14)
def is_unnamed(tensor_name: str) -> bool:
    """Whether ggml made the name up from a graph index, so that only the neighbours can tell the layer."""
    return re.fullmatch(r"(?:(?:node|leaf)_\d+)?", base_name(tensor_name)) is not None


@lru_cache(maxsize=1 << 14)
def ends_layer(tensor_name: str) -> bool:
    """Whether the tensor is a layer's output: `l_out-3`, or in some models `l_last-3`."""
    return base_name(tensor_name) in ("l_out", "l_last")
