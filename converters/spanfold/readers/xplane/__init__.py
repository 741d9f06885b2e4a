"""XPlane (`*.xplane.pb`), the protobuf in which JAX, TensorFlow and XLA record a host and its devices.

`plane` decodes one plane's tables and events, `stats` their attributes, `meaning` says what each event is,
`lines` which lines hold work, `links` joins producers to consumers, and `space` goes through the file.
"""

import re
from typing import TYPE_CHECKING

from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

# There is no magic number: this is the first plane, its length, perhaps its id, and its name.
_START = re.compile(
    rb"\x0a[\x80-\xff]{0,5}[\x00-\x7f](?:\x08[\x80-\xff]{0,9}[\x00-\x7f])?"
    rb"\x12[\x00-\x7f](?:/host:|/device:|Task Environment|Host Threads)"
)


def recognise(source: Input) -> bool:
    return bool(_START.match(source.head))


def read(source: Input, options: Options) -> "Profile":
    if not source.head.startswith(b"\x0a"):
        raise source.error("it is not an XPlane file; leave out --from")
    from spanfold.readers.xplane.space import read_space

    return read_space(source)
