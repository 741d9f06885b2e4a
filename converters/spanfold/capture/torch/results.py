"""From a finished torch profiler to a profile."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec

from spanfold.capture.torch.modules import with_modules
from spanfold.capture.torch.private import Results
from spanfold.capture.torch.trace import chrome_trace
from spanfold.errors import SpanfoldError
from spanfold.model.header import Notice
from spanfold.model.profile import Profile, derive
from spanfold.readers import read_stream
from spanfold.readers.input import Options

NAME = "torch profiler"

_REBUILT = Notice(
    "rebuilt-trace",
    "this torch gives kernels' and collectives' attributes only to an export, so they are left out; "
    "use spanfold.capture.torch.Recorder or trace_handler to keep them",
    count=1,
)


def read_profiler(source: object, model: Any = None, *, export: bool = False) -> Profile:
    """The profile in a torch profiler or its Kineto results.

    Kineto exports a recording only once. `export` says that it is ours to use up.
    """
    results = Results(source)
    paths = module_paths(model)
    with tempfile.TemporaryDirectory(prefix="spanfold-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "trace.json")
        exported = export and results.save(str(path)) and path.exists()
        if not exported:
            with path.open("w", encoding="utf-8") as stream:
                stream.writelines(chrome_trace(results))
        trace = read_stream(NAME, path.open("rb"), "chrome", Options())
    if not (exported or results.complete):
        (described,) = trace.header.sources
        described = msgspec.structs.replace(described, warnings=(*described.warnings, _REBUILT))
        trace = derive(trace, header=msgspec.structs.replace(trace.header, sources=(described,)))
    return with_modules(trace, results.module_calls(), paths)


def module_paths(model: Any) -> dict[int, str]:
    """The attribute path of each of the model's modules, by its address."""
    if model is None:
        return {}
    if not hasattr(model, "named_modules"):
        raise SpanfoldError(f"the model is of type {type(model).__name__}; give a torch.nn.Module")
    return {id(module): path for path, module in model.named_modules()}
