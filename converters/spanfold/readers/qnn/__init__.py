"""Qualcomm QNN profiles: the SDK's log and its viewer's outputs, HTP traces, Genie, AI Hub, layer tables."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input, Options
from spanfold.readers.qnn import signatures

if TYPE_CHECKING:
    from spanfold.readers.text.logs import Dialect

_LAYER_TABLE_START = 1 << 12


def recognise(source: Input) -> bool:
    return signatures.module_for(source) is not None


def read(source: Input, options: Options) -> Profile:
    """Each dialect's module has `read(source, builder)`, which adds the trees and names the dialect."""
    module = importlib.import_module(f"{__name__}.{signatures.module_for(source)}")
    builder = TreeBuilder(source.name)
    dialect = module.read(source, builder)
    if not builder.rows:
        cause = next(map(str, builder.notices.all()), "check that profiling was on and that the run finished")
        raise source.error(f"this QNN profile holds no timings; {cause}")
    return builder.finish(source.source_id, "qnn", dialect)


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.qnn.viewer_text import ViewerText

    return [ViewerText]


def claim(directory: str) -> list[Path]:
    """The `*.json` files directly inside a directory that start as a layer table does. They are one input."""
    return sorted(filter(_starts_as_layer_table, Path(directory).glob("*.json")))


def _starts_as_layer_table(path: Path) -> bool:
    try:
        return path.is_file() and signatures.is_layer_table(signatures.start_of(path, _LAYER_TABLE_START))
    except OSError:
        return False


def read_directory(location: str, options: Options) -> Profile:
    from spanfold.readers.qnn import layer_table

    return layer_table.read_directory(location, claim(location))
