"""A stats dict, checked and turned into whole-number counters."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from spanfold.model.header import Notices

_SCOPE = r"(wrapper|tp\.\d{1,9})"
_TIMER = re.compile(rf"{_SCOPE}\.(.+)\.(total_ns|calls|bytes)")
_WORKLOAD = re.compile(rf"{_SCOPE}\.()(workloads|tokens|routed_rows|active_experts)")
_SETTING = re.compile(rf"layer_idx|tp_count|{_SCOPE}\.enabled")

# Scope, stage and field. The stage of a scope's workload counter is empty.
Key = tuple[str, str, str]


class BadStatsError(Exception):
    """A snapshot cannot be read. The message gives the cause and what to do."""


@dataclass
class Layer:
    """What one layer reported, or a printed table for all of them."""

    sums: dict[Key, int] = field(default_factory=dict)
    # What is not a running sum, such as `tp_count`.
    facts: dict[str, Any] = field(default_factory=dict)
    # What a table row says besides its sums, by scope and stage.
    printed: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    row_tokens: dict[tuple[str, str], int] = field(default_factory=dict)


@dataclass
class Snapshot:
    layers: dict[int | None, Layer]
    enabled: bool = True
    # The keys that the user put beside `layers`.
    facts: dict[str, Any] = field(default_factory=dict)
    # It is one layer's own `get_profile_stats()`, and others of the same step may follow.
    lone_layer: bool = False


@functools.lru_cache(maxsize=1 << 13)
def _split(key: str) -> Key | None:
    match = _TIMER.fullmatch(key) or _WORKLOAD.fullmatch(key)
    return (match[1], match[2], match[3]) if match else None


def snapshot(stats: object, notices: Notices, place: str) -> Snapshot:
    """`stats` is a result of `collect_kt_sft_profile`, or of one layer's `get_profile_stats`."""
    lone = isinstance(stats, Mapping) and "layer_idx" in stats and "tp_count" in stats
    if isinstance(stats, Mapping) and lone:
        stats = {"layers": {stats["layer_idx"]: stats}}
    if not isinstance(stats, Mapping) or not isinstance(stats.get("layers"), Mapping):
        raise BadStatsError(
            "a KT stats dict has a dict under 'layers', and this has none; "
            "save the whole result of collect_kt_sft_profile"
        )
    layers: dict[int | None, Layer] = {}
    for label, values in stats["layers"].items():
        number = _count(label, "a layer number")
        if number in layers or not isinstance(values, Mapping):
            problem = "appears twice" if number in layers else "is not a dict of counters"
            raise BadStatsError(f"layer {label!r:.40} {problem}; dump the stats again")
        layers[round(number)] = _layer(values, f"layer {label}", notices, place)
    facts = {str(key): _plain(value) for key, value in stats.items() if key not in ("layers", "enabled")}
    switched_on = any(layer.facts.get("wrapper.enabled") for layer in layers.values())
    return Snapshot(layers, bool(stats.get("enabled", switched_on)), facts, lone)


def _layer(values: Mapping[Any, Any], where: str, notices: Notices, place: str) -> Layer:
    layer = Layer()
    for name, value in values.items():
        if (key := _split(str(name))) is None:
            is_count = _SETTING.fullmatch(str(name)) and not (value is None or isinstance(value, bool))
            layer.facts[str(name)] = _plain(_count(value, f"{name!r} of {where}") if is_count else value)
        elif value == 0:
            layer.sums[key] = 0
        elif value is None:
            notices.add("kt-null", f"{name!r} of {where} is null and is taken as not reported", place)
        else:
            count = _count(value, f"{name!r:.100} of {where}")
            layer.sums[key] = round(count)
            if layer.sums[key] != count:
                notices.add("kt-fraction", f"{name!r} of {where} is not whole and was rounded", place)
    return layer


def _count(value: Any, what: str) -> float:
    try:
        count: float = value if isinstance(value, int) else float(value)
    except (TypeError, ValueError):
        count = -1
    if isinstance(value, bool) or not 0 <= count < 2**63:
        raise BadStatsError(f"{what} is {value!r:.40}, not a count from 0 to 2^63; dump the stats again")
    return count


def _plain(value: Any) -> Any:
    """`value` as a JSON scalar. KT gives whole numbers as floats."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | float) and abs(value) < 2**63:
        return round(value) if value == round(value) else float(value)
    return str(value)
