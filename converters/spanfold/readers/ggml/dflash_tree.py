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


@dataclass(frozen=True)
class _Timer:
    """A timer by its key, `GROUP.NAME` as in the log. A key that nothing measures makes a group."""

    key: str
    name: str = ""
    inside: tuple["_Timer", ...] = ()
    # The group of node kinds that it holds.
    kinds: str = ""


def _each(prefix: str, names: str) -> tuple[_Timer, ...]:
    return tuple(_Timer(f"{prefix}.{name}") for name in names.split())


_KV = (
    *_each("kv", "build reserve reset alloc upload_f upload_p"),
    _Timer("kv.compute", kinds=KV_NODES),
    _Timer("kv.sync"),
)
_PREPARE = (
    *_each("prep", "features pos mask"),
    _Timer("kv", inside=_KV),
    _Timer("kv workspace", inside=_each("kv workspace", "build reserve reset alloc compute")),
)
_DECODE = (
    _Timer("decode.llama_output_reserve", "llama_output_reserve"),
    *_each("internal", "prelude sched_reset"),
    # The log adds `read` to the kv total, but it is timed while the main graph is built.
    _Timer("internal.build", inside=(_Timer("kv.read"),)),
    _Timer("internal.alloc"),
    _Timer("internal.prepare", inside=(_Timer("prep.total", "prep", _PREPARE),)),
    _Timer("internal.set_inputs"),
    _Timer("kv workspace.sync"),
    _Timer("internal.compute", "graph_compute", kinds=MAIN_NODES),
    *_each("internal", "get_result get_embedding final_reset"),
)
_DRAFT = (_Timer("profile.set_target", "set_target"), _Timer("draft.decode", "llama_decode", _DECODE))
_REPLAY = _each("append", "filter window_alloc replace keep_old new_rows commit log")
_REPORT = (
    _Timer("warmup", inside=_each("warmup", "collect append")),
    _Timer("begin"),
    _Timer("draft", inside=(*_DRAFT, _Timer("draft.sample"))),
    _Timer("accept"),
    _Timer("accept.output_copy"),
    _Timer("accept.total", inside=(_Timer("accept.append", inside=_REPLAY),)),
    _Timer("capture", inside=_each("capture", "sync materialize")),
)


@dataclass
class Counters:
    """One report's numbers, by timer key."""

    times: dict[str, int] = field(default_factory=dict)
    calls: dict[str, int] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    bytes: dict[str, int] = field(default_factory=dict)


def report(counters: Counters, args: dict[str, object]) -> Node:
    """The tree of the timers that were measured. Unknown ones are kept, and left out of every sum."""
    left = dict(counters.times)
    children = [node for timer in _REPORT if (node := _build(timer, counters, left))]
    for child in children:
        # Capture runs inside `accept.output_copy` and `warmup.collect`.
        if child.name == "capture":
            child.relation = "overlap"
    children += [
        Node(key, time, calls=counters.calls.get(key), role="stage", relation="overlap")
        for key, time in left.items()
    ]
    return group("dflash", children, args=args or None)


def _build(timer: _Timer, counters: Counters, left: dict[str, int]) -> Node | None:
    children = [node for inner in timer.inside if (node := _build(inner, counters, left))]
    kinds = [key.partition(".")[2] for key in left if timer.kinds and key.startswith(f"{timer.kinds}.")]
    for kind in sorted(kinds, key=lambda kind: (_ORDER.get(kind, len(_ORDER)), kind)):
        key = f"{timer.kinds}.{kind}"
        children.append(Node(kind, left.pop(key), calls=counters.calls.get(key), op=kind, role="operator"))
    time = left.pop(timer.key, None)
    if time is None and not children:
        return None
    node = group(timer.name or timer.key, children)
    # A timer that is switched off reads 0 while those inside it run.
    if time or (time == 0 and not node.duration_ns):
        _set_aside_sync(node, time)
        node.duration_ns, node.role = time, "stage"
    node.calls, node.tokens = counters.calls.get(timer.key), counters.tokens.get(timer.key)
    node.bytes = counters.bytes.get(timer.key)
    return node


def _set_aside_sync(node: Node, time: int) -> None:
    """The workspace's sync can fall inside `prep`, which shows as its not fitting beside it."""
    for child in node.children:
        if child.name == "kv workspace.sync" and (node.duration_ns or 0) > time:
            child.relation = "overlap"
