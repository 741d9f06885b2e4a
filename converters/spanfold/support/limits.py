"""The sizes past which input is refused. docs/performance.md gives the reasons."""

MIB = 1 << 20

JSON_DEPTH = 200
EVENT_BYTES = 64 * MIB
LINE_BYTES = 64 * MIB
DOCUMENT_BYTES = 256 * MIB
LITERAL_BYTES = 16 * MIB
PACKET_TEXT_BYTES = 512 * MIB
EVENTS = 2**31 - 2
METADATA_KEYS = 100_000
TRACKS = 250_000
HEADER_BYTES = 1024 * MIB
# The footer may have the header again in base64, and Arrow reads no text there of over 100,000,000 bytes.
PARQUET_HEADER_BYTES = 64 * MIB

# Compressed input may grow to EXPANSION times its size, once it is past EXPANSION_GRACE_BYTES.
EXPANSION = 500
EXPANSION_GRACE_BYTES = 256 * MIB
