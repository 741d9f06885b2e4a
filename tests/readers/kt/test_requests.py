import pytest

from spanfold.errors import SpanfoldError
from tests.readers.kt.support import read, read_text, sample

SERVER = "Performance(T/s): prefill 8.0, decode 2.5. Time(s): tokenize 2e-05, prefill 0.5, decode 4.4\n"
SCHEDULER = (
    "prefill length: 4, prefill time: 0.4, prefill tps 10, "
    "decode length: 11, decode time: 4, decode tps 2.75\n"
)
CHAT = [
    "prompt eval count:    6 token(s)\n",
    "prompt eval duration: 1.5s\n",
    "prompt eval rate:     4.0 tokens/s\n",
    "eval count:           9 token(s)\n",
    "eval duration:        3.0s\n",
    "eval rate:            3.0 tokens/s\n",
]


def phases(rows, **columns):
    return [(row["name"], row["duration_ns"], row["tokens"]) for row in rows.where(role="stage", **columns)]


def test_a_real_server_line():
    rows = read(sample("server_perf_line.log"))
    expected = [("tokenize", 536567688, None), ("prefill", 126995727062, 9), ("decode", 362444566965, 78)]
    assert (phases(rows), rows.warnings) == (expected, {})


def test_server_scheduler_and_chat_in_one_log():
    rows = read(sample("server_and_chat_constructed.log"))
    assert rows.column("step", role="step") == [0, 1, 2, 3]
    assert rows.column("tokens", "prefill") == [120, 2048, 64, 15]
    assert rows.column("tokens", "decode") == [300, 90, 200, 128]
    assert rows.time("decode") == 59 * 10**9
    assert (rows.column("duration_ns", "tokenize"), rows.warnings) == ([12_500_000, 95_000], {})


@pytest.mark.parametrize("text", [SERVER, SERVER.upper(), f'{{"message": "{SERVER.strip()}"}}'])
def test_however_the_line_was_saved(tmp_path, text):
    expected = [("tokenize", 20_000, None), ("prefill", 500_000_000, 4), ("decode", 4_400_000_000, 11)]
    assert phases(read_text(tmp_path, text)) == expected


def test_a_request_that_server_and_scheduler_both_report_counts_once(tmp_path):
    rows = read_text(tmp_path, SCHEDULER + SERVER + SERVER)
    requests = [(row["step"], row["relation"]) for row in rows.where(role="step")]
    assert requests == [(0, "part"), (0, "alternative"), (1, "part")]


def test_lines_pasted_from_a_web_page(tmp_path):
    rows = read_text(tmp_path, "".join([SCHEDULER, *CHAT]).replace(" ", "\xa0"))
    assert rows.column("tokens", role="stage") == [4, 11, 6, 9]


def test_the_lines_of_ranks_may_be_mixed(tmp_path):
    text = "".join(f"[rank:0]{line}[rank:1]{line.replace('3.0s', '3.5s')}" for line in CHAT)
    rows = read_text(tmp_path, text)
    assert phases(rows, thread="chat rank 0") == [("prefill", 1_500_000_000, 6), ("decode", 3 * 10**9, 9)]
    assert rows.time("decode", thread="chat rank 1") == 3_500_000_000
    assert [(row["step"], row["relation"]) for row in rows.where(role="step")] == [
        (0, "part"),
        (0, "parallel"),
    ]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (SERVER[:60], "kt-damaged-request"),
        (SERVER.replace("4.4", "4.3"), "kt-inexact-tokens"),
        (SCHEDULER[:90].rpartition(",")[0], "kt-damaged-request"),
        ("".join(CHAT[:4]), "kt-damaged-reply"),
        ("".join(CHAT[3:] + CHAT), "kt-damaged-reply"),
        ("".join(CHAT).replace("1.5s", "1.5 parsecs"), "kt-damaged-reply"),
    ],
    ids=range(6),
)
def test_cut_and_damaged_lines_are_counted(tmp_path, text, code):
    warnings = read_text(tmp_path, SERVER + text).warnings
    assert (set(warnings), warnings[code].place) == ({code}, "line 2")


def test_a_log_of_only_a_cut_line_is_refused(tmp_path):
    with pytest.raises(SpanfoldError, match=r"line 1: .* cut short"):
        read_text(tmp_path, SERVER[:60])
