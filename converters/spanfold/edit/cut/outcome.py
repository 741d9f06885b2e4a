"""What a cut says of itself: the new header, its warnings, and why it kept nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from spanfold.edit.cut.plan import Contents, Plan
from spanfold.edit.cut.pushdown import starts_of
from spanfold.edit.cut.selection import COLUMNS, Selection, joined, matches, spelled, track_names
from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any
from spanfold.model.header import Backlog, Header, Notice, Source, Track, source_title
from spanfold.model.profile import Profile, scan
from spanfold.support.text import exact_time, listed

_EXCEEDED = "after the cut, a record's parts add up to more than it does; its self time is left unknown"


class NothingKeptError(SpanfoldError):
    """The options are sound, and no record passes them."""


def recorded(header: Header, selection: Selection, backlogs: Mapping[str, list[Backlog]]) -> Header:
    def marked(source: Source) -> Source:
        waits = (*source.backlogs, *backlogs.get(source.id, ()))
        return replace(source, cuts=(*source.cuts, *selection.words()), backlogs=waits)

    return replace(header, sources=tuple(map(marked, header.sources)))


def pruned(header: Header, plan: Plan) -> Header:
    """Without the sources and tracks that have no record left, and with a warning where parts exceed."""
    used = plan.kept.tracks | {track.parent_id for track in header.tracks if track.id in plan.kept.tracks}
    tracks = tuple(track for track in header.tracks if track.id in used)
    gone = set(map(_owner, header.tracks)) - set(map(_owner, tracks))

    def rest(source: Source) -> Source:
        if count := plan.exceeded[source.id]:
            notice = Notice("parts-exceed-parent", _EXCEEDED, count=count)
            warn(f"{source_title(source)}: {notice}")
            source = replace(source, warnings=(*source.warnings, notice))
        events = (each for each in source.metadata_events if (source.id, *_declared(each)) not in gone)
        return replace(source, metadata_events=tuple(events))

    sources = tuple(rest(each) for each in header.sources if each.id in plan.sources)
    return replace(header, sources=sources, tracks=tracks)


def _owner(track: Track) -> tuple[str, ...]:
    """A trace's id is the same whether it is written as a number or as text."""
    process = track.source_id, track.pid.strip('"')
    return process if track.parent_id is None else (*process, track.tid.strip('"'))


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


def warn_of_gaps(header: Header, selection: Selection, plan: Plan) -> None:
    """Tell of each thing that was asked for and is not in the result, and of sources that are gone."""
    kept = plan.kept
    names = {name for track, each in track_names(header).items() if track.id in kept.tracks for name in each}
    missing = [
        *(f"step {spelled([each])}" for each in _lacking(selection.steps, kept.steps)),
        *(f"track {each!r}" for each in selection.tracks or () if not matches(each, *names)),
        *(f"category {each!r}" for each in selection.categories or () if not matches(each, *kept.categories)),
    ]
    if missing:
        warn(f"the cut keeps nothing of {listed(missing)}")
    if gone := [each.name or source_title(each) for each in header.sources if each.id not in plan.sources]:
        why = "; a window holds no totals, and counts from the first record of all"
        warn(f"the cut keeps nothing of {listed(gone)}{why if selection.window_ns else ''}")


def warn_of_missing_ranks(header: Header, selection: Selection) -> None:
    ranks = _ranks(header)
    if missing := _lacking(selection.ranks, ranks):
        warn(f"there is no rank {spelled(missing)}; the profile has {_numbers('ranks', ranks)}")


def _lacking(asked: list[range] | None, present: set[int]) -> list[range]:
    return [each for each in asked or () if not any(number in each for number in present)]


def _ranks(header: Header) -> set[int]:
    return {source.rank for source in header.sources if source.rank is not None}


def _numbers(noun: str, numbers: Iterable[int]) -> str:
    return _names(noun, [spelled([each]) for each in joined(range(n, n + 1) for n in numbers)])


def _names(noun: str, names: Iterable[str]) -> str:
    found = list(dict.fromkeys(names))
    return f"{noun} {listed(found, 30)}" if found else f"no {noun}"


def nothing_kept(profile: Profile, selection: Selection) -> SpanfoldError:
    """The refusal, with what there is to choose from for each option that was given."""
    whole, first, last, longest = Contents(), int(INT64_MAX), int(NULL), 0
    for batch in scan(profile, COLUMNS) if selection.splits_sources else ():
        whole.add(batch, ~is_any(batch["kind"], "flow"))
        start, duration = starts_of(batch), integers(batch["duration_ns"], 0)
        first, longest = min(first, int(start.min())), max(longest, int(duration.max()))
        last = max(last, int(np.max(start + duration, initial=NULL, where=start != INT64_MAX)))
    used = [names[-1] for track, names in track_names(profile.header).items() if track.id in whole.tracks]
    times = f"times 0..{exact_time(last - first)}" if first <= last else "no times, only totals or cycles"
    offers = (
        selection.ranks and _numbers("ranks", _ranks(profile.header)),
        selection.steps and _numbers("steps", whole.steps),
        selection.window_ns and times,
        selection.tracks and _names("tracks", used),
        (selection.categories or selection.drop_python) and _names("categories", sorted(whole.categories)),
        selection.min_duration_ns and f"durations up to {exact_time(longest)}",
    )
    asked, there = "; ".join(selection.words()), "; ".join(each for each in offers if isinstance(each, str))
    return NothingKeptError(f"the cut ({asked}) keeps nothing: the profile has {there}")
