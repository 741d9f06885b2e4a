"""What a profile holds, in a few lines."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any, valid
from spanfold.model.columns import DEVICE_WORK, VOCABULARY
from spanfold.model.header import Header, Source
from spanfold.model.profile import Profile, scan
from spanfold.producers.facts import facts
from spanfold.producers.private import host_names
from spanfold.support.figures import amount, percent
from spanfold.support.text import counted, listed

_TRACKS_SHOWN = 40
_VALUES_SHOWN = 1000
_COLUMNS = ("kind", "role", "basis", "track_id", "launch_id", "start_ns", "duration_ns", "step")
_FACTS = {
    "world_size": "job ranks",
    "device": "device",
    "model": "model",
    "build": "build",
    "settings": "settings",
}
_DECLARATIONS = [f"{level}_{what}" for level in ("process", "thread") for what in ("name", "sort_index")]


def overview(profile: Profile) -> Iterator[tuple[str, str]]:
    """Lines of (label, text)."""
    kinds, work, linked, per_track = Counter[str](), Counter[str](), Counter[str](), Counter[int]()
    first, last, steps = int(INT64_MAX), int(NULL), set[int]()
    for batch in scan(profile, _COLUMNS):
        kinds.update({kind: int(is_any(batch["kind"], kind).sum()) for kind in VOCABULARY["kind"]})
        per_track.update({n["values"]: n["counts"] for n in batch["track_id"].value_counts().to_pylist()})
        steps.update(np.unique(integers(batch["step"])).tolist())
        start = integers(batch["start_ns"])
        timed = (start != NULL) & ~is_any(batch["kind"], "other")
        first = min(first, int(start.min(initial=INT64_MAX, where=timed)))
        last = max(last, int((start + integers(batch["duration_ns"], 0)).max(initial=NULL, where=timed)))
        for role in DEVICE_WORK:
            rows = is_any(batch["role"], role) & is_any(batch["kind"], "span")
            work[role] += int(rows.sum())
            linked[role] += int((rows & valid(batch["launch_id"])).sum())

    header = profile.header
    yield "format", header.format_version
    for source in header.sources:
        yield "source", _source(source)
    yield from dict.fromkeys(fact for source in header.sources for fact in _facts(source))
    yield "records", ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count) or "none"
    if first <= last:
        unix = all(source.clock == "unix" for source in header.sources) and first > 0
        date = f" ({datetime.fromtimestamp(first // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC)" if unix else ""
        yield "time", f"{(last - first) / 1e6:,.3f} ms from {first} ns{date}"
    if steps := steps - {int(NULL)}:
        yield "steps", f"{len(steps):,} ({min(steps)} to {max(steps)})"
    for role, noun in zip(DEVICE_WORK, ("kernel", "copy or fill", "other device span"), strict=True):
        if total := work[role]:
            unlinked = f"{total - linked[role]:,} with no recorded launch"
            yield "launches", f"{noun}: {linked[role]:,} of {total:,} linked, {unlinked}"
    yield from _tracks(header, per_track)
    yield from dict.fromkeys(("cut", cut) for source in header.sources for cut in source.cuts)
    for source in header.sources:
        yield from (("warning", str(notice)) for notice in source.warnings)


def rest_of_header(header: Header) -> Iterator[tuple[str, str]]:
    """What `overview` leaves out, so that people can see what they would pass on with a stored profile.

    Each key of the metadata has a line, with the different values that the sources have under it.
    """
    yield from (("labels", text) for text in dict.fromkeys(each.labels for each in header.sources) if text)
    if hosts := list(host_names(header)):
        yield "host", ", ".join(host for host in hosts if not any(h.startswith(f"{host}.") for h in hosts))
    values: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for source in header.sources:
        events = ((str(each.get("name")), each.get("args")) for each in map(_members, source.metadata_events))
        others = (event for event in events if event[0] not in _DECLARATIONS)
        for key, value in (*_members(source.metadata).items(), *others):
            for place, text in _leaves(value):
                values[key][place][text] = None
    for key, places in values.items():
        parts = (f"{place} {listed(list(texts), _VALUES_SHOWN)}".strip() for place, texts in places.items())
        yield "metadata", f"{key}: {'; '.join(parts)}"
    if repeats := sum(source.metadata_repeats for source in header.sources):
        yield "metadata", f"left out {counted(repeats, 'repeat')} of events already kept"


def _members(text: str) -> dict[str, Any]:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return {}


def _leaves(value: Any) -> Iterator[tuple[str, str]]:
    """Each number or text in a JSON value, after the keys that lead to it."""
    pending = [("", value)]
    while pending:
        place, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{place}.{key}".removeprefix("."), each) for key, each in reversed(value.items())]
        elif isinstance(value, list):
            pending += [(place, each) for each in reversed(value)]
        else:
            yield place, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _source(source: Source) -> str:
    rank = "" if source.rank is None else f"rank {source.rank}"
    dialect = f" ({source.dialect})" if source.dialect else ""
    return ", ".join(filter(None, [source.producer + dialect, rank, source.name, f"id {source.id}"]))


def models(header: Header) -> set[str]:
    return {model for source in header.sources if (model := facts(source).model)}


def _facts(source: Source) -> Iterator[tuple[str, str]]:
    known = facts(source)._asdict()
    yield from ((label, str(known[name])) for name, label in _FACTS.items() if known[name])
    run = _members(source.metadata) if source.producer == "estimate" else {}
    if isinstance(step := run.get("step"), float) and isinstance(bubble := run.get("bubble"), float):
        from spanfold.readers.estimate.units import time_scale

        scale = time_scale(str(run.get("unit")))
        step_text, bubble_text = (
            amount(each * scale) if scale else f"{amount(each, 'cost')} {run.get('unit')}"
            for each in (step, bubble)
        )
        yield "step", f"{step_text}, predicted"
        yield "bubble", bubble_text + (f", {percent(bubble / step)} of the step" if step else "")


def _tracks(header: Header, records: Counter[int]) -> Iterator[tuple[str, str]]:
    names = {track.id: track.name for track in header.tracks}
    used = [track for track in header.tracks if records[track.id]]
    for track in used[:_TRACKS_SHOWN]:
        process = "" if track.parent_id is None else f"{names.get(track.parent_id)} / "
        yield "track", f"{process}{track.name}: {counted(records[track.id], 'record')}"
    if len(used) > _TRACKS_SHOWN:
        yield "track", f"and {len(used) - _TRACKS_SHOWN:,} more"
