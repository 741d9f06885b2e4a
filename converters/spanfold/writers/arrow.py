"""The Arrow IPC file format."""

from typing import BinaryIO

import pyarrow as pa

from spanfold.model.columns import plain
from spanfold.model.profile import Profile, scan
from spanfold.writers.schema import stored_schema


def write(profile: Profile, sink: BinaryIO) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    rows = sum(batch.num_rows for batch in scan(profile, ["kind"]))
    with pa.ipc.new_file(sink, stored_schema(profile, rows), options=options) as writer:
        for batch in scan(profile):
            writer.write_batch(plain(batch))
