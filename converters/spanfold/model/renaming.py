"""Other names for a profile's tracks and records, such that things that were different stay so."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from spanfold.model.header import Source, Track
from spanfold.model.profile import Profile, derive, with_columns

_OWNER = re.compile(r'(?<="[pt]id":)"(?:[^"\\]|\\.)*"')


def replacing_words(words: Mapping[str, str]) -> Callable[[str], str]:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])")
    return functools.partial(pattern.sub, lambda found: words[found[0]])


def renamings(names: Iterable[str], rename: Callable[[str], str]) -> dict[str, str]:
    """The names that change, with their new ones. Those that were different stay so, by a number."""
    renamed = {name: rename(name) for name in sorted(set(names))}
    changed = {old: new for old, new in renamed.items() if old != new}
    taken, last = renamed.keys() - changed.keys(), dict[str, int]()
    for old, new in changed.items():
        while changed[old] in taken:
            last[new] = last.get(new, 1) + 1
            changed[old] = f"{new} ({last[new]})"
        taken.add(changed[old])
    return changed


def with_texts(profile: Profile, source: Callable[[Source], Source], rename: Callable[[str], str]) -> Profile:
    """The profile with each source changed, and each track renamed in the header and in the records."""
    header = profile.header
    # A cut may have dropped the track of a backlog's device.
    devices = [backlog.device for each in header.sources for backlog in each.backlogs]
    names = renamings([*devices, *(track.name for track in header.tracks)], rename)

    # A `pid` or `tid` is JSON, and may be text: Ray's is the address of a machine.
    quoted = (each[1:-1] for t in header.tracks for each in (t.pid, t.tid) if each.startswith('"'))
    ids = {f'"{old}"': msgspec.json.encode(new).decode() for old, new in renamings(quoted, rename).items()}

    def track(old: Track) -> Track:
        owner = {"pid": ids.get(old.pid, old.pid), "tid": ids.get(old.tid, old.tid)}
        return replace(old, name=names.get(old.name, old.name), labels=rename(old.labels), **owner)

    def declared(old: Source) -> Source:
        events = (_OWNER.sub(lambda found: ids.get(found[0], found[0]), each) for each in old.metadata_events)
        backlogs = (replace(each, device=names.get(each.device, each.device)) for each in old.backlogs)
        return source(
            replace(
                old, metadata_events=tuple(events if ids else old.metadata_events), backlogs=tuple(backlogs)
            )
        )

    sources, tracks = tuple(map(declared, header.sources)), tuple(map(track, header.tracks))
    changed = replace(header, sources=sources, tracks=tracks)
    return with_names(derive(profile, header=changed), ("process", "thread", "lane"), names)


def with_names(profile: Profile, columns: Sequence[str], names: Mapping[str, str]) -> Profile:
    """The profile with `renamings` applied to some columns of text."""

    def renamed(column: str, batch: pa.RecordBatch) -> pa.Array:
        texts = [names.get(text, text) for text in batch[column].dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(batch[column].indices, pa.array(texts, pa.string()))

    makers = {column: functools.partial(renamed, column) for column in columns}
    return with_columns(profile, makers, counted=True) if names else profile
