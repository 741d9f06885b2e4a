"""Profiles from a running KTransformers model. Set `KT_SFT_PROFILE=1` before the model is created."""

import zlib
from typing import Any

import orjson

from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.readers.kt.series import DISABLED, read_series

__all__ = ["Recorder", "collect"]

# The attributes that lead inward through DDP or FSDP, PEFT and Transformers, and how many are followed.
_INWARD = ("base_model", "model", "module")
_DEPTH = 6


def collect(model: Any, *, reset: bool = False) -> Profile:
    """The time that the model's KT layers have taken since they were created or last reset, as one step.

    With `reset`, their counters start again from zero. Under DDP only rank 0 has timings.
    """
    return read_series([_stats(_wrappers(model), reset)], cumulative=False)


class Recorder:
    """Keeps the steps of a training loop apart: create it before the loop, and call `step` after each.

    It never resets KT's counters, and leaves out what they held when it was created. Every rank may
    create one and call `step`, but only rank 0 has a `profile`.
    """

    def __init__(self, model: Any) -> None:
        self._wrappers = _wrappers(model)
        self._baseline = _stats(self._wrappers, reset=False)
        if self._baseline["layers"] and not self._baseline["enabled"]:
            raise SpanfoldError(DISABLED)
        # Compressed, as a large model's snapshot is megabytes of keys.
        self._snapshots: list[bytes] = []

    def step(self) -> None:
        """End a step."""
        stats = _stats(self._wrappers, reset=False)
        self._snapshots.append(zlib.compress(orjson.dumps(stats, option=orjson.OPT_NON_STR_KEYS), 1))

    def profile(self) -> Profile:
        """The steps so far, numbered from 0. Recording can go on afterwards."""
        if not self._snapshots:
            raise SpanfoldError("no step has been recorded; call Recorder.step() after each training step")
        snapshots = (orjson.loads(zlib.decompress(packed)) for packed in self._snapshots)
        return read_series(snapshots, cumulative=True, baseline=self._baseline)


def _wrappers(model: Any) -> list[Any]:
    """The KT layers of the model, or of the outermost one inside it that has any."""
    level = [model]
    for _ in range(_DEPTH):
        for candidate in level:
            if wrappers := getattr(candidate, "_kt_wrappers", None):
                return list(wrappers)
        inner = (getattr(outer, name, None) for outer in level for name in _INWARD)
        level = list({id(each): each for each in inner if each is not None}.values())
    raise SpanfoldError(
        f"this {type(model).__name__} has no KTransformers layers (no _kt_wrappers); "
        "pass the model after KT has wrapped its experts"
    )


def _stats(wrappers: list[Any], reset: bool) -> dict[str, Any]:
    """A snapshot, laid out as `collect_kt_sft_profile` returns it."""
    layers: dict[int, dict[str, float]] = {}
    for item in wrappers:
        operator = getattr(getattr(item, "wrapper", item), "moe", None)
        if read := getattr(operator, "get_profile_stats", None):
            counters = {str(key): float(value) for key, value in read(reset).items()}
            fallback = getattr(item, "layer_idx", len(layers))
            layers[int(counters.get("layer_idx", fallback))] = counters
    return {"enabled": any(layer.get("wrapper.enabled") for layer in layers.values()), "layers": layers}
