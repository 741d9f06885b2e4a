"""Calls and their events: the model of the binary log, the viewer's outputs and ONNX Runtime's CSV."""

import re
from dataclasses import dataclass, field
from typing import Any

from spanfold.readers.qnn.names import is_node

# Calls have the names of the viewer's CSV in every dialect.
INIT, COMPOSE, FINALIZE, EXECUTE, DEINIT = "INIT", "COMPOSE GRAPHS", "FINALIZE", "EXECUTE", "DE-INIT"
CONTEXT_CREATE, EXECUTE_ASYNC, LIBRARY_LOAD = "CONTEXT CREATE", "EXECUTE ASYNC", "LIB LOAD"

MICROSECONDS, CYCLES = "us", "cycles"

STEADY_CLOCK = "the device's steady clock"

# Real events are four levels deep.
DEPTH = 16

# Root events are listed side by side, yet each of these contains the next.
_NESTED = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"QNN \(([^()]*)\) time",
        r"RPC \(([^()]*)\) time",
        r"QNN accelerator \(([^()]*)\) time",
        r"Accelerator \((?!execute excluding wait)([^()]*)\) time",
        r"Accelerator \((execute) excluding wait\) time",
    )
)
FIRST_DEVICE_LEVEL = 2
_CALLS = {"load binary": INIT, "finalize": FINALIZE, "execute": EXECUTE, "deinit": DEINIT}
_CYCLE_TOTAL = re.compile(r"Accelerator \([^()]*\) time \(cycles\)", re.IGNORECASE)

# The viewer labels these as microseconds, but they count ticks of a 19.2 MHz clock.
_TICKS = ("time for initial vtcm acquire", "time for hvx + hmx power on and acquire")


@dataclass(slots=True)
class Event:
    name: str
    value: float | str | None
    unit: str
    children: list["Event"] = field(default_factory=list)
    args: dict[str, Any] | None = None

    @property
    def amount(self) -> float | None:
        """The value, if it is a time or a number of cycles."""
        if isinstance(self.value, str) or self.unit not in (MICROSECONDS, CYCLES):
            return None
        return None if self.name.lower() in _TICKS else self.value

    @property
    def level(self) -> int | None:
        """Its place among the root events that contain one another, from 0 for the outermost."""
        if self.unit != MICROSECONDS or self.amount is None:
            return None
        return next((level for level, form in enumerate(_NESTED) if form.fullmatch(self.name)), None)

    @property
    def call(self) -> str | None:
        """The call that its name speaks of."""
        found = next(filter(None, (form.fullmatch(self.name) for form in _NESTED)), None)
        return _CALLS.get(found[1].lower()) if found else None

    @property
    def is_cycle_total(self) -> bool:
        return _CYCLE_TOTAL.fullmatch(self.name) is not None


@dataclass(slots=True)
class Call:
    """One call into QNN. `time_us` is what the application measured around it ("NetRun")."""

    name: str
    place: str
    time_us: float | None = None
    start_us: float | None = None
    events: list[Event] = field(default_factory=list)
    # "Average", "Min" or "Max", when the call stands for all the inferences of a graph.
    statistic: str | None = None
    # The inference number, when the source gives it.
    number: int | None = None
    args: dict[str, Any] = field(default_factory=dict)

    @property
    def happened(self) -> bool:
        """The viewer also lists calls that were never made, with a time of 0."""
        return bool(self.events or self.time_us or self.start_us or self.number is not None)

    def attach(self, event: Event, depth: int) -> None:
        """Add a listed event under the latest one that is a level up."""
        if not depth and self.events and self.events[-1].is_cycle_total and is_node(event.name):
            depth = 1
        siblings = self.events
        for _ in range(min(depth, DEPTH)):
            if siblings:
                siblings = siblings[-1].children
        siblings.append(event)


def count_events(events: list[Event]) -> int:
    return sum(1 + count_events(event.children) for event in events)


def resources(mask: int) -> str:
    """A `Resources` bit mask as the viewer prints it."""
    if not 0 <= mask < 8:
        return str(mask)
    return ", ".join(name for bit, name in enumerate(("HVX", "HMX", "DMA")) if mask >> bit & 1)
