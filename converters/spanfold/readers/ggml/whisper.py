"""The `whisper_print_timings` lines that whisper.cpp prints after a run."""

import re
from pathlib import PureWindowsPath
from typing import NamedTuple

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.setup import THREADS
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.cumulative import Change, Readings
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

_TIMINGS = "whisper_print_timings"
_ROW = re.compile(rf"(\w+) time ?= ?({NUMBER}) ?ms(?: ?/ ?(\d{{1,18}}) runs| ?/ ?{NUMBER} ms per|(?! ?/))")
_FALLBACKS = re.compile(r"fallbacks ?= ?(\d{1,9}) p ?/ ?(\d{1,9}) h")
_MODEL = re.compile(r"whisper_\w{1,64}: loading model from '(.{1,400})'", re.IGNORECASE)
# The decoder's passes are filed by size: one token, 2 to 15 (as in a beam search), or more.
_DECODER = {"decode": "decode", "batchd": "decode batchd", "prompt": "prefill prompt"}

# Each label's nanoseconds, and its runs if they were counted.
_Rows = dict[str, tuple[int, int | None]]


class _Run(NamedTuple):
    rows: _Rows
    # What they added to the previous run's.
    added: _Rows
    fallbacks: dict[str, int]
    line: int


class Whisper(Benchmark):
    producer = "ggml"
    name = "whisper.cpp"
    markers = (_TIMINGS, "loading model from '", "n_threads = ")

    def start(self) -> None:
        super().start()
        self._rows: _Rows = {}
        self._previous: _Rows = {}
        self._fallbacks: dict[str, int] = {}
        self._opened = 0
        self._readings = Readings(self.builder, self.options.cumulative, 1, self._add_run)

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
            self._rows[label] = time, (int(row[3]) if time else 0) if is_counted else None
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
            change, added = _change(rows, self._previous)
            self._readings.add(
                _Run(rows, added, self._fallbacks, self._opened), change, f"line {self._opened}"
            )
            self._previous, self._rows, self._fallbacks = rows, {}, {}

    def _add_run(self, run: _Run, is_cumulative: bool) -> None:
        rows = run.added if is_cumulative else run.rows
        stages = [_stage(label, rows) for label in rows if label != "total"]
        root = group("transcription", stages, args={"fallbacks": run.fallbacks} if run.fallbacks else None)
        if "total" in rows:
            root.duration_ns, root.role, root.calls = rows["total"][0], "step", 1
        if not rows.keys() >= {"encode", "decode", "total"}:
            self.notice("cut-short", "whisper.cpp's timings lack encode, decode or total", run.line)
        self.add(root, "runs", run.line)


def _change(rows: _Rows, before: _Rows) -> tuple[Change, _Rows]:
    """The time of loading tells a process, as a reset keeps it."""
    if rows.keys() != before.keys() or rows.get("load") != before.get("load"):
        return "new", rows
    added = {
        label: (time - before[label][0], runs and runs - (before[label][1] or 0))
        for label, (time, runs) in rows.items()
    }
    if any(time < 0 or (runs or 0) < 0 for time, runs in added.values()):
        return "fell", rows
    if any(time and runs == 0 for time, runs in added.values()):
        return "measured", added
    return "same" if rows == before else "grew", added


def _stage(label: str, rows: _Rows) -> Node:
    time, runs = rows[label]
    stage = Node(_DECODER.get(label, label), time, role="stage")
    # Before there was `batchd`, a decoder's runs were passes of any size.
    if label in _DECODER and "batchd" in rows:
        stage.tokens = runs
    else:
        stage.calls = runs
    if label == "load":  # it is outside the total once a program has reset the timers
        stage.relation = "overlap"
    return stage
