import json

from tests.traces import event, load_exactly, profile_of, span


def test_every_phase_and_unmodelled_key_comes_back(tmp_path):
    events = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
        span('a "quoted"\n name', 1.001, 2.5, cat="c", tts=5, cname="good", args={"k": [1, None]}),
        span(5, 2, 0, pid="Spans", tid=""),
        *(
            event("b", "async", 3, id="0x1", cat="io", args={"n": 1}),
            event("e", "async", 9, id="0x1", cat="io"),
        ),
        *(
            event("s", "flow", 2, id="x"),
            event("f", "flow", 3, id=2**64 - 1, bp="e"),
            event("t", "flow", 3, id=7),
        ),
        *(
            event("C", "count", 4, args={"": 1}),
            event("i", "mark", 5, s="g"),
            event("O", "snapshot", 6, id=3),
        ),
        event("B", "open", 20),
        {"ph": "X", "name": "no owner", "ts": 7, "dur": 1},
    ]
    profile = profile_of(tmp_path, events, baseTimeNanoseconds=1_700_000_000_123_456_789, note={"a": 1})
    profile.write(tmp_path / "out.json.gz")
    (back, metadata), (original, _) = (
        load_exactly(tmp_path / "out.json.gz"),
        load_exactly(tmp_path / "trace.json"),
    )

    def key(event):
        return json.dumps(event, sort_keys=True)

    assert sorted(back, key=key) == sorted(original, key=key)
    assert metadata == {"note": {"a": 1}}


def test_a_float_parser_still_gets_every_nanosecond(tmp_path):
    profile_of(tmp_path, [span("a", "1712000000000010.001", 1)]).write(tmp_path / "out.json")
    document = json.loads((tmp_path / "out.json").read_text())
    assert (
        document["baseTimeNanoseconds"] + round(document["traceEvents"][0]["ts"] * 1000)
        == 1712000000000010001
    )


def test_metadata_survives_without_ids_and_is_never_before_the_base(tmp_path):
    events = [
        {"ph": "M", "name": "process_name", "ts": 0, "args": {"name": "p"}},
        {"ph": "i", "ts": 5 * 10**11},
    ]
    profile_of(tmp_path, events, note=1).write(tmp_path / "out.json")
    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["note"], document["traceEvents"][0]) == (1, events[0])


def test_an_async_end_keeps_its_own_thread(tmp_path):
    events = [event("b", "a", 1, id=1, tts=4), event("e", "a", 9, id=1, tid=2, tts=8)]
    profile_of(tmp_path, events).write(tmp_path / "out.json")
    begin, end = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert events[0].items() <= begin.items() and events[1].items() <= end.items()
