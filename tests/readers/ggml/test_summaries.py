import json
import textwrap

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.ggml.rows import MS, US, fixture, values
from tests.support import shared


def measured(rows, *names, **wanted):
    """Microseconds and tokens."""
    return [(row.duration_ns / US, row.tokens) for row in (rows.one(name, **wanted) for name in names)]


def run(prompt, generation, whole):
    times = {"load": 9, "prompt eval": prompt, "eval": generation, "total": whole}
    return "".join(f"llama_perf_context_print: {name} time = {time}.00 ms\n" for name, time in times.items())


def request(prompt, generation, whole):
    return (
        f"prompt eval time = {prompt} ms / 2 tokens ( 1.00 ms per token, 9.00 tokens per second)\n"
        f"       eval time = {generation} ms / 3 tokens ( 1.00 ms per token, 9.00 tokens per second)\n"
        f"      total time = {whole} ms / 5 tokens\n"
    )


def test_old_library_rows(sample):
    rows = sample("perf_print_timings_real.log")
    assert (len(rows.roots), rows.warnings) == (2, {})
    assert measured(rows, "prompt eval", "eval", step=0) == [(47_678_040, 108_032), (0, 0)]
    assert measured(rows, "eval", "total", step=1) == [(31_443_270, 899), (32_058_760, 905)]
    assert (rows.one("eval", step=0).calls, rows.one("total", step=1).self_ns) == (0, 347_430 * US)


def test_load_is_not_in_the_total(sample):
    rows = sample("perf_cli_b6191_generated.log")
    assert measured(rows, "load", "prompt eval", "eval") == [(7550, None), (1910, 13), (3030, 15)]
    assert (rows.one("total").duration_ns, rows.one("total").self_ns) == (12_950 * US, 7_920 * US)
    assert (rows.one("load").parent.name, rows.one("load").relation) == ("run", "overlap")
    assert rows.roots[0].args == {"graphs_reused": 14}


def test_common_rows(sample):
    rows = sample("perf_completion_b9222_generated.log")
    assert measured(rows, "sampling", "prompt eval", "eval") == [(70, None), (1660, 13), (3390, 15)]
    assert (rows.one("total").duration_ns, rows.one("total").self_ns) == (10_520 * US, 5_400 * US)
    assert (rows.one("samplers").parent.name, rows.roots[0].args["unaccounted_ns"]) == (
        "sampling",
        5_410 * US,
    )


def test_server_requests(sample):
    rows = sample("perf_server_b9222_generated.log")
    assert [(root.thread, root.args["task"]) for root in rows.roots] == [("slot 1", 0), ("slot 1", 13)]
    assert values(rows.where(name="prompt eval"), "tokens") == [16, 2]
    assert values(rows.where(name="eval"), "duration_ns") == [2_570 * US, 16_870 * US]
    assert values(rows.where(name="total"), "duration_ns") == [9_080 * US, 17_520 * US]


def test_server_with_drafting(sample):
    rows = sample("perf_server_speculative_real.log")
    assert measured(rows, "prompt eval", "eval", "total") == [
        (300_110, 20),
        (2_296_720, 256),
        (2_596_830, 276),
    ]
    draft = rows.one("draft")
    assert (draft.duration_ns, draft.calls, draft.parent.name) == (325_555 * US, 87, "draft-eagle3")
    assert (draft.counted, draft.parent.parent.name) == (True, "eval")
    assert values(rows.roots, "duration_ns") == [2_596_830 * US]
    assert rows.one("request").args["draft_accepted"] == 167


def test_old_server_rows_have_more_digits(sample):
    rows = sample("perf_server_legacy_real.log")
    assert measured(rows, "prompt eval", "eval") == [(2_078_885, 190), (107_381_013, 1557)]
    assert (rows.one("total").duration_ns, rows.roots[0].args["task"]) == (109_459_898 * US, 753)


def test_padded_statistics_are_shared_by_all_slots(read):
    text = "".join(
        f"slot print_timing: id  {slot} | task 0 |\n"
        f"statistics {'ngram-mod':>16}: #calls(b,g,a) = {slot + 1:4} {calls:6} 0, "
        f"dur(b,g,a) = 0, {calls}, 0 ms\n"
        for slot, calls in enumerate([10, 25])
    )
    assert values(read(text).where(name="draft"), "duration_ns") == [10 * MS, 15 * MS]


def test_a_server_total_rounded_below_its_parts_is_their_sum(read):
    rows = read(request("1.01", "2.01", "3.01"))
    assert (rows.one("total").duration_ns, rows.one("total").args) == (3_020 * US, {"printed_ns": 3_010 * US})
    assert rows.warnings == {}


def test_counters_that_were_never_reset(read):
    text = run(1, 2, 4) + run(3, 5, 10) + run(4, 9, 15)
    with pytest.raises(SpanfoldError, match=r"line 5: .* --cumulative .* --no-cumulative"):
        read(text)
    assert values(read(text, cumulative=False).roots, "duration_ns") == [4 * MS, 10 * MS, 15 * MS]
    rows = read(text, cumulative=True)
    assert (values(rows.roots, "duration_ns"), rows.warnings) == ([4 * MS, 6 * MS, 5 * MS], {})
    assert len(rows.where(name="load")) == 1


def counted_run(load, prompt_ms, prompt, eval_ms, generated):
    rows = f"load time = {load} ms", f"prompt eval time = {prompt_ms} ms / {prompt} tokens"
    rows += f"eval time = {eval_ms} ms / {generated} runs", f"total time = {prompt_ms + eval_ms} ms"
    return "".join(f"llama_perf_context_print: {row}\n" for row in rows)


@pytest.mark.parametrize(
    ("runs", "decode_ms"),
    [
        ([(9, 50, 8, 100, 10), (9, 50, 8, 210, 20), (9, 50, 8, 330, 30)], [100, 110, 120]),
        ([(9, 50, 8, 100, 10), (9, 90, 16, 101, 10), (9, 170, 32, 103, 10)], [100, 101, 103]),
        ([(9, 50, 8, 100, 10), (9, 90, 16, 200, 20), (8, 170, 32, 400, 40)], [100, 200, 400]),
        ([(9, 50, 8, 100, 10), (9, 50, 8, 210, 20)], [100, 210]),
    ],
    ids=["the prompt stands still", "larger prompts", "another process", "only two"],
)
def test_the_counters_show_whether_they_were_reset(read, runs, decode_ms):
    rows = read("".join(counted_run(*each) for each in runs))
    assert values(rows.where(name="eval"), "duration_ns") == [ms * MS for ms in decode_ms]


def test_a_cut_summary_warns(read):
    rows = read(run(1, 2, 40)[:-6])
    assert rows.warnings == {"run-summary-damaged": 1, "run-summary-cut-short": 1}
    assert rows.roots[0].duration_ns == 3 * MS


def test_a_missing_row_warns(read):
    text = request("1.00", "2.00", "3.00").partition("\n")[2]
    assert read(text).warnings == {"server-summary-incomplete": 1}


@pytest.mark.parametrize(
    "line",
    [
        "slot print_timing: id  0 | task 3 | n_gen = 100, tg = 20.00 t/s",
        "build: total time = 5 ms",
    ],
)
def test_other_lines_are_not_summaries(read, line):
    with pytest.raises(SpanfoldError, match="spanfold does not recognise"):
        read(line)


DRAFTING = "statistics draft: #calls(b,g,a) = {} 5 5, dur(b,g,a) = 0.000, {}, 0.000 ms\n"


@pytest.mark.parametrize(("requests", "milliseconds"), [(1, "2.500"), (7, "1.500")])
def test_drafting_that_is_not_all_of_its_request_is_not_counted(read, requests, milliseconds):
    rows = read(request("1.00", "2.00", "3.00") + DRAFTING.format(requests, milliseconds))
    assert (rows.one("draft", role="stage").counted, rows.one("eval").self_ns) == (False, 2 * MS)
    assert (values(rows.roots, "duration_ns"), rows.warnings) == ([3 * MS], {})


def test_a_run_summary_restates_the_requests_and_a_draft_model_its_target(read):
    rows = read(request("1.00", "2.00", "3.00") + run(1, 2, 50))
    assert values(rows.where(parent_id=None, relation="part"), "duration_ns") == [3 * MS]
    rows = read(f"draft:\n\n{run(1, 2, 49)}\ntarget:\n\n{run(3, 4, 50)}")
    assert values(rows.where(parent_id=None, relation="part"), "duration_ns") == [50 * MS]


@pytest.mark.parametrize(("second", "warnings"), [("0.01.002.000", 1), ("0.01.004.000", 0)])
def test_slots_that_ran_side_by_side_warn(read, second, warnings):
    text = "".join(
        f"{stamp} I slot print_timing: id  {slot} | task 0 | \n" + request("1.00", "2.50", "3.50")
        for slot, stamp in enumerate(["0.01.000.000", second])
    )
    assert read(text).warnings.get("server-summary-concurrent", 0) == warnings


@pytest.mark.parametrize(
    ("figures", "tokens"),
    [
        ("200.00 ms / 5 tokens ( 50.00 ms per token, 20.00 tokens per second)", 4),
        ("200.00 ms / 5 tokens ( 40.00 ms per token, 25.00 tokens per second)", 5),
        ("999.00 ms / 1000 tokens ( 1.00 ms per token, 1000.00 tokens per second)", 999),
        ("999.00 ms / 1000 tokens ( 1.00 ms per token, 1001.00 tokens per second)", 1000),
    ],
)
def test_the_rate_shows_whether_the_first_token_was_timed(read, figures, tokens):
    assert read(f"eval time = {figures}\n").one("eval").tokens == tokens


@pytest.mark.parametrize("name", ["server_legacy_real", "server_speculative_real", "print_timings_real"])
def test_lines_that_a_terminal_wrapped(read, name):
    text = shared(f"formats/ggml/samples/perf_{name}.log").read_text()

    def figures(rows):
        return [(row.name, row.duration_ns, row.tokens, row.thread) for row in rows], rows.warnings

    for width in range(60, 160, 11):
        pieces = (
            line[at : at + width] for line in text.splitlines() for at in range(0, len(line) + 1, width)
        )
        assert figures(read("\n".join(pieces))) == figures(read(text)), width


def test_rows_that_an_editor_wrapped_between_words(read):
    text = request("1.00", "2.00", "3.00")
    rows = read("\n".join(textwrap.fill(line, 28) for line in text.splitlines()))
    assert measured(rows, "prompt eval", "eval") == [(1000, 2), (2000, 3)]


def test_labels_of_older_builds(read):
    rows = read("llama_print_timings: sample time = 1.00 ms / 2 runs\n")
    assert (rows.one("sampling").duration_ns, rows.one("sampling").args) == (MS, {"label": "sample"})


def test_a_run_whose_timers_were_off(read):
    rows = read(fixture("bench/timers-off.log"))
    assert rows.warnings == {"run-summary-timers-off": 2}
    assert values(rows.where(name="eval"), "duration_ns") == [None, None]


def test_the_model_and_threads(read):
    text = "system_info: n_threads = 6 (n_threads_batch = 8)\nload_model: loading model '/home/me/a.gguf'\n"
    assert json.loads(read(text + run(1, 2, 3)).source.metadata) == {"threads": 6, "model": "a.gguf"}
