"""ik_llama's IK_PRINT_TIMING lines, `LABEL(ARG): N us`: one for each op of each token."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, integers, run_starts
from spanfold.model.tree import Node
from spanfold.readers.ggml import ik_batches
from spanfold.readers.ggml.dialect import GgmlDialect, Precedence
from spanfold.readers.ggml.graphs import OPEN_ROWS
from spanfold.readers.ggml.ik_batches import COMPUTE, PHASES
from spanfold.readers.ggml.names import layer_of
from spanfold.readers.text.numbers import US

_INNER = ("llama_build_graph", "quantize", "ggml_barrier", "ggml_backend_sched_eval")
_COPIES = ("ggml_backend_tensor_set", "ggml_backend_tensor_get")

# Generated text is glued to the front of a label, so a label is known by its spelling alone.
_LABEL = re.compile(rf"({'|'.join((*_INNER, *_COPIES, *PHASES))}|(?<![A-Z0-9_])[A-Z][A-Z0-9_]+)\(")
# With more digits, the sum of a batch might not fit in 64 bits.
_TIME = re.compile(r" *(\d{1,11}) us\s*")
_CUT_TIME = re.compile(r"[\d ]*u?")


class IkTiming(GgmlDialect):
    name = "ik-print-timing"
    process = "IK_PRINT_TIMING"
    precedence = Precedence.BATCH_OPS
    markers = ("): ",)
    unless = ("0 x 0",)
    # A tensor's name has at most 63 bytes.
    looked_at = 240

    def start(self) -> None:
        # The lines not yet in a tree, and their numbers.
        self._lines: list[str] = []
        self._numbers: list[int] = []
        self._first_row: int | None = None
        self._has_phases = self._was_split = False

    def feed_run(self, lines: Sequence[str], first: int) -> bool:
        self._lines += lines
        self._numbers += range(first, first + len(lines))
        while len(self._lines) > OPEN_ROWS:
            self._read(is_last=False)
        return False

    def close(self) -> None:
        if self._lines:
            self._read(is_last=True)

    def _read(self, is_last: bool) -> None:
        """Add the batches of the first lines. The last of them may go on, and then waits for its rest."""
        (texts, text), (tails, tail) = _halves(self._lines[:OPEN_ROWS])
        likes = list(map(_row_like, texts))
        duration = np.array(list(map(_duration, tails)))[tail]
        is_row = np.array(list(map(bool, likes)))[text] & (duration != NULL)
        rows, numbers = np.flatnonzero(is_row), np.array(self._numbers[:OPEN_ROWS])
        if len(rows) and self._first_row is None:
            self._first_row = int(numbers[rows[0]])
        for at in np.flatnonzero(~is_row & (numbers > (self._first_row or numbers[-1]))).tolist():
            self._skip(bool(likes[text[at]]), tails[tail[at]], self._numbers[at])
        if len(rows):
            lines = ik_batches.Lines([like or Node("") for like in likes], text[rows])
            rows = rows[self._add_batches(lines, duration[rows], numbers[rows], is_last) :]
        self._lines[:OPEN_ROWS] = [self._lines[at] for at in rows.tolist()]
        self._numbers[:OPEN_ROWS] = numbers[rows].tolist()

    def _skip(self, has_label: bool, tail: str, number: int) -> None:
        if _duration(tail) != NULL:
            self.notice("unknown", "skipped an IK_PRINT_TIMING line whose label is not known", number)
        elif has_label and (_CUT_TIME.fullmatch(tail) or tail.split()[1:] == ["us"]):
            self.damaged(number)

    def _add_batches(self, lines: ik_batches.Lines, duration: Ints, numbers: Ints, is_last: bool) -> int:
        """Returns how many of the lines were added."""
        is_set_aside = self._was_split and lines.set_aside_compute()
        parent, batch = ik_batches.nest(lines, self._has_phases)
        starts = np.flatnonzero(run_starts(batch))
        is_endless = len(starts) == 1 and len(batch) > OPEN_ROWS // 2
        if not (is_last or is_endless):
            parent, starts = parent[: starts[-1]], starts[:-1]
        count, batches = len(parent), len(starts)
        if not count:
            return 0
        self._has_phases |= bool(lines.is_phase[:count].any())
        self._was_split &= not (is_set_aside and lines.is_named(COMPUTE)[:count].any())
        if is_endless and not is_last:
            self._was_split = self.is_full(OPEN_ROWS, numbers[-1])
        elif is_last and self._has_phases and not lines.is_named(COMPUTE)[starts[-1] :].any():
            cause = "the log is cut short before a batch's graph_compute line"
            self.notice("cut-short", cause, numbers[starts[-1]])

        batch, duration = batch[:count], duration[:count]
        totals = np.add.reduceat(np.where((parent < 0) & lines.is_part[:count], duration, 0), starts)
        self.builder.add_rows(
            [*lines.likes, Node("batch", category=self.name, role="step")],
            np.append(lines.like[:count], np.full(batches, len(lines.likes))),
            np.append(np.where(parent < 0, count + batch, parent), np.full(batches, -1)),
            self.builder.track(self.process, "host"),
            [f"line {number}" for number in numbers[starts].tolist()],
            duration_ns=np.append(duration, totals),
            layer=np.append(ik_batches.layers(lines, parent, batch), np.full(batches, NULL)),
            step=np.append(np.full(count, NULL), self.steps + np.arange(batches)),
        )
        self.steps += batches
        self.wall_ns += sum(totals.tolist())
        return count


def _halves(lines: list[str]) -> list[tuple[list[str], Ints]]:
    """What stands before each line's last `): `, and after: the distinct texts, and each line's."""
    split = pc.split_pattern(pa.array(lines, pa.string()), "): ", max_splits=1, reverse=True)
    bounds = integers(split.offsets)
    halves = (split.values.take(at).dictionary_encode() for at in (bounds[:-1], bounds[1:] - 1))
    return [(half.dictionary.to_pylist(), integers(half.indices)) for half in halves]


@lru_cache(maxsize=1 << 14)
def _duration(tail: str) -> int:
    return int(time[1]) * US if (time := _TIME.fullmatch(tail)) else NULL


@lru_cache(maxsize=1 << 14)
def _row_like(text: str) -> Node | None:
    """The row, less its time, of the last label and what follows it. Every batch has the same ones."""
    parts = _LABEL.split(text)
    if len(parts) == 1:
        return None
    label, argument = parts[-2:]
    node = Node(label, calls=1, role="stage")
    if label.isupper():
        node.name, node.op, node.role, node.layer = argument, label, "operator", layer_of(argument)
    elif label == "ggml_barrier":
        node.role = "sync"
    elif label == "ggml_backend_sched_eval":
        # `.1.` holds the copies of a split's inputs, and `.2.` is the time since the split began.
        node.name, node.relation = f"{label}({argument})", "overlap"
    elif argument != "..." and label in PHASES:
        node.name = f"{label}({argument})"
    elif argument != "...":
        node.layer, node.args = layer_of(argument), {"tensor": argument}
        node.role = "copy" if label in _COPIES else "stage"
    return node
