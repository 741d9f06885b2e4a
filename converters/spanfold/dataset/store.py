"""The files of a dataset. Each says in its own footer what it was made from, so there is no manifest."""

import contextlib
import os
import stat
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.dataset import layout
from spanfold.dataset.locator import Locator, locator_of
from spanfold.errors import SpanfoldError, warn
from spanfold.model import header
from spanfold.model.columns import COMPACT
from spanfold.model.profile import Profile, scan, schema_of
from spanfold.readers import read_location
from spanfold.readers.input.locate import DATASET_KEY
from spanfold.support import s3
from spanfold.support.files import PARTIAL_SUFFIX, reading, replacing, writing
from spanfold.support.text import listed
from spanfold.writers import parquet

NOTHING = Profile(header.Header(), lambda columns, within: ())

_FOOTER_KEY = b"spanfold.dataset"


class Content(msgspec.Struct, frozen=True):
    """The length and the hash of an input's decompressed bytes."""

    size: int
    digest: str


class Origin(msgspec.Struct, frozen=True):
    """What one file was made from."""

    # The run and the name. Release 1.0 wrote the whole path, and no locator.
    input: bytes
    # A hash of `version`, the options and the format version.
    stamp: str
    # The cuts of each source, by its id.
    sources: dict[str, tuple[str, ...]]
    # The file has no rows, because other files hold these sources.
    duplicate: bool = False
    locator: Locator | None = msgspec.field(default=None, name="trail")
    # The minor format version whose columns the file has. This and the rest are new in 1.2.
    minor: int = 1
    # A hash of the input's size and time.
    version: str = ""
    content: Content | None = None
    labels: dict[str, str] = {}
    # Which conversion into the dataset first stored the recording.
    serial: int = 0
    # How many recordings the run had had by then. The ranks of one job get the same number.
    generation: int = 1
    redacted: bool = False


def with_own_columns(profile: Profile) -> Profile:
    """With exactly the columns of this release, as every file of a dataset must have the same."""
    if unknown := [name for name in schema_of(profile).names if name not in COMPACT.names]:
        warn(f"left out {listed(unknown)}, as every file of a dataset must have the same columns")
    return Profile(profile.header, lambda *wanted: scan(profile, *wanted), counted=True)


def _without_path(key: str, origin: Origin) -> Origin:
    if origin.locator or not origin.input:
        return origin
    name, path = "/".join(layout.names_in(key)).encode(), os.fsdecode(origin.input)
    return msgspec.structs.replace(origin, input=name, locator=locator_of(path), minor=0)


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
                top = os.path.join(self.directory, "")  # noqa: PTH118 (pathlib is slow on many files)
                paths = (os.path.join(at, name) for at, _, names in os.walk(top) for name in names)  # noqa: PTH118
                found = [path.removeprefix(top).replace(os.sep, "/") for path in paths]
        return sorted(key for key in found if not any(step.startswith((".", "_")) for step in key.split("/")))

    def origin(self, key: str) -> Origin | None:
        """None for a file that is missing, damaged or someone else's."""
        if not DATASET_KEY.fullmatch(key):
            return None
        location = self.location(key)
        with reading(location):
            try:
                opened = s3.open_object(location) if self._remote else Path(location).open("rb")  # noqa: SIM115
            except (FileNotFoundError, NotADirectoryError):
                return None
            with opened as stream:
                try:
                    footer = parquet.own_entries(pq.read_metadata(stream))
                    return _without_path(key, msgspec.json.decode(footer.get(_FOOTER_KEY, b""), type=Origin))
                except (pa.ArrowInvalid, msgspec.DecodeError):
                    return None
                except OSError as error:
                    if "thrift" not in str(error):  # which is how Arrow reports a damaged footer
                        raise
                    return None

    def put(self, key: str, profile: Profile, origin: Origin, like: str | None = None) -> None:
        """The file gets the permissions of the file `like`, or else of the one that it replaces."""
        footer = msgspec.json.encode(msgspec.structs.replace(origin, minor=header.MINOR))
        with replacing(self.location(key), like and self.location(like)) as sink:
            parquet.write(profile, sink, {_FOOTER_KEY: footer})

    def move(self, key: str, new_key: str) -> None:
        """At every moment the rows are under one of the keys. On S3 they are under both for a while."""
        with writing(target := self.location(new_key)):
            if not self._remote:
                Path(target).parent.mkdir(parents=True, exist_ok=True)
            (s3.move if self._remote else os.replace)(self.location(key), target)

    def rewrite(self, key: str, origin: Origin) -> None:
        self.put(key, with_own_columns(read_location(self.location(key), "stored")), origin)

    def vacate(self, key: str, origin: Origin) -> Origin:
        """Take the rows out of a file, keeping the record that its input needs no converting."""
        vacant = msgspec.structs.replace(origin, duplicate=True)
        self.put(key, NOTHING, vacant)
        return vacant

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
