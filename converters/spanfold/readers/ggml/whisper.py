"""The `whisper_print_timings` lines that whisper.cpp prints after a run."""

import re
from pathlib import PureWindowsPath

from spanfold.model.tree import Node, group
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_TIMINGS = "whisper_print_timings"
_ROW = re.compile(rf"(\w+) time ?= ?({NUMBER}) ?ms(?: ?/ ?(\d{{1,18}}) runs| ?/ ?{NUMBER} ms per|(?! ?/))")
_FALLBACKS = re.compile(r"fallbacks ?= ?(\d{1,9}) p ?/ ?(\d{1,9}) h")
_MODEL = re.compile(r"whisper_\w{1,64}: loading model from '(.{1,400})'", re.IGNORECASE)
_THREADS = re.compile(r"n_threads = (\d{1,6})")
# The decoder's passes are filed by size: one token, 2 to 15 (as in a beam search), or more.
_DECODER = {"decode": "decode", "batchd": "decode batchd", "prompt": "prefill prompt"}

# Each label's nanoseconds, and its runs or 0.
_Rows = dict[str, tuple[int, int]]


class Whisper(Benchmark):
    producer = "ggml"
    name = "whisper.cpp"
    markers = (_TIMINGS, "loading model from '", "n_threads = ")

    def start(self) -> None:
        self._rows: _Rows = {}
        self._previous: _Rows = {}
        self._fallbacks: dict[str, int] = {}
        self._opened = self._continued = 0

    def feed(self, line: str, number: int) -> bool:
        _, is_timing, text = " ".join(line.lower().split()).partition(_TIMINGS)
        if model := _MODEL.search(line):
            self.finish()
            self.settings["model"] = PureWindowsPath(model[1]).name
        elif threads := _THREADS.search(line):
            self.settings["threads"] = int(threads[1])
        elif fallbacks := _FALLBACKS.search(text):
            self._fallbacks = {"p": int(fallbacks[1]), "h": int(fallbacks[2])}
        elif row := _ROW.search(text):
            if row[1] in self._rows:
                self.finish()
            self._opened = self._opened if self._rows else number
            self._rows[row[1]] = nanoseconds(row[2], MS), int(row[3] or 0)
            if row[1] == "total":
                self.finish()
        elif is_timing and re.match(r": ?\w", text):
            self.notice("damaged", "skipped a whisper.cpp timing that is cut short or damaged", number)
        return False

    def finish(self) -> None:
        if not self._rows:
            return
        rows = self._since_previous(self._rows)
        stages = [_stage(label, rows) for label in rows if label != "total"]
        run = group("transcription", stages, args={"fallbacks": self._fallbacks} if self._fallbacks else None)
        if "total" in rows:
            run.duration_ns, run.role, run.calls = rows["total"][0], "step", 1
        if not rows.keys() >= {"encode", "decode", "total"}:
            self.notice("cut-short", "whisper.cpp's timings lack encode, decode or total", self._opened)
        self.add(run, "runs", self._opened)
        self._previous, self._rows, self._fallbacks = self._rows, {}, {}

    def _since_previous(self, rows: _Rows) -> _Rows:
        """With --cumulative, what `rows` added to the previous run of the same load."""
        before = self._previous
        if rows.keys() != before.keys() or rows.get("load") != before.get("load"):
            return rows
        added = {
            label: (ns - before[label][0], runs - before[label][1]) for label, (ns, runs) in rows.items()
        }
        if min(map(min, added.values())) < 0 or rows == before:
            return rows
        self._continued += 1
        return added if self.options.cumulative else rows

    def close(self) -> None:
        super().close()
        if self._continued == len(self._trees) - 1 > 1 and not self.options.cumulative:
            cause = "every run's timings exceed the last; if they were never reset, pass --cumulative"
            self.notice("cumulative", cause, self._opened)


def _stage(label: str, rows: _Rows) -> Node:
    time, runs = rows[label]
    # A count of 0 is printed as 1, also where nothing was counted.
    count = None if not runs or (label == "sample" and runs == 1 and time) else runs if time else 0
    stage = Node(_DECODER.get(label, label), time, role="stage")
    # Before there was `batchd`, a decoder's runs were passes of any size.
    if label in _DECODER and "batchd" in rows:
        stage.tokens = count
    else:
        stage.calls = count
    if label == "load":  # it is outside the total once a program has reset the timers
        stage.relation = "overlap"
    return stage
