"""GGML_HEXAGON_PROFILE lines: ops, and in newer builds the batches that hold them."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from spanfold.model.tree import Node, group
from spanfold.readers.ggml.dialect import COUNT, GgmlDialect
from spanfold.readers.ggml.graphs import OPEN_ROWS, ends_graph, inherit_layers, phased, shape_of
from spanfold.readers.ggml.names import ends_layer, is_unnamed, layer_of
from spanfold.readers.text.numbers import US

_LINE = re.compile(
    r"ggml-hex: +([A-Za-z]{1,8}\d{1,3}(?::\d{1,3})?) +(profile-op )?(?:([\w+-]{1,200})([|: ]))?"
)
_COUNTERS = re.compile(
    rf"usec (?P<usec>{COUNT}) (?:op-)?cycles (?P<cycles>{COUNT})"
    rf"(?: op-pkts (?P<packets>{COUNT}) \(\S*\) call-usec (?P<call>{COUNT}))?"
    rf"(?: start (?P<start>{COUNT}))?(?: mhz (?P<mhz>{COUNT}[.,]\d+|inf|-?nan))?"
    r"(?: pmu \[(?P<pmu>[\d, ]{1,200})\])?(?P<after>.*)"
)
_BATCH_SIZE = re.compile(rf"n-ops ({COUNT})")
_FIELDS = {"|": ("types", "strides", "kernel"), ":": ("types", "strides", "buffers")}
_LAST_COUNTER = {"|": "mhz"}
_WRAP = 1 << 32


@dataclass
class _Device:
    """The open tree of one device."""

    name: str
    opened: int = 0
    rows: list[Node] = field(default_factory=list)
    batch: Node | None = None
    size: int = 0
    # Where the last batch with a start ended, in cycles and on the time line.
    end: tuple[int, int] | None = None


class Hexagon(GgmlDialect):
    name = "hexagon"
    process = "Hexagon"
    markers = ("ggml-hex:",)

    def start(self) -> None:
        self._devices: dict[str, _Device] = {}
        self._open_rows = 0

    def feed(self, line: str, number: int) -> bool:
        match = _LINE.search(line)
        if not match:
            if "profile-op" in line:
                self.damaged(number)
            return False
        name, profiled, op, separator = match.groups()
        if op in ("trace-evt", "trace-op"):
            self.notice("trace", "skipped a per-thread Hexagon trace event", number)
        elif profiled or "usec " in line:
            text, _, rest = line[match.end() :].partition(" : op-usec ")
            at = text.rfind("usec ")
            counters = _COUNTERS.fullmatch(f"usec {rest}" if rest else text[at:])
            if (
                op
                and counters
                and _is_whole(counters, needs="call" if rest else _LAST_COUNTER.get(separator))
            ):
                self._take(name, op, separator, text if rest else text[:at], counters, number)
            elif profiled or "op-usec" in line:
                self.damaged(number)
        return False

    def _take(
        self, name: str, op: str, separator: str, text: str, counters: re.Match[str], number: int
    ) -> None:
        if self.is_full(self._open_rows, number):
            self.close()
        device = self._devices.get(name) or self._devices.setdefault(name, _Device(name))
        like = Node(op) if op == "OPBATCH" else _op_like(op, separator, text)
        node = _measured(like, counters)
        start = int(counters["start"]) if counters["start"] else None
        if op == "OPBATCH":
            self._finish(device)
            size = _BATCH_SIZE.search(text)
            device.batch, device.size = node, int(size[1]) if size else OPEN_ROWS
            self._place_batch(device, node, start)
        else:
            self._place_op(device, node, start)
            if counters["call"]:
                node = Node(
                    node.name, int(counters["call"]) * US, [node], 1, layer=node.layer, role="runtime"
                )
            device.rows.append(node)
            self._open_rows += 1
        device.opened = device.opened or number
        if device.batch and len(device.rows) >= device.size:
            self._finish(device)

    def _place_batch(self, device: _Device, batch: Node, start: int | None) -> None:
        """Put the batch after the last one, taking the gap at its own rate, since the clock rate changes."""
        if start is None or not batch.cycles or not batch.duration_ns:
            return
        end_cycle, end_ns = device.end or (start, 0)
        batch.start_cycle = start
        batch.start_ns = end_ns + _to_ns(max(start - end_cycle, 0), batch)
        device.end = start + batch.cycles, batch.start_ns + batch.duration_ns
        self.builder.clock = "device"

    def _place_op(self, device: _Device, op: Node, start: int | None) -> None:
        batch = device.batch
        if batch is None:
            if device.rows and ends_graph(device.rows[-1].name, op.name):
                self._finish(device)
        elif start is not None and batch.start_cycle is not None and batch.start_ns is not None:
            offset = (start - batch.start_cycle) % _WRAP
            if offset > (batch.cycles or 0):
                self._finish(device)
                return
            # Durations are whole microseconds, so an op can seem to outlast the start of the next.
            last = device.rows[-1] if device.rows else batch
            free = (last.start_ns or 0) + (0 if last is batch else last.duration_ns or 0)
            exact = batch.start_ns + _to_ns(offset, batch)
            op.start_cycle = batch.start_cycle + offset
            op.start_ns = free if 0 < free - exact < 2 * US else exact

    def _finish(self, device: _Device) -> None:
        inherit_layers(device.rows)
        if device.batch:
            device.batch.name, device.batch.children = phased(device.batch.name, device.rows), device.rows
            if len(device.rows) < device.size < OPEN_ROWS:
                self.notice(
                    "incomplete",
                    f"a Hexagon batch has only {len(device.rows):,} of its {device.size:,} ops; "
                    "the missing ones are in its self time",
                    device.opened,
                )
            self.add(device.batch, device.name, device.opened)
        elif device.rows:
            graph = group(phased("graph", device.rows), device.rows)
            # A host call has no cycles of its own, so their sum would leave its op out.
            graph.cycles = graph.cycles if all(row.cycles is not None for row in device.rows) else None
            self.add(graph, device.name, device.opened)
        self._open_rows -= len(device.rows)
        device.rows, device.batch, device.opened = [], None, 0

    def close(self) -> None:
        for device in self._devices.values():
            self._finish(device)


def _is_whole(counters: re.Match[str], needs: str | None) -> bool:
    """A line that is cut inside a number is known only by the counters that should follow it."""
    after = counters["after"].rstrip()
    if needs and not counters[needs]:
        return False
    ended = needs or counters["pmu"]
    return not after or bool(ended and not after[0].isalnum() and not after.startswith(" pmu"))


def _to_ns(cycles: int, batch: Node) -> int:
    """Cycles at the batch's rate. Its `mhz` is this ratio, rounded."""
    return cycles * (batch.duration_ns or 0) // (batch.cycles or 1)


def _measured(like: Node, counters: re.Match[str]) -> Node:
    usec, cycles, packets, _, start, mhz, pmu, _ = counters.groups()
    args = dict(like.args or ())
    if packets:
        args["packets"] = int(packets)
    if start:
        args["start"] = int(start)
    if mhz and mhz[0].isdigit():
        args["mhz"] = float(mhz.replace(",", "."))
    if pmu:
        args["pmu"] = [int(value) for value in pmu.replace(",", " ").split()]
    return replace(like, duration_ns=int(usec) * US, calls=1, cycles=int(cycles), basis="device", args=args)


@lru_cache(maxsize=1 << 12)
def _op_like(op: str, separator: str, text: str) -> Node:
    """The op's row less its counters, named after its output. Each field is a list, `a x b -> out`."""
    if separator == " ":
        # The first version gives each tensor as its name and then its dimensions.
        pairs = [tensor.rpartition(" ") for tensor in _tensors(text)]
        names, shapes, others = [pair[0] for pair in pairs], [pair[2] for pair in pairs], {}
    else:
        fields = [*text.split("|" if separator == "|" else " : "), ""]
        names, shapes = _tensors(fields[0]), _tensors(fields[1])
        others = dict(zip(_FIELDS[separator], fields[2:], strict=False))
    node = Node(names[-1].strip(), op=op, role="operator")
    node.shape, node.layer = shape_of(shapes[-1]), layer_of(node.name)
    if is_unnamed(node.name):
        # A layer's output is the next layer's input.
        layers = (layer_of(name) for name in names if not ends_layer(name))
        node.layer = next((layer for layer in layers if layer is not None), None)
    node.args = {
        "inputs": [name.strip() for name in names[:-1]],
        "input_shapes": [shape_of(shape) for shape in shapes[:-1]],
        **{key: value.strip() for key, value in others.items() if value.strip("- ")},
    }
    return node


def _tensors(text: str) -> list[str]:
    inputs, arrow, output = text.rpartition(" -> ")
    return [*inputs.split(" x "), output] if arrow else [output]
