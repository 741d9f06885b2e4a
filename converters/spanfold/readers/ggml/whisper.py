"""The `whisper_print_timings` lines that whisper.cpp prints after a run."""

import re
from functools import partial
from pathlib import PureWindowsPath

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.setup import THREADS
from spanfold.readers.ggml.summaries import Rows, added_since, change_since
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.cumulative import Readings
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_TIMINGS = "whisper_print_timings"
_ROW = re.compile(rf"(\w+) time ?= ?({NUMBER}) ?ms(?: ?/ ?(\d{{1,18}}) runs| ?/ ?{NUMBER} ms per|(?! ?/))")
_FALLBACKS = re.compile(r"fallbacks ?= ?(\d{1,9}) p ?/ ?(\d{1,9}) h")
_MODEL = re.compile(r"whisper_\w{1,64}: loading model from '(.{1,400})'", re.IGNORECASE)
# The decoder's passes are filed by size: one token, 2 to 15 (as in a beam search), or more.
_DECODER = {"decode": "decode", "batchd": "decode batchd", "prompt": "prefill prompt"}


class Whisper(Benchmark):
    producer = "ggml"
    name = "whisper.cpp"
    markers = (_TIMINGS, "loading model from '", "n_threads = ")

    def start(self) -> None:
        super().start()
        # A row's runs are held as its tokens until the whole run shows what they are.
        self._rows: Rows = {}
        self._previous: Rows = {}
        self._fallbacks: dict[str, int] = {}
        self._opened = 0
        self._readings = Readings(self.builder, self.options.cumulative, proofs=1)

    def feed(self, line: str, number: int) -> bool:
        _, is_timing, text = " ".join(line.lower().split()).partition(_TIMINGS)
        if model := _MODEL.search(line):
            self.finish()
            self.settings["model"] = PureWindowsPath(model[1]).name
        elif (threads := THREADS.search(line)) and int(threads[1]) != self.settings.get("threads"):
            self.finish()
            self.settings["threads"] = int(threads[1])
        elif fallbacks := _FALLBACKS.search(text):
            self._fallbacks = {"p": int(fallbacks[1]), "h": int(fallbacks[2])}
        elif row := _ROW.search(text):
            label, time = row[1], nanoseconds(row[2], MS)
            if label in self._rows:
                self._end_run()
            self._opened = self._opened if self._rows else number
            # A count of 0 is printed as 1, also where nothing was counted.
            is_counted = row[3] and not (label == "sample" and row[3] == "1" and time)
            runs = (int(row[3]) if time else 0) if is_counted else None
            self._rows[label] = Node(label, time, tokens=runs)
            if label == "total":
                self._end_run()
        elif is_timing and re.match(r": ?\w", text):
            self.notice("damaged", "skipped a whisper.cpp timing that is cut short or damaged", number)
        return False

    def finish(self) -> None:
        self._end_run()
        self._readings.settle()

    def _end_run(self) -> None:
        if rows := self._rows:
            add = partial(self._add_run, rows, self._previous, self._fallbacks, self._opened)
            self._readings.add(add, change_since(rows, self._previous, rows), f"line {self._opened}")
            self._previous, self._rows, self._fallbacks = rows, {}, {}

    def _add_run(
        self, rows: Rows, previous: Rows, fallbacks: dict[str, int], line: int, subtract: bool
    ) -> None:
        rows = added_since(rows, previous) if subtract else rows
        stages = [_stage(label, rows) for label in rows if label != "total"]
        root = group("transcription", stages, args={"fallbacks": fallbacks} if fallbacks else None)
        if "total" in rows:
            root.duration_ns, root.role, root.calls = rows["total"].duration_ns, "step", 1
        if not rows.keys() >= {"encode", "decode", "total"}:
            self.notice("cut-short", "whisper.cpp's timings lack encode, decode or total", line)
        self.add(root, "runs", line)


def _stage(label: str, rows: Rows) -> Node:
    stage = Node(_DECODER.get(label, label), rows[label].duration_ns, role="stage")
    # Before there was `batchd`, a decoder's runs were passes of any size.
    if label in _DECODER and "batchd" in rows:
        stage.tokens = rows[label].tokens
    else:
        stage.calls = rows[label].tokens
    if label == "load":  # it is outside the total once a program has reset the timers
        stage.relation = "overlap"
    return stage
