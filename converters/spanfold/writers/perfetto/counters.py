"""The counter samples in a batch: each number of a counter record, and the totals of memory events."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.model.arrays import is_any

_MEMBERS = msgspec.json.Decoder(dict[str, Any], float_hook=float)
# PyTorch's numbers for kinds of device.
_DEVICES = {0: "CPU", 1: "GPU", 6: "GPU", 12: "XPU", 13: "MPS", 19: "MTIA"}
_TOTALS = {"Total Allocated": "allocated", "Total Reserved": "reserved"}


def samples(batch: pa.RecordBatch) -> Iterator[tuple[int, str, bool, float]]:
    """Each sample's row, series name, whether it is in bytes, and value."""
    is_counter = is_any(batch["kind"], "counter")
    rows = np.flatnonzero(is_counter | is_any(batch["role"], "memory"))
    columns = (batch[name].take(rows).cast(pa.string()).to_pylist() for name in ("name", "args", "extra"))
    for row, value, name, text, extra in zip(
        rows.tolist(), batch["value"].take(rows).to_pylist(), *columns, strict=True
    ):
        args = _object(text)
        if not is_counter[row]:
            series = {f"{_device(args)} memory {word}": args.get(key) for key, word in _TOTALS.items()}
        else:
            keys = _object(extra)
            name = " ".join(str(part) for part in (name, keys.get("id", keys.get("id2"))) if part is not None)
            series = {f"{name} {key}".strip(): item for key, item in args.items()} or {name: value}
        for title, item in series.items():
            try:
                yield row, title, not is_counter[row], float(item)  # type: ignore[arg-type]
            except (TypeError, ValueError, OverflowError):
                continue


def _object(text: str | None) -> dict[str, Any]:
    try:
        return _MEMBERS.decode(text or "{}")
    except msgspec.ValidationError:  # not an object, or with a number of thousands of digits
        return {}


def _device(args: dict[str, Any]) -> str:
    kind, index = args.get("Device Type"), args.get("Device Id")
    name = _DEVICES.get(kind, f"device type {kind}") if isinstance(kind, int) else "device"
    return f"{name} {index}" if kind and isinstance(index, int) and index >= 0 else name
