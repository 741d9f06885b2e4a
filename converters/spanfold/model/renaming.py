"""Other names for a profile's tracks and records, such that things that were different stay so."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from spanfold.model.columns import Bounds
from spanfold.model.header import Source, Track
from spanfold.model.profile import Profile, derive, known_rows, scan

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
    names = renamings((track.name for track in header.tracks), rename)

    # A `pid` or `tid` is JSON, and may be text: Ray's is the address of a machine.
    quoted = (each[1:-1] for t in header.tracks for each in (t.pid, t.tid) if each.startswith('"'))
    ids = {f'"{old}"': msgspec.json.encode(new).decode() for old, new in renamings(quoted, rename).items()}

    def track(old: Track) -> Track:
        owner = {"pid": ids.get(old.pid, old.pid), "tid": ids.get(old.tid, old.tid)}
        return replace(old, name=names.get(old.name, old.name), labels=rename(old.labels), **owner)

    def declared(old: Source) -> Source:
        events = (_OWNER.sub(lambda found: ids.get(found[0], found[0]), each) for each in old.metadata_events)
        return source(replace(old, metadata_events=tuple(events)))

    sources, tracks = tuple(map(declared, header.sources)), tuple(map(track, header.tracks))
    changed = replace(header, sources=sources, tracks=tracks)
    return with_names(derive(profile, header=changed), ("process", "thread", "lane"), names)


def with_names(profile: Profile, columns: Sequence[str], names: Mapping[str, str]) -> Profile:
    """The profile with `renamings` applied to some columns of text."""

    def scanner(wanted: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(profile, wanted, within):
            for column in set(columns).intersection(wanted):
                old = batch[column]
                texts = pa.array([names.get(text, text) for text in old.dictionary.to_pylist()], pa.string())
                new = pa.DictionaryArray.from_arrays(old.indices, texts)
                batch = batch.set_column(wanted.index(column), column, new)
            yield batch

    return derive(profile, scanner=scanner, rows=known_rows(profile), counted=True) if names else profile
