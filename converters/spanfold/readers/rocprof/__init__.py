"""AMD's rocprofv3. Its Perfetto trace is read as any other.

`document` (JSON), `database` (rocpd) and `tables` (CSV) name their columns alike, and `records` adds those.
"""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spanfold.errors import SpanfoldError
from spanfold.readers.input import Input, Options, opened
from spanfold.readers.nsys import SQLITE

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

# The prefix and the kind in the name of a CSV file that is read.
_KIND = "(?:kernel|memory_copy|regions|domain|[a-z]+_api)_(?:trace|stats)|agent_info"
CSV_NAME = re.compile(rf"(?:(.*?)_)??({_KIND})\.csv(?:\.gz|\.zst)?")
# The ends of the names of a process's other files, fullest first. CSV only restates them.
RESULTS = ("_results.json", "_results.db", "_results.pftrace")
_TELLING = ("kernel_trace.", "_trace.", "kernel_stats.", "_stats.")
_JSON = re.compile(r'(?m)^\s*\{\s*"rocprofiler-sdk-tool"\s*:')
_DATABASE = re.compile(rb"(?i)create table [\w \"`]{0,20}rocpd_")
_CSV = re.compile("start_timestamp|totaldurationns|logical_node_id")


def recognise(source: Input) -> bool:
    if source.head.startswith(SQLITE):
        return bool(_DATABASE.search(source.head))
    return bool(_JSON.search(source.head_text[:1024])) or _is_csv(source)


def read(source: Input, options: Options) -> "Profile":
    from spanfold.readers.rocprof import database, document, tables

    if source.head.startswith(SQLITE):
        return database.read(source)
    return tables.read_file(source) if _is_csv(source) else document.read(source)


def claim(directory: str) -> list[Path]:
    """Its CSV files, if there are several, but for those that restate another format beside them."""
    folder = Path(directory)
    fuller = {path.name.rpartition(end)[0] for end in RESULTS for path in folder.glob(f"*{end}*")}
    names = {path: name for path in sorted(folder.glob("*.csv*")) if (name := CSV_NAME.fullmatch(path.name))}
    found = [path for path, name in names.items() if name[1] not in fuller and _holds_csv(path)]
    return found if len(found) > 1 else []


def processes(directory: str) -> list[list[Path]]:
    """The claimed files, by prefix. The first of each is one that differs from recording to recording."""
    found: dict[str, list[Path]] = {}
    for path in sorted(claim(directory), key=lambda path: [word not in path.name for word in _TELLING]):
        found.setdefault(CSV_NAME.sub(r"\1", path.name), []).append(path)
    return list(found.values())


def read_directory(directory: str, options: Options, names: Sequence[str] = ()) -> "Profile":
    from spanfold.readers.rocprof import tables

    return tables.read_directory(directory, [Path(directory, name) for name in names] or claim(directory))


def _holds_csv(path: Path) -> bool:
    with contextlib.suppress(SpanfoldError), opened(str(path)) as source:
        return _is_csv(source)
    return False


def _is_csv(source: Input) -> bool:
    if not _CSV.search(source.head_text[: 1 << 14].lower()):
        return False
    from spanfold.readers.rocprof.tables import header

    return header(source) is not None
