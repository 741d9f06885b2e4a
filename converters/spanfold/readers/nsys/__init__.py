"""NVIDIA Nsight Systems: the SQLite export of a report."""

from typing import TYPE_CHECKING

from spanfold.readers import NotAProfileError
from spanfold.readers.formats import Answer
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

SQLITE = b"SQLite format 3\0"
_REPORT = b"NVIDIA Tegra Profiler Report"


def recognise(source: Input) -> Answer:
    if source.head.startswith(SQLITE):  # the list of tables need not be at the start
        return Answer.YES if b"StringIds" in source.head else Answer.MAYBE
    return Answer(_is_report(source))


def read(source: Input, options: Options) -> "Profile":
    if _is_report(source):
        raise NotAProfileError(
            f"{source.name}: only Nsight Systems can open its reports; "
            f"run `nsys export --type sqlite {source.name}` and give the .sqlite file"
        )
    if not source.head.startswith(SQLITE):
        raise source.error("it is not an SQLite export of Nsight Systems; leave out --from")
    from spanfold.readers.nsys.events import read_export

    return read_export(source)


def _is_report(source: Input) -> bool:
    named = source.name.lower().removesuffix(".gz").endswith((".nsys-rep", ".qdrep"))
    return source.head.startswith(_REPORT) or (named and not source.head.startswith(SQLITE))
