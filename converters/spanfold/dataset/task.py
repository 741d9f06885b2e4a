"""The conversion of one input, which runs in a worker process."""

import warnings
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import xxhash
from msgspec.structs import replace

from spanfold.api import read_files
from spanfold.dataset.store import NOTHING, Origin, Store, with_own_columns
from spanfold.dataset.trail import trail_of
from spanfold.edit.cut import cut
from spanfold.edit.cut.outcome import NothingKeptError
from spanfold.edit.cut.selection import Selection, checked
from spanfold.errors import SpanfoldError, SpanfoldWarning, warn
from spanfold.model import header
from spanfold.model.profile import Profile, derive
from spanfold.readers import FORMATS, EmptyFileError, NotAProfileError
from spanfold.readers.input import Options
from spanfold.support import s3
from spanfold.support.files import reading

# The arguments of `cut`, in the order of a selection's fields.
_CUTS = ("window_ns", "steps", "ranks", "tracks", "categories", "drop_python", "drop_args", "min_duration_ns")


@dataclass(frozen=True)
class Settings:
    """How each input is read and cut."""

    format: str | None
    strict: bool
    options: Options
    selection: Selection


@dataclass(frozen=True)
class Task:
    location: str
    absolute: str
    name: str
    directory: str
    key: str
    settings: Settings
    stamp: str = ""


@dataclass(frozen=True)
class Outcome:
    warnings: tuple[str, ...] = ()
    error: str = ""
    # The error is that the input is some other kind of file.
    foreign: bool = False


def settings_of(format: str | None, strict: bool, options: Options, **cuts: Any) -> Settings:
    """Refuses here, once, what every worker would. `cuts` are arguments of `cut`."""
    if format is not None and format not in FORMATS:
        raise SpanfoldError(f"unknown input format {format!r}; choose one of {', '.join(FORMATS)}")
    given: list[Any] = [cuts.get(name, False if name.startswith("drop") else None) for name in _CUTS]
    return Settings(format, strict, options, checked(*given))


def stamp(location: str, settings: Settings) -> str:
    """A value that changes whenever converting `location` again might give another result."""
    with reading(location):
        if s3.is_url(location):
            version: object = s3.version(location)
        else:
            path = Path(location)
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            version = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return xxhash.xxh3_64_hexdigest(ascii((version, settings, header.MAJOR, header.MINOR)).encode())


def convert(task: Task) -> Outcome:
    error, foreign = "", False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", SpanfoldWarning)
        try:
            _convert(task)
        except SpanfoldError as refusal:
            error, foreign = _about(task, refusal), _is_foreign(task, refusal)
        except Exception as fault:  # not even a bug may stop the other files
            error = _about(task, f"{fault!r}; convert this file alone to see more")
    return Outcome(tuple(_about(task, each.message) for each in caught), error, foreign)


def _is_foreign(task: Task, refusal: SpanfoldError) -> bool:
    """A rank that crashes leaves an empty trace."""
    crashed = isinstance(refusal, EmptyFileError) and ".json" in PurePath(task.location).suffixes
    return isinstance(refusal, NotAProfileError) and not crashed


def _about(task: Task, message: object) -> str:
    return f"{task.location}: {str(message).removeprefix(f'{task.location}: ')}"


def _convert(task: Task) -> None:
    settings, named = task.settings, [task.location]
    profile = read_files(named, named, settings.format, settings.strict, settings.options)
    if settings.selection.words():
        profile = _cut(profile, settings.selection)
    sources = tuple(replace(each, name=each.name or task.name) for each in profile.header.sources)
    stored = with_own_columns(derive(profile, header=replace(profile.header, sources=sources)))
    cuts = {each.id: each.cuts for each in sources}
    origin = Origin(task.name.encode(), task.stamp, cuts, trail=trail_of(task.absolute))
    Store(task.directory).put(task.key, stored, origin)


def _cut(profile: Profile, selection: Selection) -> Profile:
    """That one file of many has nothing to keep is no error, and that it lacks other ranks is no news."""
    if selection.ranks is not None:
        present = {each.rank for each in profile.header.sources if each.rank is not None}
        wanted = [range(rank, rank + 1) for rank in present if any(rank in each for each in selection.ranks)]
        if not wanted:
            return NOTHING
        selection = selection._replace(ranks=wanted)
    try:
        return cut(profile, **dict[str, Any](zip(_CUTS, selection, strict=True)))
    except NothingKeptError as nothing:
        warn(str(nothing))
        return NOTHING
