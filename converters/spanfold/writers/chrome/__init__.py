"""Chrome trace JSON, an event a line.

One Chrome trace is written as it was read. Any other profile has what `readers.chrome.restore` needs to read
it back: a first top-level key with its header, and a key on each event. That holds the whole record in a
drawing of totals, and in a timeline only the mark (`slices.details.marks`).
"""

import contextlib
from typing import Any, BinaryIO

import msgspec

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, integers, valid
from spanfold.model.header import Source, header_to_json
from spanfold.model.json_text import raw_members
from spanfold.model.profile import Profile, scan
from spanfold.model.tracks import DERIVED_STEPS
from spanfold.support import workers
from spanfold.support.text import counted
from spanfold.support.viewers import CUTS_KEY, HEADER_KEY, KEY
from spanfold.writers.chrome.events import COLUMNS, Encoder, is_chrome_trace
from spanfold.writers.chrome.threads import NumberedThreads, WrittenThreads
from spanfold.writers.flame.drawing import ORIGINAL, Drawing
from spanfold.writers.slices import arrows, details, lanes

# Viewers parse `ts` as a float, which is exact to the nanosecond below 10**15. The base is rounded this
# coarsely so that the ranks of one job share it, for tools that ignore it.
_BASE_STEP_NS = 10**14
_NUMBERED = (*lanes.COLUMNS, "id", "value")


def write(profile: Profile, sink: BinaryIO) -> None:
    header, as_read = profile.header, _can_go_as_read(profile)
    launches = arrows.Arrows()
    first, last, records, unjoined = INT64_MAX, 0, 0, 0
    for batch in scan(profile, ["start_ns", "flow_id", *(["origin_id"] if as_read else arrows.COLUMNS)]):
        unjoined += int((valid(batch["origin_id"]) & ~valid(batch["flow_id"])).sum())
        first = min(first, int(integers(batch["start_ns"], INT64_MAX).min()))
        last = max(last, int(integers(batch["start_ns"]).max()))
        records += batch.num_rows
        if not as_read and not isinstance(profile, Drawing):  # release 1.0 takes no other events there
            launches.add(batch)
    launches.finish(with_flows=False)
    base = 0 if first == INT64_MAX else first // _BASE_STEP_NS * _BASE_STEP_NS
    if last - base > INT64_MAX:
        raise SpanfoldError("the profile's times lie centuries apart; keep one stretch of them with --window")

    threads: WrittenThreads | NumberedThreads
    members: dict[str, Any]
    if as_read:
        threads, columns = WrittenThreads(header, base), list(COLUMNS)
        source = header.sources[0]
        members = {**raw_members(source.metadata or "{}")}
        if source.cuts:
            members[CUTS_KEY] = Source(cuts=source.cuts, backlogs=source.backlogs)
    elif isinstance(profile, Drawing):
        threads = NumberedThreads(header, profile.tracks_of_totals)
        columns = [*COLUMNS, *_NUMBERED, *details.DRAWING_COLUMNS, ORIGINAL]
        members = {KEY: {"records": records, "header": msgspec.Raw(header_to_json(profile.original.header))}}
    else:
        threads, columns = NumberedThreads(header), [*COLUMNS, *_NUMBERED, *details.TIMELINE_COLUMNS]
        members = {HEADER_KEY: msgspec.Raw(header_to_json(header))}
    members |= {"baseTimeNanoseconds": base, "traceEvents": []}
    sink.write(msgspec.json.format(msgspec.json.encode(members), indent=0).removesuffix(b"]}"))
    declarations = threads.declarations()
    sink.write(declarations[1:])
    skip = 0 if declarations else 1  # every event brings the comma before it
    encoder = Encoder(header, base, launches, as_read)
    placed = map(threads.place, scan(profile, columns))
    with contextlib.closing(workers.in_threads(encoder.encode, placed, workers.jobs())) as texts:
        for text in texts:
            sink.write(text[skip:])
            skip = 0
    if isinstance(threads, NumberedThreads):
        sink.write(threads.declarations_of_lanes())
    sink.write(b"\n]}\n")
    if unjoined:
        warn(
            f"Chrome viewers will not draw {counted(unjoined, 'arrow')} with no flow_id; Perfetto output does"
        )


def _can_go_as_read(profile: Profile) -> bool:
    sources, tracks = profile.header.sources, profile.header.tracks
    if len(sources) != 1 or not is_chrome_trace(sources[0]) or isinstance(profile, Drawing):
        return False
    # Back from Perfetto, a trace has no phases, and launches in place of the flows that gave them.
    return all(track.name != DERIVED_STEPS for track in tracks) and not any(
        (valid(batch["launch_id"]) & ~valid(batch["correlation_id"]) & ~valid(batch["phase"])).any()
        for batch in scan(profile, ["launch_id", "correlation_id", "phase"])
    )
