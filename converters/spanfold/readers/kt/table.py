"""The table that `format_kt_sft_profile` prints: sums over all layers, to the microsecond."""

import re

from spanfold.readers.kt import PRODUCER
from spanfold.readers.kt.counters import Layer, Snapshot
from spanfold.readers.kt.series import NO_LAYERS, Series
from spanfold.readers.kt.stages import WRAPPER
from spanfold.readers.text import refusals
from spanfold.readers.text.logs import Dialect
from spanfold.readers.text.numbers import MS, NUMBER, US, decimal, nanoseconds

_COLUMNS = ["scope", "stage", "calls", "total_ms", "avg_ms", "us/token", "mib", "parent%"]
_DISABLED = "kt sft profiler disabled"

_START = re.compile(r"(?<![\w.])(wrapper|tp\.\d{1,9})[\s|;]{1,99}([a-z_]\w{0,99}\.[\w.]{1,200})")
_FIGURES = re.compile(r"[\s|;]+(\d{1,18})" + rf"[\s|;]+({NUMBER})" * 5 + " ?%")

# Each of these ends a call of the wrapper, and is among the smallest, so its row is among the last.
_LAST_STEPS = {
    "tp.forward.total": ("tp.forward.merge",),
    "tp.backward.total": (
        "tp.backward.grad_input_merge",
        "tp.backward.lora_merge",
        "tp.backward.router_grad_merge",
    ),
}

# Half of the last digit printed of a time.
_ROUNDING_NS = 500


class Table(Dialect):
    producer = PRODUCER
    name = "kt-table"
    markers = ("us/token", "total_ms", "forward.", "backward.", "weights.b", _DISABLED)

    def start(self) -> None:
        self._series = Series(self.builder, self.name, self.options.cumulative)
        self._rows = Layer()
        self._place = ""
        self._disabled = False

    def feed(self, line: str, number: int) -> bool:
        line, place = line.lower(), f"line {number}"
        if _DISABLED in line:
            self._disabled = True
        elif sum(column in line for column in _COLUMNS[3:]) >= 4:
            headings = [word for word in re.findall(r"[\w/%]+", line)[-len(_COLUMNS) :] if word in _COLUMNS]
            if len(missing := [column for column in _COLUMNS if column not in line]) == 1:
                raise self.source.error(refusals.lacks("KTransformers' profile table", missing[0]), place)
            if headings != sorted(headings, key=_COLUMNS.index):
                raise self.source.error(
                    f"a KT table has the columns {', '.join(_COLUMNS)}; save it as it was printed", place
                )
            self._finish()
            self._place = place
            return True
        elif start := _START.search(line):
            self._row(start[1], start[2], _FIGURES.match(line, start.end()), place)
            return True
        return bool(self._place) and not line.strip(" \t-|:")

    def close(self) -> None:
        self._finish()
        self.no_timings = self._series.close() or (NO_LAYERS if self._disabled else "")

    def _row(self, scope: str, stage: str, figures: re.Match[str] | None, place: str) -> None:
        if figures is None or not _agree(int(figures[1]), figures[2], figures[3]):
            if figures or self._place:
                self.builder.notices.add(
                    "kt-damaged-row",
                    f"the KT table's row for {stage!r} was skipped: its figures are cut short or damaged",
                    place,
                )
            return
        if (scope, stage) in self._rows.printed:
            self._finish()
        self._place = self._place or place
        calls, total, mean, per_token, mib, share = figures.groups()
        total_ns = nanoseconds(total, MS)
        self._rows.sums[scope, stage, "total_ns"] = total_ns
        self._rows.sums[scope, stage, "calls"] = int(calls)
        self._rows.sums[scope, stage, "bytes"] = round(decimal(mib) * 2**20)
        printed = {"avg_ms": mean, "us/token": per_token, "MiB": mib, "parent%": share}
        self._rows.printed[scope, stage] = {name: float(decimal(text)) for name, text in printed.items()}
        if tokens := _tokens(total_ns, nanoseconds(per_token, US)):
            self._rows.row_tokens[scope, stage] = tokens

    def _finish(self) -> None:
        rows = self._rows.printed
        needed = [step for total, steps in _LAST_STEPS.items() if (WRAPPER, total) in rows for step in steps]
        if missing := [step for step in needed if (WRAPPER, step) not in rows]:
            self.builder.notices.add(
                "kt-cut-table", f"the KT table has no row for {missing[0]!r}, so it is cut short", self._place
            )
        if rows:
            self._series.add(Snapshot({None: self._rows}), self._place)
        elif self._place:
            self.builder.notices.add("kt-empty-table", "the KT table has a heading and no rows", self._place)
        self._rows, self._place = Layer(), ""


def _agree(calls: int, total: str, mean: str) -> bool:
    """Whether the mean is the total over the calls, as far as they are printed."""
    error = abs(nanoseconds(mean, MS) * calls - nanoseconds(total, MS))
    return not calls or error <= _ROUNDING_NS * (calls + 1)


def _tokens(total_ns: int, token_ns: int) -> int | None:
    """The token count behind a row, if only one whole number fits its rounded figures."""
    if not token_ns:
        return None
    fewest = -(-2 * (total_ns - _ROUNDING_NS) // (2 * token_ns + 1))
    most = 2 * (total_ns + _ROUNDING_NS) // (2 * token_ns - 1)
    return most if fewest == most else None
