import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanfold import SpanfoldError
from tests.readers.chrome.damage import BASE, LAYOUTS, byte, read, span, trace

# What is written between the quotes, what it means, the kind of fault, and where in it that is.
STRINGS = [
    (b"a\tb\x02", "a\tb\x02", "control-character", 1),
    (b"one\ntwo \\u00e9\\n.", "one\ntwo é\n.", "control-character", 3),
    (rb"pkg\tiny\model.py", r"pkg\tiny\model.py", "bad-backslash", 8),
    (rb"C:\users\\x", r"C:\users\\x", "bad-backslash", 2),
    (b"C:\\temp\\", "C:\\temp\\", "bad-backslash", 7),
    (b'load "warm" cache', None, "bare-quote", 5),
    (b'"all"', None, "bare-quote", 0),
    (b'a 5" disk', None, "bare-quote", 3),
    (b'say "never closed', None, "bare-quote", 4),
    (b'x["a", "b"]', None, "bare-quote", 2),
    (b'{"mode": "fast", "bits": "8"}', None, "bare-quote", 1),
    (b'[{"name": "a", "pid": 3}, {"name": "b"}]', None, "bare-quote", 2),
    (b'{/"a/": /"b/", /"c/": 1}', None, "bare-quote", 2),
    (b"caf\xe9 \xe8\xa7\xa3", "caf\ufffd 解", "invalid-unicode", 3),
    (rb"a\ud800 \ud83d\ude00 \udc00", "a\ufffd 😀 \ufffd", "invalid-unicode", 1),
]
# What is written for a value, what it means, the kind of fault, and where in it that is.
VALUES = [
    *((word.encode(), word, "bare-word", 0) for word in ("inf", "-inf", "nan", "-nan(ind)", "N/A", "NaN")),
    *((word.encode(), word, "bare-word", 0) for word in ("True", "None")),
    *((b"[%b]" % word.encode(), [word], "bare-word", 1) for word in ("0x1f", "01", "1.", "cuda")),
    (b"[1, -Infinity]", [1, "-Infinity"], "bare-word", 4),
    (b'{"a":, "b": 1}', {"b": 1}, "missing-value", 5),
    (b'{"b": "x", "a": }', {"b": "x"}, "missing-value", 16),
    (b"[1,, 3]", [1, None, 3], "missing-value", 3),
    (b'{"a": "x",\n }', {"a": "x"}, "extra-comma", 9),
    (b'{ ,"a": 1}', {"a": 1}, "extra-comma", 2),
    (b'{"a": "x", ,"b": 1}', {"a": "x", "b": 1}, "extra-comma", 11),
    (b'[["x",], 2]', [["x"], 2], "extra-comma", 5),
]
QUOTED = [(b'"%b"' % text, meant or text.decode(), code, at + 1) for text, meant, code, at in STRINGS]


def filled(template, written):
    """The text with each `"@"` replaced, and where the first was."""
    return template.replace(b'"@"', written), template.index(b'"@"')


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("written", "meant", "code", "at"), QUOTED)
def test_names_and_thread_names(layout, written, meant, code, at):
    thread = {"name": "thread_name", "ph": "M", "pid": 1, "tid": 2, "args": {"name": "@"}}
    data, first = filled(
        trace([span(0), span(1, name="@"), thread, span(2), span(3, name="@")], layout), written
    )
    result = read(data)
    assert result.names == ["op0", meant, "op2", meant]
    assert meant in [track.name for track in result.header.tracks]
    assert result.notices == {code: (3, byte(first + at))}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("written", "meant", "code", "at"), QUOTED + VALUES)
def test_args_and_metadata(layout, written, meant, code, at):
    def parts(value):
        args = [{"a": value, "b": "text", "c": 1}, {"n": 1}, {"a": "text", "b": value}, {"a": [value]}]
        return args, {"early": value, "x": "y"}, {"WARNING": [value], "late": value}

    args, before, after = parts("@")
    data, first = filled(trace([span(n, args=a) for n, a in enumerate(args)], layout, before, after), written)
    result = read(data)
    args, before, after = parts(meant)
    assert [json.loads(row["args"]) for row in result.rows] == args
    assert json.loads(result.source.metadata) == {
        "schemaVersion": 1,
        **before,
        **after,
        "traceName": "t.json",
    }
    assert result.source.base_time_ns == BASE
    assert result.notices == {code: (6, byte(first + at))}


@pytest.mark.parametrize("name", ['x"}, y', 'a", "b": c d', 'a", "b', '{"cut": "sho', 'x"]'])
def test_names_that_look_like_their_own_end(name):
    data, _ = filled(trace([span(0), span(1, name="@"), span(2)]), f'"{name}"'.encode())
    assert read(data).names == ["op0", name, "op2"]


def test_several_faults_in_one_event_are_each_counted():
    event = (
        b'{"ph":"X","name":"a\\q\t\xff"b"","pid":1,"tid":2,"ts":1,"dur":2,"args":{"k\\y":nan,"m":,"n":1,}}'
    )
    result = read(trace([event]))
    assert result.names == ['a\\q\t\ufffd"b"']
    assert json.loads(result.rows[0]["args"]) == {"k\\y": "nan", "n": 1}
    assert {code: count for code, (count, _) in result.notices.items()} == {
        "bad-backslash": 2,
        **dict.fromkeys(["control-character", "invalid-unicode", "bare-quote", "bare-word"], 1),
        **dict.fromkeys(["missing-value", "extra-comma"], 1),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("position", [0, 1, 3])
@pytest.mark.parametrize(
    "broken",
    [
        b'{"ph": "X", "name": "torn',
        b'{"name": "torn}',
        b'{"ph": "X", "name": "no end, "pid": 1, "cat": "c", "ts": 1, "dur": 1}',
        b'{"ph": "X", "name": "a" "pid": 1, "cat": "c", "ts": 1, "dur": 1}',
        b'{"ph": "X", "name": "a", "ts": 12x4, "dur": 1}',
        b'{"ph": "X", "name": "a", "args": {"a": [[1, 2}}',
        b'{"ph": "X", "name": "a", "args": {"a": 1}',
        b'{"ph": "X", "name": "a", "args": {"a": [',
        b'{"ph": "X", "args": {"a": [{"ph": "X", "name": "inner", "ts": 1, "dur": 1}], "b": wh@t}}',
        b"\0\0\0\0",
        b"W0612 a line of the log",
    ],
)
def test_an_event_beyond_repair_is_skipped_and_its_neighbours_are_kept(layout, position, broken):
    events = [span(0), span(1), span(2)]
    events.insert(position, broken)
    data = trace(events, layout)
    result = read(data)
    assert result.names == ["op0", "op1", "op2"]
    assert result.source.base_time_ns == BASE
    assert result.notices == {"skipped-event": (1, byte(data.index(broken)))}


@pytest.mark.parametrize("value", [b"{'lr': 0.1}", b"<object>", b"two words", b'"never closed', b"[1, 2"])
def test_metadata_beyond_repair_costs_no_events_and_no_base_time(value):
    data, _ = filled(trace([span(0)], before={"early": "@"}, after={"late": "@"}), value)
    result = read(data)
    assert [row["start_ns"] for row in result.rows] == [BASE + 10_000]
    assert result.notices == {"skipped-metadata": (2, byte(data.index(b'"early"')))}


def test_commas_and_missing_values_outside_events():
    one, two, three = (json.dumps(span(n)).encode() for n in range(3))
    data = b'{"a": , "traceEvents": [,%b,,%b\n%b,], "b": 1,}' % (one, two, three)
    result = read(data)
    assert result.names == ["op0", "op1", "op2"]
    assert json.loads(result.source.metadata) == {"b": 1}
    assert result.notices == {
        "missing-value": (1, byte(6)),
        "extra-comma": (4, byte(data.index(b"[,") + 1)),
        "missing-comma": (1, byte(data.index(three))),
    }


def test_a_byte_order_mark_changes_nothing():
    data = trace([span(0, name="é")], "sorted-crlf")
    assert read(b"\xef\xbb\xbf" + data).rows == read(data).rows


@pytest.mark.parametrize("one", [trace([span(0)]), json.dumps([span(0)]).encode()])
def test_two_traces_in_one_file_are_refused(one):
    with pytest.raises(SpanfoldError, match=f"{byte(len(one))}: .*one trace a file"):
        read(one + b"\n" + one)


TRICKY = st.lists(st.sampled_from([*'"\\{}[],:\n é', "inf", '"ph":', '},{"ph":"X"']), max_size=8).map("".join)
JSON = st.recursive(
    TRICKY | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY | st.just("ph"), inner, max_size=3),
    max_leaves=6,
)


@given(TRICKY, JSON, st.sampled_from(["event-per-line", "one-line", "sorted-crlf"]), st.integers(1, 300))
def test_what_is_sound_in_a_damaged_event_is_not_altered(name, value, layout, piece_bytes):
    events = [
        span(0, name=name, args={"v": value}),
        span(1, name=name, args={"a": value, "m": "@", "z": value}),
    ]
    result = read(filled(trace(events, layout), b"inf")[0], piece_bytes)
    assert result.names == [name] * 2
    assert [json.loads(row["args"]) for row in result.rows] == [
        {"v": value},
        {"a": value, "m": "inf", "z": value},
    ]
    assert list(result.notices) == ["bare-word"]
