"""Keeps each source in one file only, so that no query counts it twice."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from spanfold.dataset.locator import find
from spanfold.dataset.store import Origin
from spanfold.readers.input.locate import natural_key


@dataclass(frozen=True)
class Verdict:
    """Why the rows of the file `key` must go, in favour of the file `rival`.

    moved: the rival holds them, and this file's input has gone. copy: the rival holds them.
    clash: the two share a source, and neither holds all of the other.
    """

    key: str
    rival: str
    cause: Literal["moved", "copy", "clash"]


def verdicts(origins: dict[str, Origin], fresh: Collection[str]) -> Iterator[Verdict]:
    """Older files come before the `fresh`; then go by name."""

    def priority(key: str) -> tuple[object, ...]:
        sources = origins[key].sources
        return key in fresh, len(sources), sum(map(len, sources.values())), natural_key(key)

    holders: dict[str, str] = {}
    full = {key: origin.sources for key, origin in origins.items() if not origin.duplicate}
    counts = Counter(source for sources in full.values() for source in sources)
    for key in sorted((key for key in full if any(counts[each] > 1 for each in full[key])), key=priority):
        mine = origins[key]
        rivals = list(dict.fromkeys(holders[source] for source in mine.sources if source in holders))
        theirs = [origins[rival] for rival in rivals]
        held, holds = _covers(theirs, mine), all(_covers([mine], each) for each in theirs)
        if holds and (not held or all(_has_gone(rival, origins[rival]) for rival in rivals)):
            yield from (Verdict(rival, key, _cause(rival, origins[rival])) for rival in rivals)
            holders |= dict.fromkeys(mine.sources, key)
        elif rivals:
            yield Verdict(key, rivals[0], _cause(key, mine) if held else "clash")


def orphans(origins: dict[str, Origin]) -> list[str]:
    """The files that were left empty for records that no file holds any longer."""
    holders = {source: each for each in origins.values() if not each.duplicate for source in each.sources}
    return [
        key
        for key, origin in origins.items()
        if origin.duplicate
        and not _covers((holders[each] for each in origin.sources if each in holders), origin)
    ]


def _covers(holders: Iterable[Origin], wanted: Origin) -> bool:
    """Whether the holders have each source of `wanted`, whole or cut no further than it is there."""
    held = {source: cuts for each in holders for source, cuts in each.sources.items()}
    return all(key in held and cuts[: len(held[key])] == held[key] for key, cuts in wanted.sources.items())


def _cause(key: str, origin: Origin) -> Literal["moved", "copy"]:
    return "moved" if _has_gone(key, origin) else "copy"


def _has_gone(key: str, origin: Origin) -> bool:
    try:
        return origin.locator is not None and find(origin.locator, key) is None
    except OSError:  # out of reach is not gone
        return False
