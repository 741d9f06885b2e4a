"""ggml and llama.cpp: timing lines in logs, and the few formats that have a file to themselves."""

import importlib
import re
from typing import TYPE_CHECKING

from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers import formats
from spanfold.readers.formats import Answer
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.readers.text.logs import Dialect

_TOP = 1 << 14
_OPENCL_TRACE = re.compile(
    r'\[\s*\{(?=[^{}]*"cat"\s*:\s*"OpenCL")(?=[^{}]*"pid"\s*:\s*"")[^{}]*"tid"\s*:\s*"(?:Host|Device)"'
)
_CHROME = re.compile(r'"(?:traceEvents|ph)"\s*:')
_DFLASH_FIELD = re.compile(r"""["']graph_(?:kv|main)_node_\w{1,64}["']\s*:""", re.IGNORECASE)
# JSON that is scanned as a log, since it also comes a line at a time and mixed with one.
_OBJECTS = re.compile(
    r"""["'](?:avg_ts|speed_pp|predicted_ms|eval_duration)["']\s?:|"profiler"\s*:\s*"ggml\""""
)
# A long answer puts its timings far into the file.
_RESPONSE = re.compile(r'"(?:generation_settings|choices|id_slot|created_at)"\s?:')


def _reader_of(source: Input) -> str | None:
    """The module here that reads the file whole, if any does."""
    top = source.head_text[:_TOP].lstrip()
    if _OPENCL_TRACE.match(top):
        return "opencl_trace"
    if _CHROME.search(top):
        return None
    if top.startswith(("{", "[", "```", "//")) and _DFLASH_FIELD.search(top):
        return "dflash_json"
    if "kernel" in top.lower():
        from spanfold.readers.ggml.opencl_csv import find_header

        if find_header(top):
            return "opencl_csv"
    return None


def recognise(source: Input) -> Answer:
    if _reader_of(source):
        return Answer.YES
    head = source.head_text
    if not head.lstrip().startswith(("{", "[")) or _CHROME.search(head):
        return Answer.NO
    return Answer.YES if _OBJECTS.search(head) else Answer.MAYBE if _RESPONSE.search(head) else Answer.NO


def read(source: Input, options: Options) -> Profile:
    if (module := _reader_of(source)) is None:
        from spanfold.readers.text.logs import read_log

        return read_log(source, options, formats.log_dialects())
    builder = TreeBuilder(source.name)
    dialect = importlib.import_module(f"{__name__}.{module}").read(source, builder)
    if source.damage:
        builder.notices.add("cut-short", f"{source.damage}; read as far as it goes")
    if not builder.rows:
        cause = next(map(str, builder.notices.all()), "it has a header and no rows")
        raise source.error(f"no timings could be read: {cause}; export it again")
    return builder.finish(source.source_id, "ggml", dialect)


def log_dialects() -> list[type["Dialect"]]:
    from spanfold.readers.ggml.backend_ops import BackendOps
    from spanfold.readers.ggml.bench import Bench
    from spanfold.readers.ggml.bench_tables import BenchTables
    from spanfold.readers.ggml.dflash import DFlash
    from spanfold.readers.ggml.drafting import Drafting
    from spanfold.readers.ggml.graph_print import GraphPrint
    from spanfold.readers.ggml.hexagon import Hexagon
    from spanfold.readers.ggml.ik_timing import IkTiming
    from spanfold.readers.ggml.objects import BenchObjects
    from spanfold.readers.ggml.responses import Ollama, OllamaObjects, Timings
    from spanfold.readers.ggml.server import ServerSummary
    from spanfold.readers.ggml.setup import Setup
    from spanfold.readers.ggml.summaries import RunSummary
    from spanfold.readers.ggml.vulkan import Vulkan
    from spanfold.readers.ggml.whisper import Whisper

    return [
        *(Setup, RunSummary, ServerSummary, Drafting, DFlash, Timings, Ollama, OllamaObjects),
        *(BenchTables, BenchObjects, GraphPrint, IkTiming, Vulkan, Hexagon, Bench, BackendOps, Whisper),
    ]
