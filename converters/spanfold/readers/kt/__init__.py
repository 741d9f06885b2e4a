"""KTransformers: the fine-tuning profiler's stats and table, and the inference timing lines."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from spanfold.model.profile import Profile
from spanfold.readers import formats
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.readers.text.logs import Dialect

PRODUCER = "ktransformers"

# Found in every stats dict: a counter, or the empty `layers` of a rank that owns no backend.
SIGNATURE = re.compile(
    r"""["'](?:wrapper|tp\.\d{1,9})\.[\w.]{1,200}\.(?:total_ns|calls|bytes)["']\s{0,9}:"""
    r"""|["']enabled["']: ?[fF]alse,\s{0,99}["']layers["']: ?\{\}"""
)


def recognise(source: Input) -> bool:
    """Whether the file is a document of stats dicts. Those inside a log are left to the log scan."""
    head = source.head_text
    return (
        head.lstrip("[ \t\r\n").startswith("{")
        and '"traceEvents"' not in head
        and SIGNATURE.search(head) is not None
    )


def read(source: Input, options: Options) -> Profile:
    from spanfold.readers.text.logs import read_log

    return read_log(source, options, formats.log_dialects())


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.kt.calls import Calls
    from spanfold.readers.kt.dumps import Dumps
    from spanfold.readers.kt.requests import Chat, Server
    from spanfold.readers.kt.table import Table

    return [Dumps, Table, Server, Chat, Calls]


def read_stats(stats: Mapping[str, Any] | Sequence[Mapping[str, Any]], options: Options) -> Profile:
    """The profile in a result of `collect_kt_sft_profile`, or in a list of them with one for each step."""
    from spanfold.readers.kt.series import read_series

    return read_series([stats] if isinstance(stats, Mapping) else stats, options.cumulative)
