"""The `Vulkan Timings:` blocks of GGML_VK_PERF_LOGGER."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect
from spanfold.readers.text.numbers import NUMBER, US, nanoseconds

_HEADING = re.compile(r"Vulkan Timings:?\s*$", re.IGNORECASE)
_TOTAL = re.compile(rf"Total time: +({NUMBER}) us", re.IGNORECASE)
_CUT_ROW = re.compile(r": (?:\d{1,20}(?: x)? ?|\S{1,20} x .*)$")
_TIMES = rf"({NUMBER}) (us|ms)(?: = ({NUMBER}) us|(?! =))(?: \(({NUMBER}) GFLOPS/s\))?"
_ROW = re.compile(rf": +({COUNT}) x (?:{_TIMES})?")

_WORD = r"[A-Z][A-Z0-9_]{2,63}"
_OP = re.compile(rf"(?<![A-Z0-9_])(?:({_WORD}) )?({_WORD})(?=$| ?\(|, | (?:\w{{1,32}} )?\w{{1,32}}[=(])")
# Details hold commas too, but none that is followed by an op.
_CONCURRENT = re.compile(rf", (?={_WORD}(?:$|[ (,]))")
_TYPE = re.compile(r"(\w+) (?=m=)")


class Vulkan(GgmlDialect):
    name = "vulkan"
    process = "Vulkan"
    markers = ("vulkan timings", "total time:", " x ")
    unless = ("ggml-hex:",)

    def start(self) -> None:
        self._rows: list[Node] = []
        self._opened = 0
        self._has_total = False
        # The words of the log's prefix, such as INFO, which would pass for the name of a fusion.
        self._prefix: tuple[str, ...] = ()

    def feed(self, line: str, number: int) -> bool:
        if row := _ROW.search(line):
            if like := _row_like(line[: row.start()], self._prefix):
                self._row(like, row.groups(""), number)
            # The next line may be a row that is cut before its marker.
            return bool(self._opened)
        if heading := _HEADING.search(line):
            self.close()
            self._opened, self._prefix = number, tuple(re.findall(_WORD, line[: heading.start()]))
        elif self._opened and (total := _TOTAL.search(line)):
            self._finish(nanoseconds(total[1], US))
        elif self._opened and (cut := _CUT_ROW.search(line)) and _row_like(line[: cut.start()], self._prefix):
            self.damaged(number)
        return False

    def _row(self, like: Node, figures: tuple[str, ...], number: int) -> None:
        count, average, unit, total, gflops = figures
        if not average:
            if self._opened:
                self.damaged(number)
            return
        if not self._opened:
            if unit == "ms":
                self.notice("no-heading", "skipped a row in ms with no 'Vulkan Timings:' above it", number)
                return
            self.notice("cut-start", "a Vulkan block has no heading; its first rows may be missing", number)
            self._opened = number
        if unit == "ms":
            self.notice("unit", "this Vulkan logger labels microseconds 'ms'; read as microseconds", number)
        calls = int(count)
        duration = nanoseconds(total, US) if total else nanoseconds(average, US * calls)
        node = replace(like, duration_ns=duration, calls=calls)
        if gflops:
            node.args = {**(like.args or {}), "gflops": float(gflops.replace(",", "."))}
        if total or gflops:
            self._has_total = True
        self._rows.append(node)
        if self.is_full(len(self._rows), number):
            self._finish(None)
            self._opened = number

    def _finish(self, printed: int | None) -> None:
        if self._rows:
            root = group(
                _graph_name(self._rows),
                self._rows,
                args=None if printed is None else {"printed_total_ns": printed},
            )
            if printed is not None:
                self._check(root.duration_ns or 0, printed)
            self.add(root, "GPU", self._opened)
        self._rows, self._opened, self._has_total = [], 0, False

    def _check(self, found: int, printed: int) -> None:
        # Numbers have six digits, and averages are cut to whole nanoseconds.
        excess = abs(found - printed) - printed // 100_000
        if excess > 0 and excess > sum(row.calls or 0 for row in self._rows):
            self.notice(
                "total",
                f"a Vulkan block's rows add up to {found:,} ns but its total is {printed:,}; "
                "rows are missing or repeated",
                self._opened,
            )

    def close(self) -> None:
        if self._has_total:
            self.notice("cut-short", "a Vulkan block is cut short before its 'Total time'", self._opened)
        elif self._opened and not self._rows:
            self.notice(
                "empty", "a 'Vulkan Timings:' heading has no rows; the log is cut short", self._opened
            )
        self._finish(None)


def _graph_name(rows: list[Node]) -> str:
    """A language model, known by its ROPE, multiplies its weights by a column for each token.

    A prompt's last layer and head work on one column too, but are fewer than its other products.
    """
    one = many = 0
    for row in rows:
        if row.op == "MUL_MAT" and row.shape and "batch=" not in row.shape:
            if "n=" not in row.shape or "n=1 " in row.shape:
                one += row.calls or 0
            else:
                many += row.calls or 0
    if not (one or many) or not any(row.op == "ROPE" for row in rows):
        return "graph"
    return "decode graph" if not many else "prefill graph" if many > one else "mixed graph"


@lru_cache(maxsize=1 << 12)
def _row_like(text: str, prefix: tuple[str, ...]) -> Node | None:
    """The row, less its figures, of the name that ends `text`, after any words of the log's `prefix`."""
    text = text.rpartition(": ")[2].rpartition("] ")[2]
    match = _OP.search(text)
    while match and (first := match[1] or match[2]) in prefix:
        match = _OP.search(text, match.start() + len(first))
    if not match:
        return None
    op, shape, args = _describe(name := text[match.start() :])
    return Node(name, op=op, shape=shape, role="kernel", basis="device", args=args or None)


def _describe(name: str) -> tuple[str, str | None, dict[str, Any]]:
    """The op, the shape and the other facts in a row's name, `[FUSION ]OP[ details]`."""
    members = _CONCURRENT.split(name)
    if len(members) > 1:
        return ", ".join(_describe(member)[0] for member in members), None, {"concurrent": members}
    match = _OP.match(name)
    if not match:
        return name, None, {}
    args = {"fusion": match[1]} if match[1] else {}
    details = name[match.end() :].strip()
    if kind := _TYPE.match(details):
        args["type"], details = kind[1], details[kind.end() :]
    return match[2].removesuffix("_VEC"), " ".join(details.split()) or None, args
