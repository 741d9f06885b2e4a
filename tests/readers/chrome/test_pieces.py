import gzip
import io
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanfold import SpanfoldError
from spanfold.model.header import Notices
from spanfold.readers import read_stream
from spanfold.readers.chrome.json import pieces, salvage
from spanfold.readers.chrome.json.text import TraceText
from spanfold.readers.input import Input, Options
from spanfold.support.zstd import zstd
from tests.readers.chrome.damage import BASE, LAYOUTS, byte, read, span, trace

LOOKALIKES = {"list": [span(90), span(91)], "text": '},{"ph":"X"}]}', "more": [{"a": [{}]}]}
FAULTS = [
    rb'"a\b\c"',
    b'"C:\\"',
    b'"a\n"',
    b'"{"a": "b", "c": 1}"',
    b'"\xff"',
    b"inf",
    b"",
    b"what",
    b'"torn',
]


def damaged(layout, faults):
    events = [
        span(n, name="@") if n % 3 else span(n, args={"v": "@", **LOOKALIKES}) for n in range(len(faults))
    ]
    data = trace(events, layout, before={"otherData": {"traceEvents": [span(92)]}})
    for fault in faults:
        data = data.replace(b'"@"', fault, 1)
    return data


def outcome(data, *sizes):
    try:
        return read(data, *sizes)
    except SpanfoldError as error:
        return str(error)


def light_read(data):
    """The names and the notices, without making records."""
    notices = Notices()
    text = TraceText(Input("t.json", io.BytesIO(data)), notices)
    names = [piece.names[code] for piece in text.pieces() for code in piece.name_codes]
    return names, {notice.code: notice.place for notice in notices.all()}


@given(
    st.sampled_from(list(LAYOUTS)),
    st.lists(st.sampled_from([*FAULTS, b'"sound"', b'"sound"']), min_size=1, max_size=8),
    st.lists(
        st.tuples(st.integers(0, 4000), st.integers(0, 30), st.sampled_from([b"", *FAULTS, b"]", b"},"])),
        max_size=2,
    ),
    st.integers(1, 600),
    st.integers(1, 900),
)
def test_the_result_does_not_depend_on_the_cuts(layout, faults, edits, piece_bytes, chunk_bytes):
    data = damaged(layout, faults)
    for at, removed, added in edits:
        at %= len(data)
        data = data[:at] + added + data[at + removed :]
    assert outcome(data, piece_bytes, chunk_bytes) == outcome(data)


def test_the_result_does_not_depend_on_the_workers(monkeypatch):
    data = damaged("packed", FAULTS * 10)
    alone = read(data)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300)
    monkeypatch.setenv("SPANFOLD_JOBS", "2")
    profile = read_stream("t.json", io.BytesIO(data), "chrome", Options())
    assert profile.header == alone.header
    assert profile.table.select(list(alone.rows[0])).to_pylist() == alone.rows


@pytest.mark.parametrize("piece_bytes", [1, 1 << 20])
def test_a_repeated_label_stands_where_it_came_last(piece_bytes):
    labels = [{"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": each}} for each in "aba"]
    assert read(trace([*labels, span(0)]), piece_bytes).header.tracks[0].labels == "b, a"


def test_a_worker_repairs_its_whole_piece():
    text = b"[%b]" % b",".join([json.dumps(span(0)).encode().replace(b"op0", rb'a\c "d"')] * 3)
    run = salvage.read_run(text)
    assert (run.used, len(run.piece.start), run.faults.counts["bad-backslash"]) == (len(text) - 1, 3, 3)


@pytest.mark.parametrize("piece_bytes", [1, 150, 1 << 20])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wrong_guesses_lose_nothing(layout, piece_bytes):
    events = [
        span(0, args=LOOKALIKES),
        span(1, args={"huge": [span(9)] * 50}),
        span(2, args={"s": "," * 5000}),
    ]
    after = {"samples": [span(8)] * 20, "stackFrames": {str(n): {"name": "f"} for n in range(300)}}
    result = read(trace(events, layout, after=after), piece_bytes, 100)
    assert [json.loads(row["args"]) for row in result.rows] == [event["args"] for event in events]
    assert json.loads(result.source.metadata).items() >= after.items()
    assert list(result.notices) == ["stack-samples"]


@pytest.mark.parametrize("piece_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("template", "events", "notices"),
    [
        (b"[]", 0, []),
        (b'{"traceEvents": [ ]}', 0, []),
        (b"[@,@]", 2, []),
        (b"[@,@", 2, []),
        (b"[@,@,\n", 2, []),
        (b"[@,@,]", 2, ["extra-comma"]),
        (b'[@,1,"a",[2],null,@]', 2, ["not-an-event"]),
        (b'[@,@,{"ph', 2, ["cut-short"]),
        (b"[@,@,\0\0\0\0", 2, ["cut-short"]),
        (b'{"traceEvents": [@,@]}\n\0\0', 2, []),
    ],
)
def test_ends_of_the_list(template, events, notices, piece_bytes):
    result = read(template.replace(b"@", json.dumps(span(0)).encode()), piece_bytes)
    assert (len(result.rows), list(result.notices)) == (events, notices)


def cuttable(layout, fault):
    """A trace, its events' names, and where each event ends."""
    events = [
        span(0),
        span(1, args={**LOOKALIKES, "t": True, "v": "@"}),
        span(2, name="é}"),
        span(3, args={"v": "@"}),
    ]
    texts = [LAYOUTS[layout](event).encode().replace(b'"@"', fault) for event in events]
    data = trace(texts, layout)
    return data, [event["name"] for event in events], [data.index(text) + len(text) for text in texts]


@pytest.mark.parametrize(
    ("layout", "fault"), [("packed", b"1.5"), ("event-per-line", rb'"a\c "d" {"e": "f", "g": 1}"')]
)
def test_a_cut_at_any_byte_keeps_exactly_the_whole_events(layout, fault):
    data, names, ends = cuttable(layout, fault)
    for size in range(data.index(b"[") + 1, len(data)):
        kept, notices = light_read(data[:size])
        assert kept == names[: sum(end <= size for end in ends)], size
        assert notices.keys() - {"bad-backslash", "bare-quote"} <= {"cut-short", "lost-base-time"}, size
        assert "cut-short" in notices


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_cut_in_compressed_data_keeps_the_whole_events_that_decompress(compression):
    data, names, ends = cuttable("packed", b"1")
    if compression == "gzip":
        packed, decompressor = gzip.compress(data), lambda: zlib.decompressobj(31)
    else:
        packer, decompressor = zstd.ZstdCompressor(), zstd.ZstdDecompressor
        blocks = [packer.compress(data[at : at + 200], packer.FLUSH_BLOCK) for at in range(0, len(data), 200)]
        packed = b"".join(blocks) + packer.flush()
    for size in range(20, len(packed)):
        reached = len(decompressor().decompress(packed[:size]))
        if reached < ends[0]:
            with pytest.raises(SpanfoldError, match="cut short"):
                read(packed[:size])
        else:
            kept, notices = light_read(packed[:size])
            assert kept == names[: sum(end <= reached for end in ends)], size
            assert "cut-short" in notices


@given(st.integers(1, 2000), st.integers(1, 400))
def test_a_cut_gives_a_profile_or_a_refusal_and_never_a_wrong_base(size, piece_bytes):
    data, names, ends = cuttable("packed", b"1")
    size %= len(data)
    result = outcome(data[: size or 1], piece_bytes)
    if size < ends[0]:
        assert "cut short" in result
    else:
        assert result.names == names[: sum(end <= size for end in ends)]
        assert result.source.base_time_ns is None


def test_a_lost_base_time_is_reported():
    data = trace([span(0), span(1)])
    place = byte(data.rindex(b"{\n"))
    cut = data[: data.index(b"op1")]
    assert read(cut).notices == {"cut-short": (1, place), "lost-base-time": (1, place)}
    assert "lost-base-time" in read(data[:-2]).notices


@pytest.mark.parametrize(
    "data",
    [trace([span(0)], before={"baseTimeNanoseconds": BASE}), trace([span(0, ts=BASE // 1000)])],
)
def test_no_base_time_is_missed_if_it_came_first_or_times_are_unix(data):
    assert list(read(data[: data.index(b"traceName")]).notices) == ["cut-short"]
