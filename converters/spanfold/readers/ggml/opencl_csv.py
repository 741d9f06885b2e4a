"""`cl_profiling.csv`: one row for each kernel launch of the process, in order."""

import dataclasses
import re
from collections.abc import Iterator

from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.ggml.graphs import OPEN_ROWS, ends_graph, inherit_layers, phased, shape_of
from spanfold.readers.ggml.names import layer_of
from spanfold.readers.input import Input
from spanfold.readers.text import refusals
from spanfold.readers.text.csv_table import Table, find_rows, find_table
from spanfold.readers.text.lines import blocks
from spanfold.readers.text.numbers import MS, NUMBER, nanoseconds

# What the header calls the op is the name of its tensor.
_TENSOR, _KERNEL, _OUTPUT = "op name", "kernel name", "output size"
_DURATIONS = ("exec duration (ms)", "duration (ms)")
_COLUMNS = (_TENSOR, _KERNEL, _DURATIONS[0], "global size", "local size", _OUTPUT)
_ROW = re.compile(r"[^,\n]*,kernel_\w+,[\d.]+(?:,\d+x\d+x\d+){3}x\d+\s")
_IS_NUMBER = re.compile(NUMBER).fullmatch
_IS_SIZE = re.compile(r"\d+(?:x\d+){3}", re.IGNORECASE).fullmatch


def find_header(text: str) -> Table | None:
    return find_table(text, (_TENSOR, _KERNEL)) or find_rows(text, _ROW, _COLUMNS)


def read(source: Input, builder: TreeBuilder) -> str:
    track = builder.track("OpenCL", "Device")
    for step, tensors in enumerate(_graphs(_launches(source, builder), builder)):
        nodes = [group(name, kernels, layer=layer_of(name), role="operator") for name, kernels in tensors]
        for node in nodes:
            node.shape = node.children[-1].shape
        inherit_layers(nodes)
        builder.add(group(phased("graph", nodes), nodes, category="opencl", role="step", step=step), track)
    return "opencl-csv"


def _graphs(
    launches: Iterator[tuple[int, str, Node]], builder: TreeBuilder
) -> Iterator[list[tuple[str, list[Node]]]]:
    """The kernels of each graph, gathered by the runs of launches that share a tensor name."""
    tensors: list[tuple[str, list[Node]]] = []
    rows = 0
    for number, tensor, kernel in launches:
        if rows >= OPEN_ROWS:
            message = f"no OpenCL graph ends in {OPEN_ROWS:,} rows; split here"
            builder.notices.add("opencl-split", message, f"line {number}")
        if rows >= OPEN_ROWS or (tensors and ends_graph(tensors[-1][0], tensor)):
            yield tensors
            tensors, rows = [], 0
        if not tensors or not tensor or tensors[-1][0] != tensor:
            tensors.append((tensor, []))
        tensors[-1][1].append(kernel)
        rows += 1
    if tensors:
        yield tensors


def _launches(source: Input, builder: TreeBuilder) -> Iterator[tuple[int, str, Node]]:
    table = find_header(source.head_text)
    duration = next((name for name in _DURATIONS if table and name in table.columns), None)
    if not table or not duration:
        raise source.error(refusals.lacks("OpenCL's cl_profiling.csv", _DURATIONS[0]))
    width = max(table.columns.values()) + 1
    for first, block in blocks(source):
        rest = dataclasses.replace(table, line=max(table.line + 1 - first, 0))
        for line, cells in rest.cells(block, source):
            if len(cells) == width + 1:
                _rejoin_decimal(cells, table.columns[duration])
            row = {name: cells[at].strip() for name, at in table.columns.items() if at < len(cells)}
            number = first + line - 1
            if cells[0].startswith("```"):
                continue
            if fault := _fault(row, table, duration, any(cells[width:])):
                builder.notices.add("opencl-damaged", f"skipped an OpenCL row: {fault}", f"line {number}")
                continue
            kernel = Node(row.pop(_KERNEL), nanoseconds(row.pop(duration), MS), calls=1, role="kernel")
            kernel.basis, kernel.op = "device", kernel.name
            kernel.shape = shape_of(row.pop(_OUTPUT)) if _OUTPUT in row else None
            tensor = row.pop(_TENSOR)
            kernel.args = dict(row) or None
            yield number, tensor, kernel


def _rejoin_decimal(cells: list[str], at: int) -> None:
    """Nothing is quoted, so in some locales a decimal comma cuts the duration into two cells."""
    if cells[at].isdigit() and cells[at + 1].isdigit():
        cells[at : at + 2] = [f"{cells[at]}.{cells[at + 1]}"]


def _fault(row: dict[str, str], table: Table, duration: str, too_long: bool) -> str:
    if too_long:
        return "it has more cells than the header"
    if len(row) < len(table.columns) or (_OUTPUT in row and not _IS_SIZE(row[_OUTPUT])):
        return "it is cut short or damaged"
    return "" if _IS_NUMBER(row[duration]) else f"its duration is {row[duration]!r:.40}, not a plain number"
