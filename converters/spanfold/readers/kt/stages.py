"""How the fine-tuning profiler's stages nest, and the order in which they run."""

WRAPPER = "wrapper"
REPACK = "weights.backward_repack"
WEIGHT_GRAD = "backward.base_weight_grad"
WORKER_CPU = f"{WEIGHT_GRAD}.worker_cpu."

# They split `forward.total` by kind of call, where its other children split it by stage.
SECOND_SPLIT = ("forward.initial_total", "forward.recompute_total")

# A partition's outermost stages, and the wrapper stage that starts them on every partition at once.
FORKED_BY = {"forward.total": "tp.forward.numa_compute", "backward.total": "tp.backward.numa_compute"}

# Parent, the prefix of its children's names, and the children in execution order.
_Outline = tuple[tuple[str | None, str, str], ...]

_WRAPPER: _Outline = (
    (None, "", f"weights.base_reload tp.forward.total {REPACK} {REPACK}_wait tp.backward.total"),
    (
        "weights.base_reload",
        "weights.base_reload.",
        "partition direct_pack forward_pack backward_pack cleanup",
    ),
    ("tp.forward.total", "tp.forward.", "numa_compute merge"),
    ("tp.backward.total", "tp.backward.", "buffer_clear numa_compute grad_input_merge lora_merge"),
    ("tp.backward.total", "tp.backward.", "router_grad_merge"),
    ("tp.backward.buffer_clear", "tp.backward.optimizer_grad.", "overwrite accumulate lazy_clear"),
)
_PARTITION: _Outline = (
    (None, "", f"forward.total {REPACK} backward.total"),
    ("forward.total", "forward.", "setup route buffer_setup input_scatter input_pack cache_metadata"),
    ("forward.total", "forward.", "cache_input gate_up_base gate_up_lora cache_gate_up activation"),
    ("forward.total", "forward.", "cache_intermediate down_pack down_base down_lora cache_down"),
    ("forward.total", "forward.", "weighted_merge initial_total recompute_total"),
    ("backward.total", "backward.", "setup cache_restore down.total activation gate_up.total router_grad"),
    ("backward.total", "backward.", "base_weight_grad"),
    ("backward.down.total", "backward.down.", "setup scatter base_dx lora"),
    ("backward.gate_up.total", "backward.gate_up.", "setup base_dx lora"),
    (WEIGHT_GRAD, f"{WEIGHT_GRAD}.", "offsets panel_pack matmat amx zero gate_up down"),
    (f"{WEIGHT_GRAD}.panel_pack", WORKER_CPU, "panel_input panel_grad_output"),
    (f"{WEIGHT_GRAD}.matmat", WORKER_CPU, "pack_a pack_b kernel_gate_up kernel_down store"),
)


def _parents(outline: _Outline) -> dict[str, str | None]:
    return {prefix + child: parent for parent, prefix, children in outline for child in children.split()}


_WRAPPER_PARENTS, _PARTITION_PARENTS = _parents(_WRAPPER), _parents(_PARTITION)
_POSITIONS = {stage: n for n, stage in enumerate(_WRAPPER_PARENTS | _PARTITION_PARENTS)}

_INNER = {
    f"{WEIGHT_GRAD}.": WEIGHT_GRAD,
    "weights.base_reload.": "weights.base_reload",
    "backward.down.": "backward.down.total",
    "backward.gate_up.": "backward.gate_up.total",
}
_OUTER = ("forward.", "backward.", "tp.forward.", "tp.backward.")


def is_known(scope: str, stage: str) -> bool:
    return stage in (_WRAPPER_PARENTS if scope == WRAPPER else _PARTITION_PARENTS)


def position(stage: str) -> int:
    """Sorts siblings into execution order, with unknown stages last."""
    return _POSITIONS.get(stage, len(_POSITIONS))


def parent(scope: str, stage: str) -> str | None:
    """The enclosing stage of the same scope. That of an unknown stage is taken from its name, as KT does."""
    known = _WRAPPER_PARENTS if scope == WRAPPER else _PARTITION_PARENTS
    if stage in known:
        return known[stage]
    for prefix, enclosing in _INNER.items():
        if stage.startswith(prefix) and stage != enclosing:
            return enclosing
    if stage.endswith(".total"):
        return None
    return next((f"{prefix}total" for prefix in _OUTER if stage.startswith(prefix)), None)
