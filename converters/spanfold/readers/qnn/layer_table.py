"""The table `{latency, layers: {name: {name, latency, params, macs}}}`, in one file or a directory of them.

The top-level latency is in milliseconds, and a layer's is in cycles.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

import msgspec

from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, derive
from spanfold.model.tree import Node, TreeBuilder
from spanfold.readers.input import Input, content_id, opened
from spanfold.readers.qnn import names
from spanfold.readers.text.documents import Amount, convert, load
from spanfold.readers.text.numbers import MS, nanoseconds
from spanfold.support.files import identity

_DIALECT, _WHAT = "layer-table", "a layer table"
# The number in `block_3`, `decoder-3` or `part3`, but not in `int8`.
_PIECE = re.compile(r"(?:^|[_-]|layers?|blocks?|blk|part|chunk|split|shard)(\d+)(?![a-z\d])", re.IGNORECASE)


class _Layer(msgspec.Struct):
    latency: Amount
    name: str | None = None


class _Table(msgspec.Struct):
    latency: Amount
    layers: dict[str, _Layer]


def read(source: Input, builder: TreeBuilder) -> str:
    duration_ns, layers = _table(source, builder, None)
    _add(builder, duration_ns, layers)
    return _DIALECT


def are_pieces(tables: list[Path]) -> bool:
    """Tables of the same layers are runs of one model, unless their files are numbered as its pieces."""
    seen = set()
    for path in tables:
        with contextlib.suppress(SpanfoldError), opened(str(path)) as source:  # reading it will say why
            layers = convert(load(source), _Table, source, _WHAT).layers
            piece = frozenset(layers), tuple(_PIECE.findall(_prefix(path)))
            if piece in seen:
                return False
            seen.add(piece)
    return True


def _prefix(path: Path) -> str:
    return path.name.partition(".")[0]


def read_directory(location: str, tables: list[Path]) -> Profile:
    """The files are pieces of one model: their latencies add up and their layers take the file's name."""
    builder = TreeBuilder(location)
    durations: dict[str, int] = {}
    layers: dict[str, Node] = {}
    contents: list[str] = []
    for path in tables:
        with opened(str(path)) as source:
            durations[path.name], listed = _table(source, builder, _prefix(path))
        contents.append(f"{path.name} {source.source_id}")
        for layer in listed:
            if layer.name in layers:
                cause = f"the layer {layer.name!r} replaces an earlier one of that name"
                builder.notices.add("qnn-repeated-layer", cause, repr(path.name))
            layers[layer.name] = layer
    builder.metadata["latency_ns"] = durations
    _add(builder, sum(durations.values()), list(layers.values()))
    profile = builder.finish(content_id("\n".join(contents).encode(errors="replace")), "qnn", _DIALECT)
    return derive(profile, inputs=filter(None, (identity(str(Path(location, name))) for name in durations)))


def _table(source: Input, builder: TreeBuilder, prefix: str | None) -> tuple[int, list[Node]]:
    document = load(source)
    table = convert(document, _Table, source, _WHAT)
    builder.metadata |= {key: value for key, value in document.items() if key not in ("latency", "layers")}
    layers = []
    for key, layer in table.layers.items():
        if layer.name not in (None, key):
            raise source.error(f"the layer under {key!r} is named {layer.name!r}; make the two the same")
        args = {name: _whole(value) for name, value in document["layers"][key].items()}
        args.pop("name", None)
        cycles = round(layer.latency)
        if cycles == layer.latency:
            del args["latency"]
        else:
            builder.notices.add("qnn-rounded-cycles", "rounded a layer's latency to whole cycles", key)
        name = key if prefix is None else f"{prefix}_{key.removeprefix('__')}"
        layers.append(names.operator(name, cycles=cycles, calls=1, category="node", args=args or None))
    return nanoseconds(table.latency, MS), layers


def _whole(value: Any) -> Any:
    """A data frame saves 1024 as 1024.0."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def _add(builder: TreeBuilder, duration_ns: int, layers: list[Node]) -> None:
    if not any(layer.cycles for layer in layers):
        cause = "no layer has any cycles; profile at the detailed level to get them"
        if not duration_ns:
            raise SpanfoldError(f"{builder.name}: the latency is 0 and {cause}")
        builder.notices.add("qnn-no-layer-times", cause)
    inference = Node("latency", duration_ns, layers, calls=1, category="call", role="step")
    builder.add(inference, builder.track(names.PROCESS, "layers"))
