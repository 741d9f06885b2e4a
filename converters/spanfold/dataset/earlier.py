"""Tells whether an input still holds the recording that was stored from it."""

from collections.abc import Sequence
from pathlib import Path

import xxhash

from spanfold.dataset.store import Content, Origin
from spanfold.model.profile import Profile
from spanfold.readers.input import opened
from spanfold.support import s3
from spanfold.support.files import is_regular, reading


def version_of(location: str, parts: Sequence[str] = ()) -> str:
    """A hash of the input's size and time."""
    with reading(location):
        if s3.is_url(location):
            version: object = s3.version(location)
        else:
            path = Path(location)
            files = sorted(path.iterdir()) if path.is_dir() else [*map(path.with_name, parts)] or [path]
            version = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return xxhash.xxh3_64_hexdigest(ascii(version).encode())


def is_untouched(stored: Origin, version: str, profile: Profile) -> bool:
    """Before 1.2 the size and time were not kept apart from the options, so the content has to tell."""
    return stored.version == version if stored.version else bool(stored.sources) and _holds(profile, stored)


def is_same_recording(stored: Origin, location: str, profile: Profile) -> bool:
    """Whether the input has all that was stored, and at most goes on from there."""
    start = stored.content
    return _holds(profile, stored) or (start is not None and start == _content(location, start.size))


def was_cut_short(stored: Origin, location: str, profile: Profile) -> bool:
    """Whether a damaged trace was stored, and the input is longer. A log is whole at any length."""
    if not stored.content or any(source.clock != "unix" for source in profile.header.sources):
        return False
    now = _content(location, stored.content.size + 1)
    return now is not None and now.size > stored.content.size


def content_if_unfinished(
    location: str, parts: Sequence[str], version: str, profile: Profile
) -> Content | None:
    """A sound trace is finished, and is spared a second reading. A log or a damaged trace may yet grow."""
    if all(source.clock == "unix" and not source.warnings for source in profile.header.sources):
        return None
    content = _content(location)
    return content if version_of(location, parts) == version else None


def _holds(profile: Profile, stored: Origin) -> bool:
    return stored.sources.keys() <= {source.id for source in profile.header.sources}


def _content(location: str, most: int = 2**63) -> Content | None:
    if not is_regular(location):
        return None
    digest, size = xxhash.xxh3_64(), 0
    with opened(location) as source:
        for chunk in source.chunks():
            digest.update(chunk[: most - size])
            if (size := min(size + len(chunk), most)) == most:
                break
    return Content(size, digest.hexdigest())
