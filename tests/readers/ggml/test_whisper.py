import json
import re

import pytest

import spanfold
from tests.readers.timelines import by_name, expected, notices, query, read, sample
from tests.support import FIXTURES, samples

LOG = (FIXTURES / "ggml/whisper.log").read_text()


@pytest.mark.parametrize("name", samples("formats/ggml-more/samples/whisper-*"))
def test_every_expected_figure(name):
    profile, wanted = sample(name), expected(name)
    assert query(profile, "select count(distinct step), sum(self_ns) from t where relation = 'part'") == [
        (wanted["blocks"], wanted["total_ns"])
    ]
    for step, block in enumerate(wanted["by_block"]):
        run, *stages = (row for row in profile.table.to_pylist() if row["step"] == step)
        found = {"total_ns": run["duration_ns"], "stages_ns": run["duration_ns"] - run["self_ns"]}
        for stage in stages:
            label = stage["name"].partition(" model=")[0].split()[-1]
            found[f"{label}_ns"] = stage["duration_ns"]
            if (runs := stage["calls"] if stage["tokens"] is None else stage["tokens"]) is not None:
                found[f"{label}_printed_runs"] = runs or 1
        found["load_fits_in_total"] = found["load_ns"] <= run["self_ns"]
        assert found | json.loads(run["args"] or "{}") == block
    assert not notices(profile)


def test_the_encoder_is_per_call_and_the_decoder_per_token():
    profile = spanfold.read(FIXTURES / "ggml/whisper.log", strict=True)
    assert query(profile, "select name, calls, tokens from t where role = 'stage' and relation = 'part'") == [
        ("mel", None, None),
        ("sample", 125, None),
        ("encode", 2, None),
        ("decode", None, 5),
        ("decode batchd", None, 120),
        ("prefill prompt", None, 0),
    ]
    assert json.loads(profile.header.sources[0].metadata) == {"model": "ggml-tiny.bin", "threads": 4}


def test_timers_that_were_never_reset(tmp_path):
    def after(runs):
        timings = LOG.split("\n", 3)[3]
        return re.sub(r"\d+(?=\.00 ms(?! per)| runs)", lambda number: str(int(number[0]) * runs), timings)

    with pytest.raises(spanfold.SpanfoldError, match="--cumulative"):
        read(tmp_path / "log", "".join(map(after, (1, 2, 3))).encode())
    profile = spanfold.read(tmp_path / "log", cumulative=True, strict=True)
    assert (
        query(profile, "select duration_ns, calls from t where name = 'encode'") == [(1_200_000_000, 2)] * 3
    )


def test_parts_beyond_the_total_keep_the_total(tmp_path):
    profile = read(tmp_path / "log", LOG.replace("1700.00", "1000.00").encode())
    assert (by_name(profile)["transcription"]["duration_ns"], set(notices(profile))) == (
        10**9,
        {"parts-exceed-parent"},
    )
