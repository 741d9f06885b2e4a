"""What a profile holds, in a few lines."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, integers, is_any, valid
from spanfold.model.columns import DEVICE_WORK, VOCABULARY
from spanfold.model.header import Header, Source
from spanfold.model.profile import Profile, scan
from spanfold.support.figures import amount, percent
from spanfold.support.text import counted

_TRACKS_SHOWN = 40
_COLUMNS = ("kind", "role", "basis", "track_id", "launch_id", "start_ns", "duration_ns", "step")


def overview(profile: Profile) -> Iterator[tuple[str, str]]:
    """Lines of (label, text)."""
    kinds, work, per_track = Counter[str](), Counter[str](), Counter[int]()
    first, last, steps = int(INT64_MAX), int(NULL), set[int]()
    for batch in scan(profile, _COLUMNS):
        kinds.update({kind: int(is_any(batch["kind"], kind).sum()) for kind in VOCABULARY["kind"]})
        per_track.update(
            dict(
                zip(
                    *(a.tolist() for a in np.unique(integers(batch["track_id"]), return_counts=True)),
                    strict=True,
                )
            )
        )
        steps.update(np.unique(integers(batch["step"])).tolist())
        start = integers(batch["start_ns"])
        timed = (start != NULL) & ~is_any(batch["kind"], "other")
        first = min(first, int(start.min(initial=INT64_MAX, where=timed)))
        last = max(last, int((start + integers(batch["duration_ns"], 0)).max(initial=NULL, where=timed)))
        for role in DEVICE_WORK:
            rows = is_any(batch["role"], role) & is_any(batch["kind"], "span")
            work.update(
                {role: int(rows.sum()), f"linked {role}": int((rows & valid(batch["launch_id"])).sum())}
            )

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
            linked = work[f"linked {role}"]
            yield (
                "launches",
                f"{noun}: {linked:,} of {total:,} linked, {total - linked:,} with no recorded launch",
            )
    yield from _tracks(header, per_track)
    for source in header.sources:
        if source.metadata_repeats:
            yield "metadata", f"left out {counted(source.metadata_repeats, 'repeat')} of events already kept"
        yield from (("cut", cut) for cut in source.cuts)
        yield from (("warning", str(notice)) for notice in source.warnings)


def _source(source: Source) -> str:
    rank = "" if source.rank is None else f"rank {source.rank}"
    dialect = f" ({source.dialect})" if source.dialect else ""
    return ", ".join(filter(None, [source.producer + dialect, rank, source.name, f"id {source.id}"]))


class _Run(msgspec.Struct):
    """What a source's metadata may say of its run. The rest is an estimate's."""

    model: object = None
    threads: object = None
    unit: object = None
    step: object = None
    bubble: object = None


def _run(source: Source) -> _Run:
    try:
        return msgspec.json.decode(source.metadata or "{}", type=_Run)
    except (msgspec.DecodeError, RecursionError):
        return _Run()


def models(header: Header) -> set[str]:
    return {model for source in header.sources if isinstance(model := _run(source).model, str)}


def _facts(source: Source) -> Iterator[tuple[str, str]]:
    run = _run(source)
    for name, value in (("model", run.model), ("threads", run.threads)):
        if isinstance(value, str | int):
            yield name, str(value)
    if source.producer == "estimate" and isinstance(run.step, float) and isinstance(run.bubble, float):
        from spanfold.readers.estimate.units import time_scale

        scale = time_scale(str(run.unit))
        step, bubble = (
            amount(each * scale) if scale else f"{amount(each, 'cost')} {run.unit}"
            for each in (run.step, run.bubble)
        )
        yield "step", f"{step}, predicted"
        yield "bubble", bubble + (f", {percent(run.bubble / run.step)} of the step" if run.step else "")


def _tracks(header: Header, records: Counter[int]) -> Iterator[tuple[str, str]]:
    names = {track.id: track.name for track in header.tracks}
    used = [track for track in header.tracks if records[track.id]]
    for track in used[:_TRACKS_SHOWN]:
        process = "" if track.parent_id is None else f"{names.get(track.parent_id)} / "
        yield "track", f"{process}{track.name}: {counted(records[track.id], 'record')}"
    if len(used) > _TRACKS_SHOWN:
        yield "track", f"and {len(used) - _TRACKS_SHOWN:,} more"
