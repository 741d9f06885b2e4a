"""How format 1.0, which has no checksums, marks a Parquet file as spanfold's own, whose rows need no check.

It is still written, for release 1.0 to read.
"""

import pyarrow as pa
import xxhash

from spanfold.model.header import METADATA_KEY

# In the Parquet footer and not in its Arrow schema, so that tools that rewrite a table drop it.
DIGEST_KEY = b"spanfold.seal"


def footer_digest(schema: pa.Schema, rows: int) -> bytes:
    """A digest of what Parquet's page checksums leave out: the row count, the columns and the header."""
    columns = [f"{field.name} {field.type}".encode() for field in schema]
    header = (schema.metadata or {}).get(METADATA_KEY, b"")
    return xxhash.xxh3_64_hexdigest(b"\n".join([b"%d" % rows, *columns, header])).encode()
