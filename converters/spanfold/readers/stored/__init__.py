"""spanfold's own formats: Parquet, Arrow IPC and protobuf."""

import re
from typing import TYPE_CHECKING

from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
# Field 1 of Profile, its length, and field 1 of Header.
_PROTOBUF = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a\x08spanfold")


def recognise(source: Input) -> bool:
    return is_stored_form(source.head)


def is_stored_form(head: bytes) -> bool:
    return head.startswith((PARQUET, ARROW_FILE, ARROW_STREAM)) or bool(_PROTOBUF.match(head))


def has_header(location: str, head: bytes) -> bool:
    """Parquet has spanfold's header at its end, and the other forms at their start."""
    from spanfold.readers.stored.tables import header_in_footer

    return bool(header_in_footer(location)) if head.startswith(PARQUET) else b"spanfold" in head


def read(source: Input, options: Options) -> "Profile":
    from spanfold.readers.stored.check_and_repair import check_and_repair

    if _PROTOBUF.match(source.head):
        from spanfold.readers.stored.protobuf import read_protobuf as read_file
    elif source.head.startswith(PARQUET):
        from spanfold.readers.stored.tables import read_parquet as read_file
    elif recognise(source):
        from spanfold.readers.stored.tables import read_arrow as read_file
    else:
        raise source.error("it is not a Parquet, Arrow or .spanfold file; leave out --from")
    return check_and_repair(read_file(source), options.no_repair)
