"""The ways to capture: a `with` block, a handler for scheduled cycles, and a profiler of the user's own."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from spanfold import writers
from spanfold.capture.torch.private import every_step
from spanfold.capture.torch.results import NAME, module_paths, read_profiler
from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile
from spanfold.support.files import describe


def collect(profiler: Any, model: Any = None) -> Profile:
    """As `spanfold.read(profiler)`, with the attribute paths and layer numbers of `model`'s modules."""
    return _reported(read_profiler(profiler, model))


def _reported(profile: Profile) -> Profile:
    for notice in profile.header.sources[0].warnings:
        warn(f"{NAME}: {notice}")
    return profile


class Recorder:
    """Profiles its `with` block on every device, with the stacks and shapes that time by module needs.

    `model` gives modules their attribute paths and layer numbers. `options` go to `torch.profiler.profile`,
    which is the attribute `profiler`.
    """

    def __init__(self, model: Any = None, **options: Any) -> None:
        module_paths(model)
        try:
            import torch
        except ImportError as error:
            raise SpanfoldError("recording needs torch; install it with: pip install torch") from error
        options["schedule"] = options.get("schedule") or every_step
        self.profiler = torch.profiler.profile(**{"with_stack": True, "record_shapes": True, **options})
        self._model = model

    def __enter__(self) -> Self:
        self.profiler.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.profiler.__exit__(*exception)

    def step(self) -> None:
        """End a step. Without a `schedule`, every step is recorded, and what follows the last is in none."""
        self.profiler.step()

    def profile(self) -> Profile:
        """What was recorded. Call it after the block."""
        return _reported(read_profiler(self.profiler, self._model, export=True))


def trace_handler(
    directory: str | os.PathLike[str], model: Any = None, *, suffix: str = ".parquet"
) -> Callable[[Any], None]:
    """An `on_trace_ready` handler that writes each cycle to `directory` as `rank0-cycle0.parquet` and so on.

    Cycles are numbered past the files that are already there. `suffix` chooses the format.
    """
    module_paths(model)
    writers.check([f"rank0-cycle0{suffix}"])
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpanfoldError(f"{directory}: cannot create it: {describe(error)}; check the path") from error

    def handle(profiler: Any) -> None:
        profile = _reported(read_profiler(profiler, model, export=True))
        rank = profile.header.sources[0].rank or 0
        paths = (Path(directory, f"rank{rank}-cycle{cycle}{suffix}") for cycle in itertools.count())
        profile.write(next(path for path in paths if not path.exists()))

    return handle
