"""The files of a dataset. Each says in its own footer what it was made from, so there is no manifest."""

import contextlib
import stat
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.dataset import layout
from spanfold.dataset.trail import Trail
from spanfold.errors import SpanfoldError, warn
from spanfold.model.columns import COMPACT
from spanfold.model.header import Header
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.readers import read_location
from spanfold.support import s3
from spanfold.support.files import PARTIAL_SUFFIX, reading, replacing, writing
from spanfold.support.text import listed
from spanfold.writers import parquet

NOTHING = Profile(Header(), lambda columns, within: ())

_FOOTER_KEY = b"spanfold.dataset"


class Origin(msgspec.Struct, frozen=True):
    """What one file was made from."""

    # The run and the name. Release 1.0 wrote the whole path, and no trail.
    input: bytes
    # A hash of the input's size and time, the options and the format version.
    stamp: str
    # The cuts of each source, by its id.
    sources: dict[str, tuple[str, ...]]
    # The file has no rows, because other files hold these sources.
    duplicate: bool = False
    trail: Trail | None = None


def with_own_columns(profile: Profile) -> Profile:
    """With exactly the columns of this release, as every file of a dataset must have the same."""
    if unknown := [name for name in schema_of(profile).names if name not in COMPACT.names]:
        warn(f"left out {listed(unknown)}, as every file of a dataset must have the same columns")
    return Profile(profile.header, lambda *wanted: scan(profile, *wanted), counted=True)


class Store:
    """A directory or an S3 prefix. A key is a path below it."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._remote = s3.is_url(directory)

    def location(self, key: str) -> str:
        return f"{self.directory.rstrip('/')}/{key}"

    def check(self) -> None:
        """Refuses a place where nothing could be written."""
        with writing(self.directory):
            if self._remote:
                s3.require_bucket(self.directory)
                return
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISDIR(Path(self.directory).stat().st_mode):
                    raise SpanfoldError(f"{self.directory}: this is a file; name a directory for the dataset")

    def keys(self) -> list[str]:
        """Of every file that a query would meet, ours or not."""
        with reading(self.directory):
            if self._remote:
                found = s3.below(self.directory)
            else:
                files = filter(Path.is_file, Path(self.directory).rglob("*"))
                found = [path.relative_to(self.directory).as_posix() for path in files]
        return sorted(key for key in found if not any(step.startswith((".", "_")) for step in key.split("/")))

    def origin(self, key: str) -> Origin | None:
        """None for a file that is missing, damaged or someone else's."""
        if not layout.KEY.fullmatch(key):
            return None
        location = self.location(key)
        with reading(location):
            try:
                opened = s3.open_object(location) if self._remote else Path(location).open("rb")  # noqa: SIM115
            except (FileNotFoundError, NotADirectoryError):
                return None
            with opened as stream:
                try:
                    footer = pq.read_metadata(stream).metadata or {}
                    return msgspec.json.decode(footer.get(_FOOTER_KEY, b""), type=Origin)
                except (pa.ArrowInvalid, msgspec.DecodeError):
                    return None
                except OSError as error:
                    if "thrift" not in str(error):  # which is how Arrow reports a damaged footer
                        raise
                    return None

    def put(self, key: str, profile: Profile, origin: Origin) -> None:
        location = self.location(key)
        if not self._remote:
            with writing(location):
                Path(location).parent.mkdir(parents=True, exist_ok=True)
        with replacing(location) as sink:
            parquet.write(profile, sink, {_FOOTER_KEY: msgspec.json.encode(origin)})

    def copy(self, donor: str, key: str, origin: Origin) -> None:
        self.put(key, with_own_columns(read_location(self.location(donor), "stored")), origin)

    def vacate(self, key: str, origin: Origin) -> Origin:
        """Take the rows out of a file, keeping the record that its input needs no converting."""
        vacant = msgspec.structs.replace(origin, duplicate=True)
        self.put(key, NOTHING, vacant)
        return vacant

    def fill(self, key: str, origin: Origin, donor: str) -> Origin:
        """Give a vacant file the rows of the file `donor`."""
        filled = msgspec.structs.replace(origin, duplicate=False)
        self.copy(donor, key, filled)
        return filled

    def remove(self, key: str) -> None:
        with writing(self.location(key)):
            if self._remote:
                s3.remove(self.location(key))
            else:
                Path(self.location(key)).unlink(missing_ok=True)
        self.tidy(key)

    def tidy(self, key: str) -> None:
        """Remove what a killed worker left of a file, and the directories if that empties them."""
        if self._remote:
            return
        path = Path(self.location(key))
        with contextlib.suppress(OSError):
            for partial in path.parent.glob(f".{path.name}.*{PARTIAL_SUFFIX}"):
                partial.unlink()
        for folder in path.parents[:2]:
            with contextlib.suppress(OSError):
                folder.rmdir()
