"""ik_llama's IK_PRINT_TIMING lines, `LABEL(ARG): N us`. Each is printed after the work inside it."""

import re
from functools import lru_cache

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect, Precedence
from spanfold.readers.ggml.graphs import ends_graph, inherit_layers
from spanfold.readers.ggml.names import layer_of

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
        time = _TIME.fullmatch(tail)
        label, argument = _label(text[-_LOOKED_AT:]) if time or self._opened else ("", "")
        if time and label:
            self._take(label, argument, int(time[1]) * 1000, number)
        elif self._opened and time:
            self.notice("unknown", "skipped an IK_PRINT_TIMING line whose label is not known", number)
        elif self._opened and label and (_CUT_TIME.fullmatch(tail) or _is_garbled(tail)):
            self.damaged(number)
        return False

    def _take(self, label: str, argument: str, duration: int, number: int) -> None:
        is_op = label.isupper()
        if self.is_full(self._rows, number):
            self._finish()
            self._was_split = True
        elif is_op and not self._has_phases and ends_graph(self._last_op, argument):
            self._finish()
        if is_op:
            layer = layer_of(argument)
            self._inner.append(
                Node(argument, duration, self._in_op, 1, layer=layer, op=label, role="operator")
            )
            self._in_op, self._last_op = [], argument
        elif label in _PHASES:
            self._phase(label if argument == "..." else f"{label}({argument})", duration)
        else:
            (self._in_op if label == "quantize" else self._inner).append(_detail(label, argument, duration))
        self._opened = self._opened or number
        self._rows += 1

    def _phase(self, name: str, duration: int) -> None:
        inner, self._inner, self._in_op = [*self._inner, *self._in_op], [], []
        self._has_phases = True
        phase = Node(name, duration, calls=1, role="stage")
        if name == "graph_compute":
            phase.children = inner
            # Some of its ops are in an earlier tree, so its time has been counted.
            if self._was_split:
                self._phases += inner
                phase.children, phase.relation, self._was_split = [], "overlap", False
        else:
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
                inherit_layers([row for row in siblings if row.role == "operator"])
            self.add(group("batch", rows), "host", self._opened)
        self._phases, self._inner, self._in_op, self._seen = [], [], [], set()
        self._opened, self._rows, self._last_op = 0, 0, ""

    def close(self) -> None:
        if self._has_phases and "graph_compute" not in self._seen:
            self.notice("cut-short", "the log is cut short before a batch's graph_compute line", self._opened)
        self._finish()


@lru_cache(maxsize=1 << 14)
def _label(text: str) -> tuple[str, str]:
    """The last label and what follows it. Parentheses in a tensor's name come after a space."""
    parts = _LABEL.split(text)
    return (parts[-2], parts[-1]) if len(parts) > 1 else ("", "")


def _is_garbled(tail: str) -> bool:
    """Whether what stands in place of the number is one word, unlike a Vulkan row's `64 x 4.25 us`."""
    return tail.split()[1:] == ["us"]


def _detail(label: str, argument: str, duration: int) -> Node:
    node = Node(label, duration, calls=1, role="stage")
    if label == "ggml_barrier":
        node.role = "sync"
    elif label == "ggml_backend_sched_eval":
        # `.1.` holds the copies of a split's inputs, and `.2.` is the time since the split began.
        node.name, node.relation = f"{label}({argument})", "overlap"
    elif argument != "...":
        node.layer, node.args = layer_of(argument), {"tensor": argument}
        node.role = "copy" if label in _COPIES else "stage"
    return node
