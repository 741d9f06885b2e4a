"""The header that a timeline carries into a viewer's file, where its owner does not see it."""

import re

from msgspec.structs import replace

from spanfold.model.header import Header, header_to_json

# Kineto records the path that it wrote the trace to.
_FOLDERS = re.compile(r'("traceName":\s*")(?:[^"\\]|\\.)*(?:/|\\\\)')


def hidden_header(header: Header) -> bytes:
    sources = tuple(replace(each, metadata=_FOLDERS.sub(r"\1", each.metadata)) for each in header.sources)
    return header_to_json(replace(header, sources=sources))
