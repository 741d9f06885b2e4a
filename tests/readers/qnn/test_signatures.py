import io
import json

import pytest

from spanfold.readers import qnn
from spanfold.readers.input import Input
from tests.readers.qnn.support import fixture_text
from tests.support import samples, shared

OTHERS = [
    path
    for path in samples("formats/**/*.*")
    if not path.startswith("formats/qnn/") and not path.endswith((".md", ".tsv"))
]


def test_no_other_producers_sample_is_claimed():
    shared("formats")
    claimed = []
    for path in filter(lambda path: path.is_file(), map(shared, OTHERS)):
        with path.open("rb") as stream:
            claimed += [path.name] if qnn.recognise(Input(path.name, stream)) else []
    assert claimed == []


@pytest.mark.parametrize("key", ["spanfold", "schemaVersion"])
def test_a_chrome_trace_that_quotes_qnn_is_not_claimed(key):
    text = json.dumps({key: 1, **json.loads(fixture_text("optrace.json"))})
    assert not qnn.recognise(Input("trace.json", io.BytesIO(text.encode())))
