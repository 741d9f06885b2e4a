"""What a viewer's file holds unseen."""

import json

import pytest

import spanfold
from tests.support import FIXTURES


@pytest.mark.parametrize("suffix", ["json", "pftrace"])
@pytest.mark.parametrize("path", ["/home/me/run/t.json", "C:\\Users\\me\\t.json"])
def test_the_folder_of_a_recording_is_left_out(tmp_path, suffix, path):
    events = [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1}]
    (tmp_path / "in.json").write_text(json.dumps({"traceName": path, "url": "a/b", "traceEvents": events}))
    traces = [spanfold.read(each) for each in (tmp_path / "in.json", FIXTURES / "tiny-transformer.json.gz")]
    spanfold.merge(traces).write(tmp_path / f"out.{suffix}")
    found = [json.loads(each.metadata) for each in spanfold.read(tmp_path / f"out.{suffix}").header.sources]
    assert {"traceName": "t.json", "url": "a/b"} in found
