"""The Arrow schema that Parquet and Arrow files carry."""

import base64

import pyarrow as pa

from spanfold.model.columns import table_schema
from spanfold.model.footer_digest import DIGEST_KEY, footer_digest
from spanfold.model.header import METADATA_KEY, RECORDS_KEY, header_to_json
from spanfold.model.profile import Profile, schema_of


def parquet_footer(profile: Profile, rows: int) -> dict[bytes, bytes]:
    """The key-value metadata of a Parquet file that holds exactly `profile`."""
    schema = stored_schema(profile, rows)
    return {
        **schema.metadata,
        DIGEST_KEY: footer_digest(schema, rows),
        b"ARROW:schema": base64.b64encode(schema.serialize()),
    }


def stored_schema(profile: Profile, rows: int) -> pa.Schema:
    schema = table_schema(schema_of(profile))
    return schema.with_metadata(
        {METADATA_KEY: header_to_json(profile.header), RECORDS_KEY: b"%d" % rows, **schema.metadata}
    )
