"""What each class of events becomes: kind, role, basis, relation and track."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from spanfold.model.arrays import Mask
from spanfold.model.columns import DEVICE_WORK
from spanfold.readers.chrome.decode import FLOW_PHASES, SPAN_PHASES, EventClass
from spanfold.readers.chrome.roles import DEVICE_ANNOTATIONS
from spanfold.readers.chrome.tracks import Tracks

_KINDS: dict[str | None, str] = {
    **dict.fromkeys(SPAN_PHASES, "span"),
    **dict.fromkeys("iI", "instant"),
    **dict.fromkeys(FLOW_PHASES, "flow"),
    "C": "counter",
}
TEXT_COLUMNS = ("kind", "relation", "category", "role", "process", "thread", "basis", "phase", "extra")


class Classes:
    """Columns indexed by class code. Code `c + count` is class `c` for an event that is kept as `other`."""

    def __init__(self, classes: Sequence[EventClass], tracks: Tracks) -> None:
        self.count = len(classes)
        self.written = [*classes, *classes]
        described = [_describe(each, _KINDS.get(each.phase, "other"), tracks) for each in classes]
        described += [_describe(each, "other", tracks) for each in classes]
        self.text = {name: [each[name] for each in described] for name in TEXT_COLUMNS}
        self.track = np.array([tracks.id_of(each) for each in self.written], np.int32)

    def where(self, column: str, *wanted: str | None) -> Mask:
        return np.array([value in wanted for value in self.text[column]], np.bool_)


def _describe(each: EventClass, kind: str, tracks: Tracks) -> dict[str, Any]:
    role = each.role if kind in ("span", "instant") else None
    redrawn = (each.category or "").lower() in DEVICE_ANNOTATIONS and (
        each.category != "User" or tracks.is_device(each.pid)
    )
    if kind == "span" and role is None and tracks.is_device(each.pid):
        role = "device"
    on_device = (
        redrawn or role in (*DEVICE_WORK, "sync") or (role == "runtime" and tracks.is_device(each.pid))
    )
    restates = role == "recording" or (on_device and role not in DEVICE_WORK)
    thread = tracks.all[tracks.id_of(each)] if each.phase != "M" else None
    extra = {key: value for key, value in (("s", each.scope), ("bp", each.binding)) if value is not None}
    return {
        "kind": kind,
        "relation": ("overlap" if restates else "part") if kind == "span" else None,
        "category": each.category,
        "role": role,
        "process": thread and tracks.all[thread.parent_id or 0].name,
        "thread": thread and thread.name,
        "basis": ("device" if on_device else "wall") if kind == "span" else None,
        "phase": each.phase,
        "extra": msgspec.json.encode(extra).decode() if extra else None,
    }
