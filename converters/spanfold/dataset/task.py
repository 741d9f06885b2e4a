"""The conversion of one input, which may run in a worker process."""

import warnings
from dataclasses import dataclass, field
from pathlib import PurePath

import xxhash
from msgspec.structs import replace

from spanfold.api.files import reported, with_name
from spanfold.dataset import earlier, layout
from spanfold.dataset.locator import locator_of
from spanfold.dataset.store import NOTHING, Origin, Store, with_own_columns
from spanfold.edit.cut import cut
from spanfold.edit.cut.outcome import NothingKeptError
from spanfold.edit.cut.selection import Selection
from spanfold.edit.labels import labelled
from spanfold.edit.redact import redact
from spanfold.edit.where import NothingChosenError, Where, chosen
from spanfold.errors import SpanfoldError, SpanfoldWarning, warn
from spanfold.model import header
from spanfold.model.profile import Profile, derive
from spanfold.producers.private import without_private
from spanfold.producers.runs import file_of
from spanfold.readers import EmptyFileError, NotAProfileError, read_location, rocprof
from spanfold.readers.input import Options


@dataclass(frozen=True)
class Settings:
    """How each input is read and cut."""

    format: str | None
    strict: bool
    options: Options
    selection: Selection
    where: Where
    # Not in the `repr`, and so not in the stamp: other labels are no reason to convert an input again.
    labels: dict[str, str] = field(repr=False)
    redact: bool


@dataclass(frozen=True)
class Task:
    location: str
    absolute: str
    name: str
    directory: str
    key: str
    settings: Settings
    # The names of the input's files, where it is several in one folder. `location` is the first.
    parts: tuple[str, ...] = ()
    version: str = ""
    # The files that were made from this location, by key. There are several only after a kill.
    stored: dict[str, Origin] = field(default_factory=dict)
    # What the input gets if it is a new recording.
    serial: int = 1
    generation: int = 1

    @property
    def stamp(self) -> str:
        """A value that changes whenever converting the input again might give another result."""
        stamped = (self.version, self.settings, header.MAJOR, header.MINOR)
        return xxhash.xxh3_64_hexdigest(ascii(stamped).encode())

    @property
    def earlier_keys(self) -> dict[str, str]:
        """Where each stored file goes if the input is now another recording."""
        return {
            key: layout.earlier_key(key, each.generation, each.stamp) for key, each in self.stored.items()
        }


@dataclass(frozen=True)
class Outcome:
    warnings: tuple[str, ...] = ()
    error: str = ""
    # The error is that the input is some other kind of file.
    foreign: bool = False
    # The input has no run that `where` asks for.
    unwanted: bool = False


def convert(task: Task) -> Outcome:
    error, foreign = "", False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", SpanfoldWarning)
        try:
            _convert(task)
        except NothingChosenError:
            return Outcome(unwanted=True)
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
    """An earlier recording is moved aside before its file is replaced, so a kill loses nothing."""
    settings, store = task.settings, Store(task.directory)
    whole = chosen(with_name(_read(task), task.location, task.name), settings.where)
    labels = _labels(task, whole)
    whole = labelled(whole, labels)
    same = {
        key: each
        for key, each in task.stored.items()
        if (each.labels == labels or earlier.was_cut_short(each, task.location, whole))
        and each.sources
        and earlier.is_same_recording(each, task.location, whole)
    }
    first: Origin | Task = next(iter(same.values()), task)
    profile = _cut(whole, settings.selection) if settings.selection.words() else whole
    profile = _redacted(profile, task.name) if settings.redact else without_private(profile)
    sources = tuple(replace(each, serial=first.serial) for each in profile.header.sources)
    origin = Origin(
        task.name.encode(),
        task.stamp,
        {each.id: each.cuts for each in sources},
        locator=locator_of(task.absolute, hidden=settings.redact),
        version=task.version,
        content=earlier.content_if_unfinished(task.location, task.parts, task.version, whole),
        labels=labels,
        serial=first.serial,
        generation=first.generation,
        redacted=settings.redact,
    )
    kept = [
        key for key, each in task.stored.items() if each.sources and not each.duplicate and key not in same
    ]
    for key in kept:
        store.move(key, task.earlier_keys[key])
    profile = with_own_columns(derive(profile, header=replace(profile.header, sources=sources)))
    store.put(task.key, profile, origin, like=task.earlier_keys[kept[0]] if kept else None)
    for key in task.stored.keys() - {task.key, *kept}:
        store.remove(key)


def _read(task: Task) -> Profile:
    location, settings = task.location, task.settings
    if task.parts:
        profile = rocprof.read_directory(str(PurePath(location).parent), settings.options, sorted(task.parts))
    else:
        profile = read_location(location, settings.format, settings.options)
    return reported(location, profile, settings.strict)


def _labels(task: Task, profile: Profile) -> dict[str, str]:
    """An untouched input keeps its labels, and so does the same recording if it is given none."""
    for each in task.stored.values():
        if earlier.is_untouched(each, task.version, profile) or (
            each.labels
            and not task.settings.labels
            and earlier.is_same_recording(each, task.location, labelled(profile, each.labels))
        ):
            return each.labels
    return task.settings.labels


def _redacted(profile: Profile, name: str) -> Profile:
    """Redaction numbers the inputs of one profile, and these must differ from those of the other files."""
    profile = redact(profile)
    sources = (
        replace(each, name=name + each.name.removeprefix(file_of(each))) for each in profile.header.sources
    )
    return derive(profile, header=replace(profile.header, sources=tuple(sources)))


def _cut(profile: Profile, selection: Selection) -> Profile:
    """That one file of many has nothing to keep is no error, and that it lacks other ranks is no news."""
    if selection.ranks is not None:
        present = {each.rank for each in profile.header.sources if each.rank is not None}
        wanted = [range(rank, rank + 1) for rank in present if any(rank in each for each in selection.ranks)]
        if not wanted:
            return NOTHING
        selection = selection._replace(ranks=wanted)
    try:
        return cut(profile, **selection._asdict())
    except NothingKeptError as nothing:
        warn(str(nothing))
        return NOTHING
