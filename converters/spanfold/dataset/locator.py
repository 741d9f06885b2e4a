"""Finds an input again without storing its path, which would put user names into files that get shared.

A locator has one byte of hash for each step of the path. That says next to nothing by itself, but on the
machine that has the input it rules out nearly every entry of each directory. The hash of the whole path,
which names the dataset's file, then picks among those that are left.
"""

import os
from pathlib import Path

import msgspec
import xxhash

from spanfold.dataset import layout
from spanfold.support import s3


class Locator(msgspec.Struct, frozen=True):
    # The file system's root or drive. An object's URL is kept whole, since a bucket may not be listed.
    start: str
    steps: bytes
    # A hash of the directory that holds the input.
    folder: str


def locator_of(location: str, hidden: bool = False) -> Locator:
    """A `hidden` input cannot be found again, and its locator says nothing of it."""
    if hidden:
        return Locator("", b"", "")
    folder = layout.digest(os.path.dirname(location))  # noqa: PTH120 (pathlib would mangle a URL)
    if s3.is_url(location):
        return Locator(location, b"", folder)
    start, *steps = Path(location).parts
    return Locator(start, bytes(map(_hint, steps)), folder)


def find(locator: Locator, key: str) -> str | None:
    """Where the input of the file `key` is, or None if it has gone. Out of reach is an `OSError`."""
    if not locator.start:
        raise OSError("its place was not stored")
    if s3.is_url(locator.start):
        return (
            locator.start
            if layout.digest(locator.start) == Path(key).stem and s3.kind(locator.start)
            else None
        )
    reached, obstacle = [Path(locator.start)], None
    for hint in locator.steps:
        folders, reached = reached, []
        for folder in folders:
            try:
                reached += [entry for entry in folder.iterdir() if _hint(entry.name) == hint]
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                obstacle = error
    found = next((path for path in reached if layout.digest(str(path)) == Path(key).stem), None)
    if found is None and obstacle:
        raise obstacle
    return str(found) if found and found.exists() else None


def _hint(name: str) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode(name)) & 0xFF
