"""Reads many small files, for which the fixed cost of a profile is most of the work.

They go in groups. A group's Chrome traces pass through the timeline engine together, and many groups are
spread over worker processes.
"""

import contextlib
import itertools
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, SpanfoldWarning
from spanfold.model.columns import COMPACT, by_source
from spanfold.model.header import Header, Source
from spanfold.model.profile import Profile, inputs_of, is_stored, scan, schema_of
from spanfold.readers import formats, read_location
from spanfold.readers.chrome.reader import is_own, load_trace
from spanfold.readers.input import Options, opened
from spanfold.support.files import STANDARD_STREAM, identity
from spanfold.support.workers import Processes, in_threads, jobs
from spanfold.timeline import TimelineBuilder

GROUP_FILES = 64
_GROUP_BYTES, _MOST_STORED_BYTES = 4 << 20, 2 << 20
# With fewer bytes than this, workers take longer to start than they save.
WORTH_WORKERS_BYTES = 32 << 20
# About how many times as large as a compressed file its content is.
_EXPANSION = 10
# These are read where they lie, and only as far as they are needed.
_STORED_SUFFIXES = (".parquet", ".arrow", ".feather", ".spanfold")


class _Contents(NamedTuple):
    """A profile as a worker can send it."""

    header: Header
    schema: pa.Schema
    inputs: frozenset[str]
    batches: list[pa.RecordBatch]

    def profile(self) -> Profile:
        return Profile(
            self.header,
            lambda *_: self.batches,
            schema=self.schema,
            rows=sum(map(len, self.batches)),
            inputs=self.inputs,
            counted=True,
        )


def read_small(
    files: Sequence[str], format: str | None, options: Options
) -> Generator[Profile | None, None, None]:
    """The profile of each file, or None for the caller to read it: so errors and warnings arise as usual."""
    sizes = {file: size for file in files if (size := _small_size(file))}
    if len(sizes) < GROUP_FILES // 4:
        yield from [None] * len(files)
        return
    requests = ((group, format, options) for group in _groups(sizes))
    cores = jobs() if sum(sizes.values()) >= WORTH_WORKERS_BYTES else 1
    with contextlib.closing(Processes(cores, calls_here=0)) as processes:
        if cores > 1:
            groups = in_threads(lambda request: processes.call(_read_group, request), requests, cores)
        else:
            groups = (_read_group(request) for request in requests)
        with contextlib.closing(groups):
            results = itertools.chain.from_iterable(groups)
            for file in files:
                contents = next(results) if sizes.pop(file, None) else None
                yield contents.profile() if contents else None


def _small_size(file: str) -> int | None:
    if file == STANDARD_STREAM or file.endswith(_STORED_SUFFIXES):
        return None
    with contextlib.suppress(OSError, ValueError):
        if Path(file).is_file() and (size := Path(file).stat().st_size) <= _MOST_STORED_BYTES:
            return size * (_EXPANSION if file.endswith((".gz", ".zst")) else 1)
    return None


def _groups(sizes: dict[str, int]) -> list[list[str]]:
    groups, room = list[list[str]](), 0
    for file, size in sizes.items():
        if size > room or len(groups[-1]) == GROUP_FILES:
            groups, room = [*groups, []], _GROUP_BYTES
        groups[-1].append(file)
        room -= size
    return groups


def _read_group(request: tuple[list[str], str | None, Options]) -> list[_Contents | None]:
    files, format, options = request
    found: dict[str, _Contents] = {}
    if format in (None, "chrome"):
        with contextlib.suppress(Exception):
            found = dict(_traces(files))
    return [found.get(file) or _alone(file, format, options) for file in files]


def _traces(files: list[str]) -> Iterator[tuple[str, _Contents]]:
    """Those of `files` that are Chrome traces. None, if the engine has a warning: it names no source."""
    together, sources = TimelineBuilder(files[0]), dict[str, tuple[str, Source]]()
    for file in files:
        with contextlib.suppress(SpanfoldError), opened(file) as source:
            if formats.sure_of(source) != "chrome":
                continue
            timeline, described, metadata = load_trace(source, None)
            if not is_own(metadata) and described.id not in sources:
                together.extend(timeline, len(sources))
                sources[described.id] = file, replace(described, warnings=timeline.notices.all())
    if not sources:
        return
    profile = together.finish(*(source for _, source in sources.values()))
    if together.notices.all():
        return
    batches, tracks = defaultdict(list), defaultdict(list)
    for name, batch in by_source(scan(profile)):
        batches[name].append(batch)
    for track in profile.header.tracks:
        tracks[track.source_id].append(track)
    for name, (file, described) in sources.items():
        header, inputs = Header((described,), tuple(tracks[name])), frozenset(filter(None, [identity(file)]))
        yield file, _Contents(header, COMPACT, inputs, batches[name])


def _alone(file: str, format: str | None, options: Options) -> _Contents | None:
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(Exception):
        warnings.simplefilter("always", SpanfoldWarning)
        if not is_stored(profile := read_location(file, format, options)):
            batches = list(scan(profile))
            return (
                None if caught else _Contents(profile.header, schema_of(profile), inputs_of(profile), batches)
            )
    return None
