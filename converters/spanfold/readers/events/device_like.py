"""Says so where a writer that is not known seems to have recorded a device, whose time is then the host's."""

import re
from collections.abc import Sequence

from spanfold.timeline import Events, EventType

_DEVICE = re.compile(r"(?i)(?<![a-z])(?:[gnxt]pu|device|kernels?(?![ _]?launch)|stream[ #:\[]+\d)(?![a-z])")
# Chromium's GPU process, and its category `gpu`, are the host's work.
_CHROMIUM = re.compile(r"Cr\w+Main|Chrome_\w+")


def report_device_like(events: Events, names: Sequence[tuple[str, str]]) -> None:
    """`names` has the process and the thread of each track."""

    def sign(each: EventType) -> str | None:
        if (each.kind, each.role, each.basis, each.relation) != ("span", None, None, None):
            return None
        return next(filter(_DEVICE.search, (each.category or "", *names[each.track])), None)

    if len(rows := events.rows(sign)) and not any(_CHROMIUM.match(thread) for _, thread in names):
        label = str(sign(events.types[events.code[rows[0]]]))[:60]
        message = (
            f"a span of {label!r} looks like a device's work, but its writer is not known, so it counts as "
            "the host's wall time; give it the category `kernel` to count it as device time"
        )
        events.warn(rows, "device-like", message)
