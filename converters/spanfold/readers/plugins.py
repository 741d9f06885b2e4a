"""Readers that other packages add, through the entry-point group `spanfold.readers`.

An entry point names an object with `recognise(head: bytes) -> bool` and `read(file: BinaryIO) -> Profile`.
"""

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldError, warn
from spanfold.readers.input import Input

if TYPE_CHECKING:
    from spanfold.model.profile import Profile


def installed() -> dict[str, EntryPoint]:
    return {
        entry.name: entry for entry in sorted(entry_points(group="spanfold.readers"), key=lambda e: e.name)
    }


def recognising(source: Input) -> EntryPoint | None:
    """The first reader, by name, to claim `source`. One broken package does not keep others from reading."""
    for entry in installed().values():
        try:
            if entry.load().recognise(source.head):
                return entry
        except Exception as error:
            warn(f"{_title(entry)} was left out, as it failed with {error!r}; upgrade or remove it")
    return None


def read(entry: EntryPoint, source: Input) -> "Profile":
    from spanfold.model.profile import Profile

    try:
        with source.local_path().open("rb") as file:
            profile = entry.load().read(file)
    except SpanfoldError as error:
        raise source.error(str(error).removeprefix(f"{source.name}: ")) from error
    except Exception as error:
        raise source.error(f"{_title(entry)} failed with {error!r}; check the file") from error
    if not isinstance(profile, Profile):
        raise source.error(f"{_title(entry)} returned no Profile; report it to that package")
    return profile


def _title(entry: EntryPoint) -> str:
    return f"the reader {entry.name!r} ({entry.value})"
