"""What the author of a dialect relies on."""

import json

import numpy as np
import pytest

import spanfold
from spanfold.readers.chrome.dialects import DIALECTS
from spanfold.readers.formats import FORMATS
from spanfold.timeline import TimelineBuilder

SPAN = {"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 2}


@pytest.mark.parametrize("name", [each.producer for each in DIALECTS if each.producer not in FORMATS])
def test_a_dialect_is_chosen_by_its_name(tmp_path, name):
    (tmp_path / "t.json").write_text(json.dumps([SPAN]))
    profile = spanfold.read(tmp_path / "t.json", format=name)
    assert (profile.header.sources[0].producer, profile.table["duration_ns"].to_pylist()) == (name, [2000])


@pytest.mark.parametrize("rows", [0, 1])
def test_a_column_that_does_not_exist_is_refused(rows):
    with pytest.raises(ValueError, match=r"no column 'token'.* tokens"):
        TimelineBuilder("t").events.put("token", np.arange(rows), np.arange(rows))
