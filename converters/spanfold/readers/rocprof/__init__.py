"""AMD's rocprofv3: its JSON. Its rocpd database is refused, and its Perfetto trace is read as any other."""

import re
from typing import TYPE_CHECKING

from spanfold.readers import NotAProfileError
from spanfold.readers.input import Input, Options
from spanfold.readers.nsys import SQLITE

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

_JSON = re.compile(r'(?m)^\s*\{\s*"rocprofiler-sdk-tool"\s*:')


def recognise(source: Input) -> bool:
    return _is_database(source) or bool(_JSON.search(source.head_text[:1024]))


def read(source: Input, options: Options) -> "Profile":
    if _is_database(source):
        # rocmProfileData's tables have the same prefix.
        cause = (
            "an RPD database is not read; convert it to Chrome JSON with rpd2tracing.py"
            if re.search(rb"rocpd_op\b", source.head)
            else "a rocpd database is not read; "
            f"run `rocpd convert -i {source.name} --output-format pftrace` "
            "and give the .pftrace file, or record with `rocprofv3 --output-format json`"
        )
        raise NotAProfileError(f"{source.name}: {cause}")
    from spanfold.readers.rocprof.records import read_results

    return read_results(source)


def _is_database(source: Input) -> bool:
    return source.head.startswith(SQLITE) and bool(
        re.search(rb"(?i)create table [\w \"`]{0,20}rocpd_", source.head)
    )
