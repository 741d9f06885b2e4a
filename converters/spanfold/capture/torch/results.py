"""From a finished torch profiler to a profile."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spanfold.capture.torch.modules import with_modules
from spanfold.capture.torch.private import Results, UnexpectedError
from spanfold.capture.torch.timeline import LiveTimeline
from spanfold.errors import SpanfoldError
from spanfold.model.arrays import NULL, integers, is_any, nullable
from spanfold.model.devices import device_work
from spanfold.model.header import Notices
from spanfold.model.profile import Profile, derive, scan, with_columns
from spanfold.producers.private import without_private
from spanfold.readers import read_stream
from spanfold.readers.input import Options

NAME = "torch profiler"


def read_profiler(source: object, model: Any = None, *, export: bool = False) -> Profile:
    """The profile in a torch profiler or its Kineto results.

    Kineto exports a recording only once. `export` says that it is ours to use up; otherwise we do so only
    where there is no other way to the work or the values.
    """
    results, paths, notices = Results(source), module_paths(model), Notices()
    trace = _trace(results, export, notices)
    if results.device and not _has_device_work(trace):
        message = (
            f"the profiler was asked for {results.device}, but recorded no work there; "
            "check that the model ran on it, and torch's own warnings"
        )
        notices.add("no-device-work", message)
    if results.unmarked_steps:
        notices.add("no-steps", "torch ignores step() without a schedule; give it one, or use Recorder")
    try:
        trace = with_modules(trace, results.module_details(paths))
    except UnexpectedError as error:
        notices.add("no-module-details", f"{_torch()} gave no paths or parameters for modules ({error})")
    (described,) = trace.header.sources
    described = replace(described, warnings=(*described.warnings, *notices.all()))
    return without_private(derive(trace, header=replace(trace.header, sources=(described,))))


def _trace(results: Results, export: bool, notices: Notices) -> Profile:
    if export and not results.complete:
        with contextlib.suppress(UnexpectedError):
            return _exported(results)
    try:
        timeline = LiveTimeline(NAME, results.unfinished_step)
        for activities in results.activities():
            timeline.add(activities)
        trace = timeline.finish(results.start_ns(), results.metadata())
    except UnexpectedError as error:
        try:
            return _exported(results)
        except UnexpectedError as second:
            raise SpanfoldError(
                f"{_torch()} does not give its results as expected ({error}), nor export them ({second}); "
                "read the file that export_chrome_trace(PATH) writes"
            ) from error
    if timeline.empty_counters or (export and results.device and not _has_device_work(trace)):
        with contextlib.suppress(UnexpectedError):
            return _exported(results)
    if not results.complete:
        message = (
            "this torch gives kernels' and collectives' attributes only to an export, so they are left out; "
            "use spanfold.capture.torch.Recorder or trace_handler to keep them"
        )
        notices.add("rebuilt-trace", message)
    return trace


def _exported(results: Results) -> Profile:
    with tempfile.TemporaryDirectory(prefix="spanfold-", ignore_cleanup_errors=True) as folder:
        results.export(str(Path(folder, "trace.json")))
        if (path := next(Path(folder).glob("trace.json*"), None)) is None:
            raise UnexpectedError("it wrote no file")
        trace = read_stream(NAME, path.open("rb"), "chrome", Options())
    return trace if results.unfinished_step is None else _without_step(trace, results.unfinished_step)


def _without_step(trace: Profile, number: int) -> Profile:
    """`trace` with that step's span as a mere annotation, and nothing in the step."""

    def step(batch: pa.RecordBatch) -> pa.Array:
        steps = integers(batch["step"])
        return nullable(np.where(steps == number, NULL, steps))

    def role(batch: pa.RecordBatch) -> pa.Array:
        demoted = (integers(batch["step"]) == number) & is_any(batch["role"], "step")
        return pc.if_else(demoted, "annotation", batch["role"].cast(pa.string())).dictionary_encode()

    return with_columns(trace, {"step": step, "role": role}, reads=["step"])


def _has_device_work(trace: Profile) -> bool:
    return any(device_work(batch).any() for batch in scan(trace, ["role", "relation"]))


def _torch() -> str:
    return f"torch {getattr(sys.modules.get('torch'), '__version__', '')}"


def module_paths(model: Any) -> dict[int, str]:
    """The attribute path of each of the model's modules, by its address."""
    if model is None:
        return {}
    if not hasattr(model, "named_modules"):
        raise SpanfoldError(f"the model is of type {type(model).__name__}; give a torch.nn.Module")
    return {id(module): path for path, module in model.named_modules()}
