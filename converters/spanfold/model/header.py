"""The header: format version, sources and tracks. Its JSON is that of the protobuf `Header` message."""

from typing import Any

import msgspec

from spanfold.errors import SpanfoldError

MAJOR, MINOR = 1, 2
VERSION = f"{MAJOR}.{MINOR}"
BEFORE_1_2 = ("1.0", "1.1")
METADATA_KEY = b"spanfold"
# How many rows a Parquet or Arrow file was written with. Other tools copy it with the header.
RECORDS_KEY = b"spanfold.records"

_INT64_FIELDS = frozenset(
    {"count", "baseTimeNs", "offsetNs", "metadataRepeats", "serial", "step", "waitedNs"}
)


class _Message(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    pass


class Notice(_Message, frozen=True):
    """One kind of thing that was repaired, skipped or doubted, and how often."""

    code: str = ""
    message: str = ""
    place: str = ""
    count: int = 0

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        times = f" ({self.count:,} times{', first here' if self.place else ''})" if self.count > 1 else ""
        return f"{place}{self.message}{times}"


class Backlog(_Message, frozen=True):
    """How long after `step` began a device was still busy with work that a cut dropped."""

    step: int = 0
    device: str = ""
    waited_ns: int = 0


class Source(_Message, frozen=True):
    """One input of a profile."""

    id: str = ""
    producer: str = ""
    dialect: str = ""
    clock: str = ""
    name: str = ""
    rank: int | None = None
    base_time_ns: int | None = None
    offset_ns: int = 0
    clock_mhz: float | None = None
    metadata: str = ""
    metadata_events: tuple[str, ...] = ()
    warnings: tuple[Notice, ...] = ()
    cuts: tuple[str, ...] = ()
    metadata_repeats: int = 0
    labels: str = ""
    serial: int = 0
    backlogs: tuple[Backlog, ...] = ()


class Track(_Message, frozen=True):
    """A process or device (no parent), or one of its threads or streams."""

    id: int = 0
    parent_id: int | None = None
    source_id: str = ""
    name: str = ""
    pid: str = ""
    tid: str = ""
    labels: str = ""


class Header(_Message, frozen=True):
    """What a profile says about itself. Tracks are listed in display order."""

    sources: tuple[Source, ...] = ()
    tracks: tuple[Track, ...] = ()
    format_version: str = VERSION


def latest(*versions: str) -> str:
    return max(versions, key=lambda text: (len(text), text))


def header_to_json(header: Header, *, counted: bool = False) -> bytes:
    """`counted` is for a file that stores the counted columns. Older releases drop it if they rewrite one."""
    if counted:
        header = msgspec.structs.replace(header, format_version=latest(header.format_version, VERSION))
    document = msgspec.to_builtins(header) | ({"counted": True} if counted else {})
    if header.sources:  # tracks are many, and have no such number
        document["sources"] = _quote_int64(document["sources"])
    return msgspec.json.encode({"format": "spanfold", "formatVersion": header.format_version, **document})


def _quote_int64(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: str(item) if key in _INT64_FIELDS else _quote_int64(item) for key, item in value.items()}
    return [_quote_int64(item) for item in value] if isinstance(value, list | tuple) else value


class _Version(_Message, frozen=True):
    format_version: str


class _Counted(_Message, frozen=True):
    counted: bool = False


def says_counted(text: bytes | str) -> bool:
    """Whether a stored header was written beside counted columns, by release 1.2 or a later one."""
    try:
        return msgspec.json.decode(text, type=_Counted).counted
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False


def header_from_json(text: bytes | str, name: str) -> Header:
    """The header stored in the file called `name`. A newer major version is refused."""
    try:
        version = msgspec.json.decode(text, type=_Version).format_version
        if version.partition(".")[0] != str(MAJOR):
            raise SpanfoldError(
                f"{name}: written in spanfold format {version}, and this release reads format {MAJOR}.x; "
                "upgrade spanfold"
            )
        return msgspec.json.decode(text, type=Header, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SpanfoldError(
            f"{name}: its spanfold header is damaged ({error}); convert the original profile again"
        ) from error


class Notices:
    """Counts warnings by code, keeping the first message and place of each."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}
        self._counts: dict[str, int] = {}

    def add(self, code: str, message: str, place: str = "", count: int = 1) -> None:
        if count:
            self._first.setdefault(code, (message, place))
            self._counts[code] = self._counts.get(code, 0) + count

    def all(self) -> tuple[Notice, ...]:
        return tuple(Notice(code, *first, self._counts[code]) for code, first in self._first.items())


def source_title(source: Source) -> str:
    """What to call a source where several are shown together."""
    return f"rank {source.rank}" if source.rank is not None else source.name or source.producer or source.id


def track_columns(header: Header) -> dict[str, dict[int, str | None]]:
    """The columns that follow from a record's track, by track id."""
    names = {track.id: track.name for track in header.tracks}
    return {
        "source_id": {track.id: track.source_id for track in header.tracks},
        "process": {t.id: names.get(t.id if t.parent_id is None else t.parent_id) for t in header.tracks},
        "thread": {track.id: None if track.parent_id is None else track.name for track in header.tracks},
    }
