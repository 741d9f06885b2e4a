"""trtexec's log: the layer table of `--dumpProfile`, and the summary of the run without the profiler."""

import re
from pathlib import PureWindowsPath

from spanfold.model.tree import Node
from spanfold.readers.text.benchmarks import Benchmark
from spanfold.readers.text.numbers import MS, NUMBER, S, nanoseconds
from spanfold.readers.trtexec.layers import PRODUCER, layer, profiled

_SETTINGS = {
    "model": re.compile(r"--(?:onnx|loadEngine)=(\S+)"),
    "build": re.compile(r"\[(TensorRT v\d+)\]"),
    "device": re.compile(r"Selected Device: (.+)"),
}
_SUMMARY = {
    "queries": re.compile(r"timing trace has (\d{1,12}) queries"),
    "mean": re.compile(rf"gpu compute time: min .{{0,99}} mean = ({NUMBER}) ms"),
    "compute": re.compile(rf"total (?:gpu )?compute time: ({NUMBER}) s"),
    "wall": re.compile(rf"total host walltime: ({NUMBER}) s"),
}
_TITLE = re.compile(r"=== profile \((\d{1,12}) iterations")
_HEADING = re.compile(r"(.*?)(layer )?time ?\(ms\) avg\.")
_LAYER_INFO = re.compile(r"Name: (.+?), LayerType: (\w+)(?:, Inputs: (.*?), Outputs:)?")
_DIMENSIONS = re.compile(r"Dimensions: (\[[-\d,]*\])")
_is_number = re.compile(NUMBER).fullmatch
# The table has two decimals of a millisecond.
_ROUNDING_NS = 5_000


class Log(Benchmark):
    producer = PRODUCER
    name = "trtexec"
    markers = (
        *("running tensorrt.trtexec", "selected device: ", ", layertype: "),
        *("=== profile (", "avg. time", "avg.(ms)"),
        *("timing trace has", "compute time: ", "total host walltime: "),
    )

    def start(self) -> None:
        super().start()
        self._summary: dict[str, str] = {}
        self._info: dict[str, tuple[str, str | None]] = {}
        self._layers: list[Node] = []
        self._has_table = False
        self._iterations = self._opened = self._summary_line = 0
        # From the heading: the words of a line's prefix, the number of figures, and whether names come first.
        self._layout: tuple[int, int, bool] | None = None

    def feed(self, line: str, number: int) -> bool:
        text = " ".join(line.split())
        lower = text.lower()
        if "running tensorrt.trtexec" in lower or ("timing trace has" in lower and self._summary):
            self.finish()
        if title := _TITLE.search(lower):
            self._end_table()
            self._iterations, self._opened = int(title[1]), number
        elif (heading := _HEADING.match(lower)) and self._opened:
            self._layout = len(heading[1].split()), 3 + ("median" in lower), bool(heading[2])
        elif heading:
            self.no_timings = (
                f"line {number}: trtexec's table lacks the `=== Profile (N iterations )` line; copy it too"
            )
        elif self._layout:
            self._row(line, *self._layout)
        elif info := _LAYER_INFO.search(line):
            shapes = ",".join(_DIMENSIONS.findall(info[3] or ""))
            self._info[info[1]] = info[2], f"[{shapes}]" if shapes else None
        else:
            for key, form in _SETTINGS.items():
                if found := form.search(text):
                    self.settings[key] = PureWindowsPath(found[1]).name if key == "model" else found[1]
            for key, form in _SUMMARY.items():
                if found := form.search(lower):
                    self._summary[key], self._summary_line = found[1], number
        return bool(self._opened)

    def _row(self, line: str, prefix: int, width: int, names_first: bool) -> None:
        text = "".join(line.split(None, prefix)[prefix:]).strip()
        if len(cells := text.rsplit(None, width) if names_first else text.split(None, width)) <= width:
            return
        name, figures = cells.pop(0 if names_first else -1), cells
        if not all(map(_is_number, figures)):
            return
        time, median = nanoseconds(figures[0], MS), nanoseconds(figures[2], MS) if width > 3 else None
        if name.lower() == "total":
            self._end_table(time)
        else:
            self._layers.append(row := layer(name, time, self._iterations, median))
            row.op, row.shape = self._info.get(name, (None, None))

    def _end_table(self, total_ns: int | None = None) -> None:
        layers, number = self._layers, self._opened
        self._layers, self._opened, self._layout = [], 0, None
        found_ns = sum(each.duration_ns or 0 for each in layers)
        is_whole = total_ns is not None and abs(total_ns - found_ns) <= _ROUNDING_NS * (len(layers) + 1)
        if number and not is_whole:
            self.notice(
                "damaged", "trtexec's table is cut short, or its layers do not add up to its total", number
            )
        if layers:
            step = profiled(layers, self.source, self.builder.notices)
            step.role, step.args = "step" if is_whole else "group", {"printed_total_ns": total_ns}
            self.add(step, "layers", number)
            self._has_table = True

    def finish(self) -> None:
        self._end_table()
        summary = self._summary
        if "queries" in summary and "compute" in summary:
            self._add_summary(nanoseconds(summary["compute"], S), int(summary["queries"]))
        elif "mean" in summary:
            self._add_summary(nanoseconds(summary["mean"], MS), 1)
        if "queries" in summary and "compute" not in summary:
            self.notice("cut-short", "trtexec's performance summary is cut short", self._summary_line)
        self._summary, self._info, self._has_table = {}, {}, False

    def _add_summary(self, duration_ns: int, calls: int) -> None:
        compute = Node("GPU compute", duration_ns, calls=calls, role="device", basis="device")
        if wall := self._summary.get("wall"):
            compute.args = {"host_wall_ns": nanoseconds(wall, S)}
        if self._has_table:  # which is of another run
            compute.relation = "alternative"
        else:
            compute = Node("inference", duration_ns, [compute], calls=calls, role="step", basis="device")
        self.add(compute, "without the profiler", self._summary_line)
