"""ExecuTorch: the ETDump that its runtime writes, and the tables that its Inspector makes of one."""

from typing import TYPE_CHECKING

from spanfold.readers.input import Input, Options
from spanfold.readers.text.csv_table import find_table

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.text.logs import Dialect

MAGIC = b"ED00"
COLUMNS = ("event_block_name", "event_name")


def _is_etdump(source: Input) -> bool:
    """The runtime puts the length first, and the Python serializer does not."""
    return MAGIC in (source.head[4:8], source.head[8:12]) and b"\0" in source.head[:8]


def recognise(source: Input) -> bool:
    return _is_etdump(source) or find_table(source.head_text, COLUMNS) is not None


def read(source: Input, options: Options) -> "Profile":
    from spanfold.readers.executorch import etdump, inspector

    return (etdump.read if _is_etdump(source) else inspector.read)(source, options)


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.executorch.inspector import Inspector

    return [Inspector]
