"""How much of an op a layer computes a second time, by the rules of HyperParallel's estimator."""

from collections.abc import Mapping
from fractions import Fraction

from spanfold.readers.estimate.cost_model.description import Kind, LatentAttention
from spanfold.readers.estimate.cost_model.layers import Layer

KEEP, RECOMPUTE = 1, 0

# The one setting of the switches under which a census was taken.
HOUSE_POLICY = {
    **dict.fromkeys(("attBMM", "attUp"), KEEP),
    **dict.fromkeys(("headCast", "dropout", "softmax", "normOp", "gather", "ffAct"), RECOMPUTE),
}


def exact(number: float) -> Fraction:
    """The number as it was typed, and not its nearest binary fraction."""
    return Fraction(str(number))


def recomputed_fractions(layer: Layer, kind: Kind) -> dict[str, Fraction]:
    """For each op, from 0 (its activations are kept) to 1 (all of it runs again)."""
    if layer.mode != "selective":
        return dict.fromkeys(kind.loads, Fraction(layer.mode == "full"))
    switched = {
        op: Fraction(layer.switches.get("normOp" if op == "qknorm" else op, KEEP) == RECOMPUTE)
        for op in kind.loads
    }
    return switched | _shares(kind, layer.switches)


def _shares(kind: Kind, switches: Mapping[str, int]) -> dict[str, Fraction]:
    if kind.census and all(switches.get(name, KEEP) == value for name, value in HOUSE_POLICY.items()):
        shares = {"attMM": kind.census.attention, "ffMM": kind.census.ffn}
        return {op: exact(share) for op, share in shares.items() if share is not None}
    latent = kind.latent_attention
    if latent and latent.kv_latent and switches.get("attUp", KEEP) == RECOMPUTE:
        return {"attMM": _up_projection_share(latent)}
    return {}


def _up_projection_share(sizes: LatentAttention) -> Fraction:
    """The part of the attention weights that expands the latents."""
    nope = sizes.nope_width or sizes.value_width
    query_width = sizes.heads * (nope + sizes.rotary_width)
    query_up = sizes.query_latent * query_width
    query = sizes.query_latent * sizes.hidden + query_up if sizes.query_latent else sizes.hidden * query_width
    kv_down = sizes.hidden * (sizes.kv_latent + sizes.rotary_width)
    kv_up = sizes.kv_latent * sizes.kv_heads * (nope + sizes.value_width)
    output = sizes.heads * sizes.value_width * sizes.hidden
    return Fraction(query_up + kv_up, query + kv_down + kv_up + output)
