"""The Arrow IPC file format, not compressed: some Arrow libraries could not open it otherwise."""

import io
from typing import BinaryIO

import pyarrow as pa

from spanfold.model.checksums import ChecksumWriter, footer_size
from spanfold.model.columns import plain
from spanfold.model.profile import Profile, known_rows, scan, schema_of
from spanfold.writers.schema import stored_header, stored_schema


def write(profile: Profile, sink: BinaryIO) -> None:
    header = stored_header(profile.header, "an Arrow file")
    rows = known_rows(profile) or sum(batch.num_rows for batch in scan(profile, ["kind"]))
    file, pending = ChecksumWriter(sink), io.BytesIO()
    with pa.ipc.new_file(pending, stored_schema(schema_of(profile), header, rows)) as writer:
        for batch in scan(profile):
            writer.write_batch(plain(batch))
            file.write(pending.getvalue())
            pending.seek(0)
            pending.truncate()
    ending = pending.getvalue()
    footer = footer_size(ending, b"ARROW1")
    file.write(ending[:-footer])
    file.finish(ending[-footer:])
