"""ggml and llama.cpp: timing lines in logs, and the few formats that have a file to themselves."""

import importlib
import re
from typing import TYPE_CHECKING

from spanfold.model.profile import Profile
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.readers.logs import Dialect

_TOP = 1 << 14
_OPENCL_TRACE = re.compile(
    r'\[\s*\{(?=[^{}]*"cat"\s*:\s*"OpenCL")(?=[^{}]*"pid"\s*:\s*"")[^{}]*"tid"\s*:\s*"(?:Host|Device)"'
)
_CHROME = re.compile(r'"(?:traceEvents|ph)"\s*:')
_DFLASH_FIELD = re.compile(r"""["']graph_(?:kv|main)_node_\w{1,64}["']\s*:""", re.IGNORECASE)
_SCHEDULER = re.compile(r'"profiler"\s*:\s*"ggml"')


def _reader_of(source: Input) -> str | None:
    """The module here that reads the file whole, if any does."""
    top = source.head[:_TOP].decode(source.encoding, "replace").lstrip()
    if _OPENCL_TRACE.match(top):
        return "opencl_trace"
    if _CHROME.search(top):
        return None
    if top.startswith(("{", "[", "```", "//")) and _DFLASH_FIELD.search(top):
        return "dflash_json"
    if top.startswith("{") and _SCHEDULER.search(top):
        return "unmerged"
    if "kernel" in top.lower():
        from spanfold.readers.ggml.opencl_csv import find_header

        if find_header(top):
            return "opencl_csv"
    return None


def recognise(source: Input) -> bool:
    return _reader_of(source) is not None


def read(source: Input, options: Options) -> Profile:
    profile: Profile = importlib.import_module(f"{__name__}.{_reader_of(source)}").read(source)
    return profile


def log_dialects() -> list[type["Dialect"]]:
    from spanfold.readers.ggml.dflash import DFlash
    from spanfold.readers.ggml.drafting import Drafting
    from spanfold.readers.ggml.graph_print import GraphPrint
    from spanfold.readers.ggml.hexagon import Hexagon
    from spanfold.readers.ggml.ik_timing import IkTiming
    from spanfold.readers.ggml.summaries import RunSummary, ServerSummary
    from spanfold.readers.ggml.unmerged import ProfilerTable
    from spanfold.readers.ggml.vulkan import Vulkan

    return [RunSummary, ServerSummary, Drafting, DFlash, GraphPrint, IkTiming, Vulkan, Hexagon, ProfilerTable]
