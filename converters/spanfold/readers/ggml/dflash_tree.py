"""How ik_llama's DFlash timers nest. Both its log lines and its struct are read into this tree."""

from dataclasses import dataclass, field

from spanfold.model.tree import Node, group

KV_NODES, MAIN_NODES = "kv nodes", "draft nodes"

_KINDS_AS_RUN = (
    *("fused_target", "k_proj", "k_norm", "k_rope", "v_proj", "k_store", "v_store"),
    *("qcur", "k_draft", "v_draft", "k_ctx_view", "v_ctx_view", "k_concat", "v_concat", "k_pad", "v_pad"),
    *("k_perm_cont", "v_perm_cont", "flash_attn", "attn_out", "ffn", "result_rows", "result_norm", "result"),
)
_ORDER = {kind: position for position, kind in enumerate(_KINDS_AS_RUN)}


def _each(prefix: str, names: str) -> list[str]:
    return [f"{prefix}.{name}" for name in names.split()]


# The timers inside each, by key: `GROUP.NAME` as in the log. A key that nothing measures makes a group.
_OUTERMOST = ["warmup", "begin", "draft", "accept", "accept.output_copy", "accept.total", "capture"]
_INSIDE = {
    "warmup": _each("warmup", "collect append"),
    "draft": ["profile.set_target", "draft.decode", "draft.sample"],
    "draft.decode": [
        "decode.llama_output_reserve",
        *_each("internal", "prelude sched_reset build alloc prepare set_inputs"),
        "kv workspace.sync",
        *_each("internal", "compute get_result get_embedding final_reset"),
    ],
    # The log adds `read` to the kv total, but it is timed while the main graph is built.
    "internal.build": ["kv.read"],
    "internal.prepare": ["prep.total"],
    "prep.total": [*_each("prep", "features pos mask"), "kv", "kv workspace"],
    "kv": _each("kv", "build reserve reset alloc upload_f upload_p compute sync"),
    "kv workspace": _each("kv workspace", "build reserve reset alloc compute"),
    "accept.total": ["accept.append"],
    "accept.append": _each("append", "filter window_alloc replace keep_old new_rows commit log"),
    "capture": _each("capture", "sync materialize"),
}
# The group of node kinds that a timer holds.
_KINDS = {"kv.compute": KV_NODES, "internal.compute": MAIN_NODES}
_NAMES = {
    "profile.set_target": "set_target",
    "draft.decode": "llama_decode",
    "decode.llama_output_reserve": "llama_output_reserve",
    "prep.total": "prep",
    "internal.compute": "graph_compute",
}


@dataclass
class Counters:
    """One report's numbers, by timer key."""

    times: dict[str, int] = field(default_factory=dict)
    calls: dict[str, int] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    bytes: dict[str, int] = field(default_factory=dict)


def nested(counters: Counters, args: dict[str, object]) -> Node:
    """The tree of the timers that were measured. Unknown ones are kept, and left out of every sum."""
    left = dict(counters.times)
    children = [node for key in _OUTERMOST if (node := _build(key, counters, left))]
    children += [
        Node(key, time, calls=counters.calls.get(key), role="stage", relation="overlap")
        for key, time in left.items()
    ]
    return group("dflash", children, args=args or None)


def _build(key: str, counters: Counters, left: dict[str, int]) -> Node | None:
    children = [node for inner in _INSIDE.get(key, ()) if (node := _build(inner, counters, left))]
    kinds = [name.partition(".")[2] for name in left if key in _KINDS and name.startswith(f"{_KINDS[key]}.")]
    for kind in sorted(kinds, key=lambda kind: (_ORDER.get(kind, len(_ORDER)), kind)):
        name = f"{_KINDS[key]}.{kind}"
        children.append(Node(kind, left.pop(name), calls=counters.calls.get(name), op=kind, role="operator"))
    time = left.pop(key, None)
    if time is None and not children:
        return None
    # Capture runs inside `accept.output_copy` and `warmup.collect`.
    node = group(_NAMES.get(key, key), children, relation="overlap" if key == "capture" else "part")
    # A timer that is switched off reads 0 while those inside it run.
    if time or (time == 0 and not node.duration_ns):
        for child in children:
            # The workspace's sync can fall inside `prep`, which shows as its not fitting beside it.
            if child.name == "kv workspace.sync" and (node.duration_ns or 0) > time:
                child.relation = "overlap"
        node.duration_ns, node.role = time, "stage"
    node.calls, node.tokens = counters.calls.get(key), counters.tokens.get(key)
    node.bytes = counters.bytes.get(key)
    return node
