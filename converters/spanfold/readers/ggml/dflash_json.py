"""The fields of ik_llama's `llama_dflash_profile_stats`, saved as a flat JSON object or a list of them."""

import re
from typing import Any

from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.ggml.dflash_tree import KV_NODES, MAIN_NODES, Counters, nested
from spanfold.readers.input import Input
from spanfold.readers.text.documents import load
from spanfold.readers.text.numbers import NUMBER, US, decimal, nanoseconds

_FIELD = re.compile(r"(\w+)_(us|calls)")
_IS_NUMBER = re.compile(NUMBER).fullmatch

_GROUPS = {
    "graph_kv_node_": KV_NODES,
    "graph_main_node_": MAIN_NODES,
    "graph_kv_cache_": "kv",
    "graph_kv_workspace_": "kv workspace",
}
_TIMERS = {
    "decode_prelude": "internal.prelude",
    "decode_sched_reset": "internal.sched_reset",
    "decode_build_graph": "internal.build",
    "decode_sched_alloc_graph": "internal.alloc",
    "decode_prepare": "internal.prepare",
    "decode_set_inputs": "internal.set_inputs",
    "decode_graph_compute": "internal.compute",
    "decode_result": "internal.get_result",
    "decode_embedding": "internal.get_embedding",
    "decode_final_sched_reset": "internal.final_reset",
    "decode_output_reserve": "decode.llama_output_reserve",
    "set_target_copy": "profile.set_target",
    "capture_prepare": "capture.sync",
    "capture_prepare_sync": "capture.sync",
    "capture_materialize": "capture.materialize",
    "graph_prepare": "prep.total",
    "graph_prepare_total": "prep.total",
    "graph_feature_copy": "prep.features",
    "graph_pos_copy": "prep.pos",
    "graph_mask_build": "prep.mask",
    "graph_kv_cache": "kv",
    "graph_kv_cache_feature_upload": "kv.upload_f",
    "graph_kv_cache_pos_upload": "kv.upload_p",
    "graph_kv_cache_read_concat_pad": "kv.read",
    "graph_kv_workspace": "kv workspace",
}


def read(source: Input, builder: TreeBuilder) -> str:
    document = load(source)
    timed = False
    for step, fields in enumerate(document if isinstance(document, list) else [document]):
        root = _report(fields, source)
        root.category, root.role, root.step = "dflash", "step", step
        builder.add(root, builder.track("DFlash", "requests"))
        timed |= any(child.duration_ns for child in root.children)
    if not timed:
        raise source.error(
            "no DFlash time is above 0; run with IK_DFLASH_KV_NODE_TIMING=1 and IK_DFLASH_DRAFT_NODE_TIMING=1"
        )
    return "dflash-json"


def _report(fields: Any, source: Input) -> Node:
    counters, args = Counters(), dict[str, object]()
    for name, value in fields.items() if isinstance(fields, dict) else ():
        match = _FIELD.fullmatch(str(name).lower())
        if not match:
            args[str(name)] = value
            continue
        number = str(value).strip() if isinstance(value, int | float | str) else ""
        if not _IS_NUMBER(number) or "," in number or (match[2] == "calls" and decimal(number) % 1):
            raise source.error(f"{name} is {value!r:.40}, not a plain number of 0 or more; export it again")
        if match[2] == "us":
            counters.times[_key(match[1])] = nanoseconds(number, US)
        else:
            counters.calls[_key(match[1])] = int(decimal(number))
    if not counters.times:
        raise source.error(
            "no DFlash times at the top level; save fields like graph_kv_node_k_proj_us as one flat object"
        )
    return nested(counters, args)


def _key(field: str) -> str:
    prefix = next((prefix for prefix in _GROUPS if field.startswith(prefix)), None)
    return _TIMERS.get(field) or (f"{_GROUPS[prefix]}.{field.removeprefix(prefix)}" if prefix else field)
