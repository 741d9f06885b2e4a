"""The layers of a profile, with the types and shapes that `--exportLayerInfo` wrote beside it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from spanfold.errors import SpanfoldError
from spanfold.model.header import Notices
from spanfold.model.tree import Node, group
from spanfold.readers.input import Input, opened
from spanfold.readers.trtexec import LAYER_INFO

PRODUCER = "tensorrt"

# How many files beside a profile are looked at, those with the most similar names first.
_NEIGHBOURS = 16


class _Tensor(msgspec.Struct, rename="pascal"):
    dimensions: list[int] = []


class _Layer(msgspec.Struct, rename="pascal"):
    name: str
    layer_type: str | None = None
    inputs: list[_Tensor] = []


class _LayerInfo(msgspec.Struct, rename="pascal"):
    # Bare names, unless the engine was built with --profilingVerbosity=detailed.
    layers: list[_Layer | str]


def layer(name: str, duration_ns: int, iterations: int, median_ns: int | None) -> Node:
    args = None if median_ns is None else {"median_ns": median_ns}
    return Node(name, duration_ns, calls=iterations, role="operator", basis="device", args=args)


def profiled(layers: list[Node], source: Input, notices: Notices) -> Node:
    """Profiling slows an inference, so this step is not named as an unprofiled one is."""
    names = {each.name for each in layers}
    for path, info in _layer_infos(Path(source.name)) if not any(each.op for each in layers) else ():
        if not (unknown := names - info.keys()):
            for each in layers:
                each.op, shapes = info[each.name].layer_type, [t.dimensions for t in info[each.name].inputs]
                each.shape = msgspec.json.encode(shapes).decode() if shapes else None
            break
        if 2 * len(unknown) <= len(names) or path.name.split(".")[0] == Path(source.name).name.split(".")[0]:
            cause = f"{path.name!r} lacks {len(unknown):,} of the layers, so its types were not used"
            notices.add("trtexec-layer-info", cause)
    return group("profiled inference", layers, role="step", calls=layers[0].calls)


def _layer_infos(profile: Path) -> Iterator[tuple[Path, dict[str, _Layer]]]:
    beside = []
    with contextlib.suppress(OSError):
        if profile.is_file():
            beside = [
                path for path in profile.parent.iterdir() if {".json", ".log", ".txt"} & {*path.suffixes}
            ]
    beside.sort(key=lambda path: (-len(os.path.commonprefix([path.name, profile.name])), path))  # noqa: RUF071
    for path in filter(Path.is_file, beside[:_NEIGHBOURS]):
        with contextlib.suppress(SpanfoldError, msgspec.DecodeError), opened(str(path)) as neighbour:
            if LAYER_INFO.match(neighbour.head_text):
                listed = msgspec.json.decode(neighbour.text(), type=_LayerInfo).layers
                layers = [_Layer(each) if isinstance(each, str) else each for each in listed]
                yield path, {each.name: each for each in layers}
