"""Qualcomm QNN profiles: the SDK's log and its viewer's outputs, HTP traces, Genie, AI Hub, layer tables."""

import contextlib
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input, Options, opened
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
    """The layer tables directly inside a directory, if they are pieces of one model."""
    tables = sorted(filter(_is_layer_table, Path(directory).glob("*.json")))
    if len(tables) < 2:
        return []
    from spanfold.readers.qnn.layer_table import are_pieces

    return tables if are_pieces(tables) else []


def _is_layer_table(path: Path) -> bool:
    with contextlib.suppress(SpanfoldError, OSError):
        if path.is_file():
            with opened(str(path)) as source:
                return signatures.is_layer_table(source.head_text[:_LAYER_TABLE_START])
    return False


def read_directory(location: str, options: Options) -> Profile:
    from spanfold.readers.qnn import layer_table

    return layer_table.read_directory(location, claim(location))
