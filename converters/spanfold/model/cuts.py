"""What the `cuts` of a source say. Every release stores them in the words of `edit.cut.selection`."""

import re

from spanfold.model.header import Source

KEEPS_STEPS = re.compile(r"steps \d")
SKIPS_STEPS = re.compile(r"steps [\d-]+,[\d-]")
DROPS_WORK = re.compile(r"tracks |categories |without durations")
_WINDOW = re.compile(r"window(?: from (-?\d+) ns)?(?: until (-?\d+) ns)?")


def cut_like(pattern: re.Pattern[str], *sources: Source) -> str | None:
    return next((cut for source in sources for cut in source.cuts if pattern.match(cut)), None)


def window(source: Source) -> tuple[int | None, int | None]:
    """The times between which all records were kept."""
    found = list(filter(None, map(_WINDOW.fullmatch, source.cuts)))
    starts, ends = ([int(each[side]) for each in found if each[side]] for side in (1, 2))
    return max(starts, default=None), min(ends, default=None)


def shifted(cuts: tuple[str, ...], offset_ns: int) -> tuple[str, ...]:
    """A window moves with its records."""
    return tuple(
        re.sub(r"-?\d+", lambda time: str(int(time[0]) + offset_ns), cut) if _WINDOW.fullmatch(cut) else cut
        for cut in cuts
    )
