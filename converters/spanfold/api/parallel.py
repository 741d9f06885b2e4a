"""Reads many small files on several cores. Each is too small for its own reader to spread the work."""

import contextlib
import warnings
from collections.abc import Generator, Sequence
from pathlib import Path

import pyarrow as pa

from spanfold.errors import SpanfoldWarning
from spanfold.model.header import Header
from spanfold.model.profile import Profile, inputs_of, is_stored, scan, schema_of
from spanfold.readers import read_location
from spanfold.readers.input import Options
from spanfold.support.files import STANDARD_STREAM
from spanfold.support.workers import Processes, in_threads, jobs

# A worker takes as long to start as about 25 of the smallest files take to read.
LEAST_FILES = 48
_MOST_BYTES = 2 << 20
# These are read where they lie, and only as far as they are needed.
_STORED_SUFFIXES = (".parquet", ".arrow", ".feather", ".spanfold")

_Contents = tuple[Header, pa.Schema, frozenset[str], list[pa.RecordBatch]]


def read_in_workers(
    files: Sequence[str], format: str | None, options: Options
) -> Generator[Profile | None, None, None]:
    """The profile of each file, or None for the caller to read it: so errors and warnings arise as usual."""
    small = set(filter(_is_small, files))
    if jobs() == 1 or len(small) < LEAST_FILES:
        yield from [None] * len(files)
        return

    def read(file: str) -> Profile | None:
        contents = processes.call(_contents, (file, format, options)) if file in small else None
        if contents is None:
            return None
        header, schema, inputs, batches = contents
        return Profile(
            header,
            lambda *_: batches,
            schema=schema,
            rows=sum(map(len, batches)),
            inputs=inputs,
            counted=True,
        )

    with contextlib.closing(Processes(jobs(), calls_here=0)) as processes:
        yield from in_threads(read, files, 2 * jobs())


def _is_small(file: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if file != STANDARD_STREAM and not file.endswith(_STORED_SUFFIXES) and Path(file).is_file():
            return Path(file).stat().st_size <= _MOST_BYTES
    return False


def _contents(request: tuple[str, str | None, Options]) -> _Contents | None:
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(Exception):
        warnings.simplefilter("always", SpanfoldWarning)
        if not is_stored(profile := read_location(*request)):
            batches = list(scan(profile))
            return None if caught else (profile.header, schema_of(profile), inputs_of(profile), batches)
    return None
