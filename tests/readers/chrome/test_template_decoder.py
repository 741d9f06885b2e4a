"""The fastest path gives what the general one gives, or declines."""

import gzip
import itertools
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanfold.readers.chrome.json import pieces
from spanfold.readers.chrome.json.decode import Piece, decode_piece
from spanfold.readers.chrome.json.digits import parse_digits
from spanfold.readers.chrome.json.template_decoder import TemplateDecoder
from tests.support import shared
from tests.traces import event, kernel, span

EVENTS = [
    span(
        "op 12",
        1712000000.001,
        20.5,
        cat="cpu_op",
        args={"Input Dims": [[10, 3], []], "s": 'a \\"10 {', "x": -1.5e-10},
    ),
    span("ProfilerStep#17", 100, 0, tid="stream 10"),
    kernel("k<256>", 30.25, 10, 1044)
    | {"args": {"correlation": 1044, "bytes": 4096, "nested": [{"a": 10}, {"ph": 1}]}},
    span("f.py(10): g", 5, 1, cat="python_function", args={"correlation": 10}),
    event("f", "ac2g", 30.25, id=1044, cat="ac2g", bp="e"),
    span('a "quoted\\" 7', 1, 1),
    span("", 1, 1),
    {"ph": "E", "ts": 5},
    event("M", "thread_name", 0, args={"name": "worker 12"}),
    event("i", "[memory]", 11, s="t", args=None),
]


def names_of(piece):
    names = piece.names if isinstance(piece.names, list) else piece.names.cast("string").to_pylist()
    return [None if code < 0 else names[code] for code in piece.name_codes]


def as_rows(piece):
    bounds = piece.args_bounds.tolist()
    args = [piece.args[begin:end] or b"null" for begin, end in itertools.pairwise(bounds)]
    labels = [piece.signatures[code] for code in piece.signature_codes], names_of(piece)
    sparse = {(name, *pair) for name, pairs in piece.numbers.items() for pair in zip(*pairs, strict=True)}
    for name, (rows, codes, texts) in piece.texts.items():
        sparse |= {(name, row, texts[code]) for row, code in zip(rows, codes, strict=True)}
    odd = piece.odd_starts, piece.odd_durations, piece.not_events
    return labels, piece.start.tolist(), piece.duration.tolist(), args, sparse, odd


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":")}, {"sort_keys": True}])
def test_plain_events_are_taken_in_any_layout(layout):
    plain = [each for each in EVENTS if "nested" not in (each.get("args") or {})] + [kernel("k", 1, 2, 30)]
    text = json.dumps(plain * 8, **layout).encode()
    assert as_rows(TemplateDecoder().decode(text)) == as_rows(decode_piece(text))


@settings(max_examples=600)
@given(st.data())
def test_any_change_is_read_alike_or_declined(data):
    chosen = data.draw(st.lists(st.sampled_from(EVENTS), min_size=1, max_size=3))
    text = bytearray(json.dumps(chosen * 8, indent=data.draw(st.sampled_from([None, 1]))).encode())
    digits = [match.start() for match in re.finditer(rb"\d", text)]
    place = data.draw(st.sampled_from(digits) | st.integers(0, len(text) - 1))
    new = [b"", b"9" * 12, *(bytes([byte]) for byte in b'07 ,]}{"-.e\\\xff\x02\x0c')]
    text[place : place + data.draw(st.integers(0, 1))] = data.draw(st.sampled_from(new))
    if isinstance(piece := TemplateDecoder().decode(bytes(text)), Piece):
        assert as_rows(piece) == as_rows(decode_piece(bytes(text)))


@pytest.mark.parametrize(
    "name", ["nccl-train", "qwen-h100", "vllm-cuda-graphs", "v100-train-memory", "mtia-inference"]
)
def test_real_events_are_taken(name):
    text = gzip.decompress(shared(f"formats/kineto/traces/{name}.json.gz").read_bytes())
    cuts = [match.start(1) for match in re.finditer(rb'\}\s*(,)\s*\{\s*"ph"', text)]
    run = b"[%b]" % text[cuts[len(cuts) // 4] + 1 : cuts[len(cuts) // 4 + 6000]]
    assert as_rows(TemplateDecoder().decode(run)) == as_rows(decode_piece(run))


@given(st.lists(st.text("0123456789", max_size=18), min_size=1))
def test_digits_are_parsed_at_every_length(numbers):
    text = b'[{"id":' + b",".join(map(str.encode, numbers)) + b"}]"
    lengths = np.array([len(number) for number in numbers])
    ends = 6 + np.cumsum(lengths + 1)
    parsed = parse_digits(np.frombuffer(text, np.uint8), ends, lengths, np.arange(len(numbers)))
    assert parsed.tolist() == [int(number or 0) for number in numbers]


@pytest.mark.parametrize("at", [0, 1, 20, 39, 40])
def test_only_the_stretch_around_an_unusual_event_is_decoded_slowly(at):
    events = [span("op", 10 + n, 1) for n in range(40)]
    events.insert(at, span("odd", 1, 1, tts=5))
    parts = list(pieces.read_pieces(iter([json.dumps(events).encode()])))
    assert [each for text, _ in parts for each in json.loads(text)] == events
    assert [names_of(run.piece) for _, run in parts if "odd" in names_of(run.piece)] == [["odd"]]
