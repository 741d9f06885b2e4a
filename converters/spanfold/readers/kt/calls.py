"""The `Profiling Results` lines of a `FORWARD_TIME_PROFILE` build: one for each call on each partition."""

import re

from spanfold.model.tree import Node
from spanfold.readers.kt import PRODUCER
from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import US

_START = re.compile(r"profiling\s+results\s+\(numa")
_PARTITION = re.compile(r"\[(\d{1,9})\]\)\s*:")
_FIELD = re.compile(r"[\s,;]*(\w{1,60})\s*:\s*(\d{1,15})(?![.,]?\d)(\s*[uµμ]s\b)?")

# The decode form has these, and the prefill form has `prepare` and `cpy_input` before them.
_ALWAYS = {"q_input", "up_gate", "act", "q_down", "down", "weight", "total"}


class Calls(Dialect):
    producer = PRODUCER
    name = "kt-calls"
    markers = ("(numa[",)

    def feed(self, line: str, number: int) -> bool:
        for record in _START.split(line.lower())[1:]:
            if not self._add(record, f"line {number}"):
                self.builder.notices.add(
                    "kt-damaged-call",
                    "a 'Profiling Results' line was skipped: it is cut short or broken by other output",
                    f"line {number}",
                )
        return False

    def _add(self, record: str, place: str) -> bool:
        if not (partition := _PARTITION.match(record)):
            return False
        times: dict[str, int] = {}
        counts: dict[str, int] = {}
        at = partition.end()
        while field := _FIELD.match(record, at):
            if field[3]:
                times[field[1]] = int(field[2]) * US
            else:
                counts[field[1]] = int(field[2])
            at = field.end()
        whole = "total" in times and _ALWAYS.isdisjoint(counts)
        if not whole or ("prepare" in times and "qlen" not in counts):
            return False
        scope, tokens, total = f"tp.{int(partition[1])}", counts.get("qlen"), times.pop("total")
        steps = [Node(name, ns, calls=1, tokens=tokens, role="stage") for name, ns in times.items()]
        call = Node("total", total, steps, calls=1, tokens=tokens, role="stage", args=counts)
        phase = "prefill" if "prepare" in times else "decode"
        root = Node(phase, total, [call], 1, tokens=tokens, category=scope, role="stage", relation="parallel")
        self.builder.add(root, self.builder.track("KTransformers MoE calls", scope), place)
        return True
