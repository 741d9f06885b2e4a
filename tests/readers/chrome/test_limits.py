import gzip
import json
import re
import sys

import pytest

from spanfold import SpanfoldError
from spanfold.support import limits
from tests.readers.chrome.damage import byte, read, span, trace
from tests.support import cli


def nested(levels, inner=b"1"):
    # The strings would mislead a count of brackets.
    return b'["]\\"]",' * levels + inner + b"]" * levels


@pytest.mark.parametrize("piece_bytes", [100, 1 << 20])
@pytest.mark.parametrize("inner", [b"1", b"inf"])
@pytest.mark.parametrize("key", ["args", "other", "ts", "name"])
def test_an_event_may_be_as_deep_as_the_limit_and_no_deeper(key, inner, piece_bytes):
    template = trace([span(0), span(1, **{key: "@"}), span(2), span(3)], "one-line")
    assert len(read(template.replace(b'"@"', nested(limits.JSON_DEPTH - 1, inner)), piece_bytes).rows) == 4
    place = byte(template.index(b"},{") + 2)
    for levels in (limits.JSON_DEPTH, 100_000):
        with pytest.raises(SpanfoldError, match=f"{place}: JSON is nested over {limits.JSON_DEPTH} deep"):
            read(template.replace(b'"@"', nested(levels, inner)), piece_bytes)


@pytest.mark.parametrize("side", ["before", "after"])
def test_metadata_has_the_same_depth_limit(side):
    template = trace([span(0)], **{side: {"deep": "@"}})
    assert not read(template.replace(b'"@"', nested(limits.JSON_DEPTH))).notices
    with pytest.raises(SpanfoldError, match="nested over"):
        read(template.replace(b'"@"', nested(limits.JSON_DEPTH + 1)))


@pytest.mark.parametrize("value", ["x" * 2 * limits.MIB, [span(9)] * 20_000], ids=["text", "events"])
def test_sizes(monkeypatch, value):
    monkeypatch.setattr(limits, "EVENT_BYTES", limits.MIB)
    data = trace([span(0), span(1, args={"v": value}), span(2)], "one-line")
    with pytest.raises(SpanfoldError, match=f"{byte(data.index(b'},{') + 2)}: an event is larger than 1 MiB"):
        read(data, 1 << 16, 1 << 16)
    for side in ("before", "after"):
        data = trace([span(0)], **{side: {"v": value}})
        monkeypatch.setattr(limits, "DOCUMENT_BYTES", 4 * limits.MIB)
        assert json.loads(read(data, 1 << 16, 1 << 16).source.metadata)["v"] == value
        monkeypatch.setattr(limits, "DOCUMENT_BYTES", limits.MIB)
        with pytest.raises(SpanfoldError, match="around the events is larger than 1 MiB"):
            read(data, 1 << 16, 1 << 16)


def test_counts(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS", 2)
    monkeypatch.setattr(limits, "METADATA_KEYS", 5)
    assert len(read(trace([span(0)] * 2)).rows) == 2
    with pytest.raises(SpanfoldError, match="over 2 events"):
        read(trace([span(0)] * 3))
    with pytest.raises(SpanfoldError, match="over 5 keys"):
        read(trace([span(0)], before=dict.fromkeys("abcde")))


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b'{"traceEvents":[{"ph":"X","name":"', b"a", "an event is larger"),
        (b'{"traceEvents":[{"ph":"X","args":', b"[", "nested over"),
        (b'{"traceEvents":[],"x":"', b"a", "larger than|expands to over"),
    ],
)
def test_four_gigabytes_are_refused_within_two(tmp_path, start, filler, cause):

    import resource

    path = tmp_path / "bomb.json.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * limits.MIB) * 4096)
    result = cli(
        "info", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    )
    assert result.returncode != 0 and re.search(cause, result.stderr)
    assert len(result.stderr.splitlines()) == 1
