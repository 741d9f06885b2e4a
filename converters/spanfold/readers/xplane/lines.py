"""Which of a device's lines hold its work. XLA's JSON is made from an XPlane, and follows the same rules."""

import re

from spanfold.model.header import Notices

# These operations of a TPU span others of their line.
CONTROL_FLOW = ("while", "conditional", "call")

_WORK_LINES = {"GPU": re.compile("Stream"), "TPU": re.compile("(XLA|Sparse Core) Ops$")}


def holds_work(device: str | None, line: str) -> bool:
    """Every other line redraws the work: on a GPU even "XLA Ops" does."""
    return device in _WORK_LINES and bool(_WORK_LINES[device].match(line))


def report_no_work(notices: Notices, plane: str) -> None:
    """For a device that has events, but no line that holds work."""
    cause = "a device has no line that is known to hold its work, so its spans are drawn but not counted"
    notices.add("xla-no-work-lines", cause, plane)
