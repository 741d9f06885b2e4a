"""What a cut says of itself: the new header, its warnings, and why it kept nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from spanfold.edit.cut.plan import Plan
from spanfold.edit.cut.pushdown import starts_of
from spanfold.edit.cut.selection import COLUMNS, Selection, joined, matches, spelled, track_names
from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any
from spanfold.model.header import Header, Notice, Source, Track, source_title
from spanfold.model.profile import Profile, scan
from spanfold.support.text import exact_time, listed


class NothingKeptError(SpanfoldError):
    """The options are sound, and no record passes them."""


def recorded(header: Header, selection: Selection, backlogs: Mapping[str, list[str]]) -> Header:
    sources = (
        replace(each, cuts=(*each.cuts, *selection.words(), *backlogs.get(each.id, ())))
        for each in header.sources
    )
    return replace(header, sources=tuple(sources))


def pruned(header: Header, plan: Plan) -> Header:
    """Without the sources and tracks that have no record left."""
    used = plan.tracks | {track.parent_id for track in header.tracks if track.id in plan.tracks}
    owners: dict[str, dict[tuple[str, ...], bool]] = {source.id: {} for source in header.sources}
    for track in header.tracks:
        known, owner = owners.get(track.source_id, {}), _owner(track)
        known[owner] = known.get(owner, False) or track.id in used
    sources = [
        replace(
            s, metadata_events=tuple(e for e in s.metadata_events if owners[s.id].get(_declared(e), True))
        )
        for s in header.sources
        if s.id in plan.sources
    ]
    return replace(header, sources=tuple(sources), tracks=tuple(t for t in header.tracks if t.id in used))


def _owner(track: Track) -> tuple[str, ...]:
    """A trace's id is the same whether it is written as a number or as text."""
    return tuple(
        text.strip('"') for text in ([track.pid] if track.parent_id is None else [track.pid, track.tid])
    )


class _Declaration(msgspec.Struct):
    name: Any = ""
    pid: Any = ""
    tid: Any = ""


def _declared(text: str) -> tuple[str, ...]:
    """The process or thread that a metadata event is about."""
    try:
        event = msgspec.json.decode(text, type=_Declaration)
    except msgspec.DecodeError:
        return ()
    level = str(event.name).partition("_")[0]
    return {"process": (str(event.pid),), "thread": (str(event.pid), str(event.tid))}.get(level, ())


def with_exceeded(header: Header, counts: Mapping[str, int]) -> Header:
    def noted(source: Source) -> Source:
        message = "after the cut, a record's parts add up to more than it does; its self time is left unknown"
        notice = Notice("parts-exceed-parent", message, count=counts[source.id])
        warn(f"{source_title(source)}: {notice}")
        return replace(source, warnings=(*source.warnings, notice))

    return replace(header, sources=tuple(noted(s) if s.id in counts else s for s in header.sources))


def warn_of_gaps(header: Header, selection: Selection, plan: Plan) -> None:
    """Tell of each thing that was asked for and is not in the result, and of sources that are gone."""
    names = {name for track, each in track_names(header).items() if track.id in plan.tracks for name in each}
    steps = [each for each in selection.steps or () if not any(step in each for step in plan.steps)]
    missing = [
        *(f"step {spelled([each])}" for each in steps),
        *(f"track {each!r}" for each in selection.tracks or () if not matches(each, *names)),
        *(f"category {each!r}" for each in selection.categories or () if not matches(each, *plan.categories)),
    ]
    if missing:
        warn(f"the cut keeps nothing of {listed(missing)}")
    if gone := [each.name or source_title(each) for each in header.sources if each.id not in plan.sources]:
        why = (
            "; a window holds no totals, and counts from the first record of all" if selection.window else ""
        )
        warn(f"the cut keeps nothing of {listed(gone)}{why}")


def warn_of_missing_ranks(header: Header, selection: Selection) -> None:
    ranks = _ranks(header)
    if missing := [each for each in selection.ranks or () if not any(rank in each for rank in ranks)]:
        warn(f"there is no rank {spelled(missing)}; the profile has {_numbers('ranks', ranks)}")


def _ranks(header: Header) -> set[int]:
    return {source.rank for source in header.sources if source.rank is not None}


def _numbers(noun: str, numbers: Iterable[int]) -> str:
    return _names(noun, [spelled([each]) for each in joined(range(n, n + 1) for n in numbers)])


def _names(noun: str, names: Iterable[str]) -> str:
    found = list(dict.fromkeys(names))
    return f"{noun} {listed(found, 30)}" if found else f"no {noun}"


def nothing_kept(profile: Profile, selection: Selection) -> SpanfoldError:
    """The refusal, with what there is to choose from for each option that was given."""
    steps, tracks, categories = set[int](), set[int](), set[str]()
    first, last, longest = int(INT64_MAX), int(NULL), 0
    for batch in scan(profile, COLUMNS) if selection.splits_sources else ():
        steps.update(batch["step"].unique().drop_null().to_pylist())
        tracks.update(batch["track_id"].unique().to_pylist())
        categories.update(
            batch["category"].filter(~is_any(batch["kind"], "flow")).unique().drop_null().to_pylist()
        )
        start, duration = starts_of(batch), integers(batch["duration_ns"], 0)
        first, longest = min(first, int(start.min())), max(longest, int(duration.max()))
        last = max(last, int(np.max(start + duration, initial=NULL, where=start != INT64_MAX)))
    used = [names[-1] for track, names in track_names(profile.header).items() if track.id in tracks]
    times = f"times 0..{exact_time(last - first)}" if first <= last else "no times, only totals or cycles"
    offers = (
        selection.ranks and _numbers("ranks", _ranks(profile.header)),
        selection.steps and _numbers("steps", steps),
        selection.window and times,
        selection.tracks and _names("tracks", used),
        (selection.categories or selection.drop_python) and _names("categories", sorted(categories)),
        selection.min_duration and f"durations up to {exact_time(longest)}",
    )
    there = "; ".join(each for each in offers if isinstance(each, str))
    return NothingKeptError(
        f"the cut ({'; '.join(selection.words())}) keeps nothing: the profile has {there}"
    )
