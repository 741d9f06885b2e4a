import itertools
import json

import pytest

import spanfold
from spanfold.cli.main import main
from tests.readers.timelines import expected, notices, query, read, sample
from tests.support import FIXTURES, samples, shared

LOG = (FIXTURES / "ggml/backend_ops.log").read_text()
TIMES = "select duration_ns from t where role = 'step'"


@pytest.mark.parametrize("name", samples("formats/ggml-more/samples/ops-*.[ls]*"))
def test_every_expected_figure(name):
    profile, wanted = sample(name), expected(name)
    sql = "select thread, name, duration_ns, (args ->> 'runs')::int from t where op > '' order by id"
    cases = iter(query(profile, sql))
    unsupported = json.loads(profile.header.sources[0].metadata).get("not_supported", {})
    for run in wanted["by_backend_run"]:
        own = list(itertools.islice(cases, run["timed"]))
        (backend,) = {each[0] for each in own}
        slowest = max(own, key=lambda each: each[2])
        assert run == {
            "backend": backend,
            "timed": len(own),
            "not_supported": len(unsupported.get(backend, [])),
            "printed_runs": sum(runs for *_, runs in own),
            "one_run_each_ns": sum(ns for *_, ns, _ in own),
            "runs_times_mean_ns": pytest.approx(sum(ns * runs for *_, ns, runs in own), rel=1e-6),
            "slowest": dict(zip(("case", "ns_per_run", "printed_runs"), slowest[1:], strict=True)),
        }
    assert query(profile, "select count(*), max(calls) from t where role = 'step'") == [(wanted["timed"], 1)]
    assert sum(map(len, unsupported.values())) == wanted["not_supported"]
    assert not notices(profile)


def test_backends_are_different_cases():
    profile = sample("formats/ggml-more/samples/ops-colour-two-backends.log")
    assert query(profile, "select count(distinct name) from t where role = 'step'") == [(7,)]


def test_csv_is_read_only_if_it_has_times(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="--output sql"):
        spanfold.read(shared("formats/ggml-more/samples/ops-no-times.csv"))
    text = b'"op_name","op_params","supported","time_us"\n"ADD","type=f32,ne=[4,1]","1","2.5"\n'
    assert query(read(tmp_path / "csv", text), TIMES) == [(2500,)]


def test_a_message_between_a_name_and_its_figures(tmp_path):
    profile = read(tmp_path / "log", LOG.replace("1]):  ", "1]): compiling a pipeline\nloaded\n").encode())
    assert (query(profile, TIMES), notices(profile)) == ([(2500,), (4000,), (20000,)], {})


def test_a_crash_leaves_a_bare_name(tmp_path):
    profile = read(tmp_path / "log", (LOG.partition("  250000")[0] + "\nAborted\n").encode())
    assert (query(profile, TIMES), set(notices(profile))) == ([(2500,)], {"test-backend-ops-damaged"})


def test_a_run_that_only_checks(tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match="run it with `perf`"):
        read(tmp_path / "log", b"Backend 1/1: CPU\n  ADD(type=f32,ne=[1,1]): OK\n")


def test_a_slow_first_case_is_no_warm_up(tmp_path, capsys):
    cases = "".join(f"ADD(n={n}): 9 runs - {time} us/run\n" for n, time in enumerate((900, 10, 10)))
    (tmp_path / "log").write_text(cases * 2)
    assert main(["summary", str(tmp_path / "log"), "--by", "step"]) == 0
    printed = capsys.readouterr().out
    assert "step 1 ADD(n=0)" in printed and "later steps" not in printed


def test_cases_after_a_llama_bench_table(tmp_path):
    table = "| model | test | t/s |\n|---|---|---|\n| tiny | pp512 | 1024.00 ± 1.00 |\n\n"
    profile = read(tmp_path / "log", (table + LOG).encode())
    steps = query(profile, "select step, duration_ns from t where role = 'step' and relation = 'part'")
    assert (steps, notices(profile)) == ([(0, 500_000_000), (1, 2500), (1, 4000), (1, 20000)], {})
