"""The operator profile of LiteRT's and TensorFlow Lite's `benchmark_model`: its log, CSV and protobuf."""

import re
from typing import TYPE_CHECKING

from spanfold.readers.input import Input, Options
from spanfold.support.varint import LENGTH

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.text.logs import Dialect

_NAME = rb"(?:\x0a%b[^\x00-\x1f]{0,999})?" % LENGTH
# There is no magic number: this is the model's name, a section, its first graph, and a node's type and times.
_PROTO = re.compile(
    rb"%b[\x12\x1a]%b\x0a%b%b(?:\x10[\x00-\x7f])?\x1a%b\x0a[\x01-\x7f][ -~]{1,127}\x12[\x00-\x7f]\x08"
    % (_NAME, LENGTH, LENGTH, _NAME, LENGTH)
)


def recognise(source: Input) -> bool:
    return bool(_PROTO.match(source.head))


def read(source: Input, options: Options) -> "Profile":
    from spanfold.readers.litert.proto import read_proto

    return read_proto(source)


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.litert.tables import Tables

    return [Tables]
