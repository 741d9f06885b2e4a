"""ik_llama's IK_PRINT_TIMING lines, `LABEL(ARG): N us`. Each is printed after the work inside it."""

import re
from functools import lru_cache

from msgspec.structs import replace

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.ggml.graphs import GRAPH_END, inherit_layers
from spanfold.readers.ggml.names import layer_of
from spanfold.readers.numbers import US

_PHASES = (
    *("prelude", "sched_reset", "build_graph", "sched_alloc_graph", "set_inputs"),
    *("graph_compute", "get_result", "get_embedding"),
)
_INNER = ("llama_build_graph", "quantize", "ggml_barrier", "ggml_backend_sched_eval")
_COPIES = ("ggml_backend_tensor_set", "ggml_backend_tensor_get")

# Generated text is glued to the front of a label, so a label is known by its spelling alone.
_LABEL = re.compile(rf"({'|'.join((*_INNER, *_COPIES, *_PHASES))}|(?<![A-Z0-9_])[A-Z][A-Z0-9_]+)\(")
_TIME = re.compile(rf" *({COUNT}) us\s*")
_CUT_TIME = re.compile(r"[\d ]*u?")
# A tensor's name has at most 63 bytes.
_LOOKED_AT = 200


class IkTiming(GgmlDialect):
    name = "ik-print-timing"
    process = "IK_PRINT_TIMING"
    precedence = Precedence.BATCH_OPS
    markers = ("): ",)
    unless = ("0 x 0",)

    def start(self) -> None:
        self._phases: list[Node] = []
        self._seen: set[str] = set()
        # Rows whose phase is still to be printed, and rows whose op is.
        self._inner: list[Node] = []
        self._in_op: list[Node] = []
        self._last_op = ""
        self._opened = self._rows = 0
        self._has_phases = self._was_split = False

    def feed(self, line: str, number: int) -> bool:
        text, _, tail = line.rpartition("): ")
        like, duration = _row_like(text[-_LOOKED_AT:]), _duration(tail)
        if like is None or duration is None:
            self._skip(like is not None, tail, number)
            return False
        row = replace(like, duration_ns=duration)
        if self.is_full(self._rows, number):
            self._finish()
            self._was_split = True
        if row.op:
            if self._last_op == GRAPH_END != row.name and not self._has_phases:
                self._finish()
            if self._in_op:
                row.children, self._in_op = self._in_op, []
            self._inner.append(row)
            self._last_op = row.name
        elif row.name == "quantize":
            self._in_op.append(row)
        elif row.name.startswith(_PHASES):
            self._phase(row)
        else:
            self._inner.append(row)
        if not self._rows:
            self._opened = number
        self._rows += 1
        return False

    def _skip(self, has_label: bool, tail: str, number: int) -> None:
        if self._opened and _duration(tail) is not None:
            self.notice("unknown", "skipped an IK_PRINT_TIMING line whose label is not known", number)
        elif self._opened and has_label and (_CUT_TIME.fullmatch(tail) or _is_garbled(tail)):
            self.damaged(number)

    def _phase(self, phase: Node) -> None:
        name = phase.name
        inner, self._inner, self._in_op = [*self._inner, *self._in_op], [], []
        self._has_phases = True
        if name == "graph_compute":
            phase.children = inner
            # Some of its ops are in an earlier tree, so its time has been counted.
            if self._was_split:
                self._phases += inner
                phase.children, phase.relation, self._was_split = [], "overlap", False
        elif inner:
            # Ops in front of another phase are of a graph that no phase times, such as a cache shift.
            last = max((at for at, row in enumerate(inner, 1) if row.role in ("operator", "sync")), default=0)
            self._phases += inner[:last]
            phase.children = inner[last:]
        if name == "prelude" or name in self._seen:
            self._finish()
        if name != "sched_reset":
            self._seen.add(name)
        self._phases.append(phase)

    def _finish(self) -> None:
        if rows := [*self._phases, *self._inner, *self._in_op]:
            for siblings in (rows, *(phase.children for phase in self._phases)):
                if ops := [row for row in siblings if row.op]:
                    inherit_layers(ops)
            self.add(group("batch", rows), "host", self._opened)
        self._phases, self._inner, self._in_op, self._seen = [], [], [], set()
        self._opened, self._rows, self._last_op = 0, 0, ""

    def close(self) -> None:
        if self._has_phases and "graph_compute" not in self._seen:
            self.notice("cut-short", "the log is cut short before a batch's graph_compute line", self._opened)
        self._finish()


@lru_cache(maxsize=1 << 14)
def _row_like(text: str) -> Node | None:
    """The row, less its time, of the last label and what follows it. Every batch has the same ones."""
    parts = _LABEL.split(text)
    if len(parts) == 1:
        return None
    label, argument = parts[-2:]
    if label.isupper():
        return Node(argument, calls=1, layer=layer_of(argument), op=label, role="operator")
    if label in _PHASES:
        return Node(label if argument == "..." else f"{label}({argument})", calls=1, role="stage")
    return _detail(label, argument)


@lru_cache(maxsize=1 << 14)
def _duration(tail: str) -> int | None:
    return int(time[1]) * US if (time := _TIME.fullmatch(tail)) else None


def _is_garbled(tail: str) -> bool:
    """Whether what stands in place of the number is one word, unlike a Vulkan row's `64 x 4.25 us`."""
    return tail.split()[1:] == ["us"]


def _detail(label: str, argument: str) -> Node:
    node = Node(label, calls=1, role="stage")
    if label == "ggml_barrier":
        node.role = "sync"
    elif label == "ggml_backend_sched_eval":
        # `.1.` holds the copies of a split's inputs, and `.2.` is the time since the split began.
        node.name, node.relation = f"{label}({argument})", "overlap"
    elif argument != "...":
        node.layer, node.args = layer_of(argument), {"tensor": argument}
        node.role = "copy" if label in _COPIES else "stage"
    return node
