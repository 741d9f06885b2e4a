import json

import pytest

from tests.readers.ggml.rows import MS, US, fixture, values

CHAT = json.loads(fixture("bench/chat.json"))
CACHED = "ollama-cached-tokens"
OLLAMA = """\
total duration:       {}
load duration:        12.5µs
prompt eval count:    4 token(s)
prompt eval duration: 250ms
prompt eval rate:     16.00 tokens/s
eval count:           9 token(s)
eval duration:        1.5s
eval rate:            6.00 tokens/s
"""


def phases(rows):
    return [(row.name, row.tokens, row.duration_ns) for row in rows.where(counted=True) if "eval" in row.name]


def expected(timings):
    return [
        ("prompt eval", timings["prompt_n"], round(timings["prompt_ms"] * MS)),
        ("eval", timings["predicted_n"], round(timings["predicted_ms"] * MS)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(CHAT),
        json.dumps(CHAT, indent=2, sort_keys=True),
        json.dumps(CHAT["timings"], indent=2),
        json.dumps({"choices": [{"text": 'a {"prompt_ms": 1} ' * 20_000}], "timings": CHAT["timings"]}),
        json.dumps({"__verbose": {"timings": CHAT["timings"]}, **CHAT}),
        f"INFO got {CHAT!r}",
    ],
    ids=["response", "sorted", "alone", "long", "verbose", "printed"],
)
def test_a_response(read, text):
    rows = read(text)
    assert (phases(rows), rows.warnings) == (expected(CHAT["timings"]), {})


def test_each_response_is_a_step(read):
    assert values(read(f"{json.dumps(CHAT)}\n" * 3).roots, "step") == [0, 1, 2]


def test_a_stream_counts_its_last_timings(read):
    text = fixture("bench/stream.txt")
    chunks = [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if "timings" in line]
    assert (phases(read(text)), read(text).warnings) == (expected(chunks[-1]["timings"]), {})
    cut = read("\n".join(text.splitlines()[:5]))
    assert (phases(cut), cut.warnings) == (expected(chunks[1]["timings"]), {"server-timings-cut-short": 1})


def test_a_response_restates_the_servers_own_rows(read):
    rows = read(json.dumps(CHAT) + "\nprompt eval time = 24.16 ms / 53 tokens ( 0.46 ms per token)\n")
    assert phases(rows) == [("prompt eval", 53, 24_160 * US)]


def test_a_cut_object_is_counted(read):
    rows = read(f"{json.dumps(CHAT)}\n{json.dumps(CHAT)[:-30]}")
    assert (len(rows.roots), rows.warnings) == (1, {"server-timings-damaged": 1})


@pytest.mark.parametrize(
    ("printed", "milliseconds"),
    [("2.25s", 2250), ("1m0.5s", 60_500), ("1h2m3s", 3_723_000), ("2m0s", 120_000)],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ollama(read, printed, milliseconds, encoding):
    rows = read(OLLAMA.format(printed).encode(encoding))
    assert phases(rows) == [("prompt eval", 4, 250 * MS), ("eval", 9, 1500 * MS)]
    assert (rows.roots[0].duration_ns, rows.one("load").duration_ns) == (milliseconds * MS, 12_500)
    assert (rows.source.dialect, rows.warnings) == ("ollama", {})


def test_ollama_replies_that_lack_lines(read):
    lines = OLLAMA.format("2s").splitlines(keepends=True)
    cached = read("".join(lines[:2] + lines[5:]) * 2)
    assert (phases(cached), cached.warnings) == ([("eval", 9, 1500 * MS)] * 2, {})
    excerpt = read("".join(lines[2:]))
    assert (excerpt.roots[0].duration_ns, excerpt.warnings) == (1750 * MS, {"ollama-damaged": 1})


def test_ollamas_cached_tokens_took_no_time(read):
    printed = OLLAMA.format("2s").replace("4 token(s)\n", "45 token(s)\nprompt eval cached:   32 token(s)\n")
    sent = {"done": True, "total_duration": 2000 * MS, "eval_count": 9, "eval_duration": 1500 * MS}
    sent |= {"prompt_eval_count": 45, "prompt_eval_cached_count": 32, "prompt_eval_duration": 250 * MS}
    for rows in (read(printed), read(json.dumps(sent))):
        assert (phases(rows), rows.warnings) == ([("prompt eval", 13, 250 * MS), ("eval", 9, 1500 * MS)], {})


def test_a_prompt_with_an_unknown_share_of_cached_tokens_has_no_tokens(read):
    sent = {"model": "pebble:2b", "message": {"content": ""}, "total_duration": 2000 * MS}
    sent |= {"prompt_eval_count": 4, "prompt_eval_duration": 250 * MS}
    implausible = OLLAMA.format("2s").replace("4 token(s)", "4000 token(s)")
    for text, count in [(json.dumps(sent), 4), (OLLAMA.format("2s") * 2, 4), (implausible, 4000)]:
        rows = read(text)
        last = rows.where(name="prompt eval")[-1]
        assert (last.tokens, last.args, rows.warnings) == (None, {"prompt_tokens": count}, {CACHED: 1})
    for indent in (None, 2):
        assert json.loads(read(json.dumps(sent, indent=indent)).source.metadata) == {"model": "pebble:2b"}


def test_a_spoiled_unit_is_not_guessed(read):
    rows = read(OLLAMA.format("2s").encode("cp1252"))
    assert (rows.where(name="load"), rows.warnings) == ([], {"ollama-damaged": 1})


def test_ollamas_api(read):
    times = {"total_duration": 900, "load_duration": 50, "prompt_eval_duration": 100, "eval_duration": 700}
    answer = {"message": {"content": "hi"}, "done": True, **times, "prompt_eval_count": 3, "eval_count": 7}
    answer["prompt_eval_cached_count"] = 0
    rows = read(json.dumps(answer).replace("900", "900.0"))  # as a data frame saves it
    assert (phases(rows), rows.one("total").self_ns) == ([("prompt eval", 3, 100), ("eval", 7, 700)], 50)
