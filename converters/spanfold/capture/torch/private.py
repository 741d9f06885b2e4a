"""A finished profiler: what it was asked for, what it holds, and its export."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from spanfold.capture.torch.activities import Activities, ModuleDetails, listed, module_details
from spanfold.capture.torch.rebuilt import rebuilt
from spanfold.errors import SpanfoldError

_PROFILERS = ("torch.profiler.profiler", "torch.autograd.profiler")


class UnexpectedError(Exception):
    """The profiler does not give its results in the way that we know, or not all of them."""


@contextlib.contextmanager
def _private_api() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise UnexpectedError(str(error).partition("\n")[0]) from error


def every_step(step: int) -> Any:
    """A schedule that records throughout. torch marks steps only when it has a schedule."""
    return sys.modules["torch"].profiler.ProfilerAction.RECORD


class Results:
    """What a finished profiler holds. Reading any of it may raise `UnexpectedError`."""

    def __init__(self, source: object) -> None:
        self._profiler: Any = source
        self._inner: Any = getattr(source, "profiler", source)
        classes = type(source).__mro__
        if any(
            each.__module__.startswith("torch.") and each.__name__ == "_ProfilerResult" for each in classes
        ):
            self._results: Any = source
        elif any(each.__module__ in _PROFILERS and each.__name__.endswith("rofile") for each in classes):
            self._results = self._inner and getattr(self._inner, "kineto_results", object())
        else:
            raise SpanfoldError(
                f"cannot read an object of type {type(source).__name__}; "
                "give a path, a finished torch.profiler.profile or KTransformers stats"
            )
        if self._results is None:
            raise SpanfoldError(
                "the torch profiler has no results yet; read it after its `with` block, or in on_trace_ready"
            )

    @property
    def device(self) -> str | None:
        """The kind of device that the profiler was asked to record, such as `cuda`."""
        return getattr(self._profiler, "use_device", None)

    @property
    def complete(self) -> bool:
        """Whether `activities` has all that an export has. An older torch keeps some of it to itself."""
        return hasattr(self._results, "trace_activities")

    @property
    def unfinished_step(self) -> int | None:
        """Under `every_step`, the step that torch opened after the last call of `step()`."""
        return self._profiler.step_num if getattr(self._profiler, "schedule", None) is every_step else None

    @property
    def unmarked_steps(self) -> bool:
        """Whether `step()` was called on a profiler that has no schedule."""
        return bool(
            getattr(self._profiler, "step_num", 0) and not getattr(self._profiler, "record_steps", True)
        )

    def export(self, path: str) -> None:
        """Have torch write its own file, which Kineto does only once."""
        with _private_api():
            is_bare = self._results is self._profiler
            (self._results.save if is_bare else self._profiler.export_chrome_trace)(path)

    def metadata(self) -> dict[str, Any]:
        """What the export has beside its events."""
        with _private_api():
            given = getattr(self._profiler, "_trace_metadata", {})
            return {
                "schemaVersion": 1,
                **_surroundings(),
                **{key: _json(text) for key, text in given.items()},
            }

    def start_ns(self) -> int:
        with _private_api():
            return int(self._results.trace_start_ns())

    def activities(self) -> Iterator[Activities]:
        with _private_api():
            if self._device_is_elsewhere():
                raise UnexpectedError("another backend than Kineto recorded the device")
            yield from (listed(self._results) if self.complete else rebuilt(self._results, os.getpid()))

    def module_details(self, paths: Mapping[int, str]) -> ModuleDetails:
        with _private_api():
            return module_details(self._results, paths)

    def _device_is_elsewhere(self) -> bool:
        """Cuspy, once called the CUPTI monitor, records the device apart and adds it only to the export."""
        if any(getattr(self._profiler, flag, False) for flag in ("_use_cuspy", "_use_cupti_monitor")):
            return True
        # Whatever the next name is, Kineto is then not asked for a device that is there.
        module = getattr(sys.modules.get("torch"), self.device or "", None)
        return bool(module and not getattr(self._inner, "use_device", True) and module.is_available())


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return text


def _surroundings() -> dict[str, Any]:
    found: dict[str, Any] = {}
    distributed: Any = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        found["distributedInfo"] = {
            "rank": distributed.get_rank(),
            "world_size": distributed.get_world_size(),
        }
    cuda: Any = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        found["deviceProperties"] = [
            {
                "id": number,
                "name": each.name,
                "totalGlobalMem": each.total_memory,
                "computeMajor": each.major,
                "computeMinor": each.minor,
                "numSms": each.multi_processor_count,
            }
            for number, each in enumerate(map(cuda.get_device_properties, range(cuda.device_count())))
        ]
    return found
