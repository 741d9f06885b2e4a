import csv
import io
import json

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.model.modules import OUTSIDE
from tests.analysis.layerwise.support import launch, module, sample, span, trace
from tests.support import FIXTURES, cli

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


def written(profile, path, **options):
    spanfold.write_vllm(profile, path, **options)
    return path.read_text("utf-8")


@pytest.fixture
def upstream():
    return json.loads(sample("gpu_constructed.json").read_text())


def test_json_is_written_as_vllm_wrote_it_less_the_repeated_root(upstream, tmp_path):
    ours = json.loads(written(spanfold.read(sample("gpu_constructed.json")), tmp_path / "out.json"))
    assert list(ours) == ["context", "prefill", "decode_1"]
    assert upstream["prefill"]["summary_stats"].pop()["entry"]["name"] == "Sampler"
    assert (ours["prefill"], ours["decode_1"]) == (upstream["prefill"], upstream["decode_1"])
    assert ours["context"]["engine_args"] == upstream["context"]["engine_args"]


@pytest.mark.parametrize(("tree", "rows", "repeated"), [("model", 35, 0), ("summary", 19, 2)])
def test_csv_is_written_as_vllm_wrote_it(upstream, tmp_path, tree, rows, repeated):
    (tmp_path / "prefill.json").write_text(json.dumps(upstream["prefill"]))
    theirs = sample(f"gpu_constructed_prefill_{tree}_table.csv").read_text().splitlines()
    assert len(theirs) == 1 + rows
    ours = written(spanfold.read(tmp_path / "prefill.json"), tmp_path / "out.csv", tree=tree)
    assert ours.splitlines() == theirs[: len(theirs) - repeated]


def test_steps_become_phases_and_read_back(tmp_path):
    events = launch("early", 1, 1)
    for step, start in enumerate([100, 200, 300], 5):
        events += [span("user_annotation", f"ProfilerStep#{step}", start, 90), module("Net_0", start + 1, 50)]
        events += launch("gemm", start + 5, step)
    document = json.loads(written(trace(tmp_path / "t.json", events), tmp_path / "out.json"))
    context = document.pop("context")
    assert {"batch_size", "prompt_len", "output_len", "num_steps"} < context.keys()
    assert context["engine_args"] == {"model": None, "tensor_parallel_size": None}
    assert {
        name: [(root["entry"]["name"], root["entry"]["cuda_time_us"]) for root in phase["summary_stats"]]
        for name, phase in document.items()
    } == {"prefill": [("Net", 5), (OUTSIDE, 1)], "decode_1": [("Net", 6)], "decode_2": [("Net", 7)]}
    again = spanfold.summary(spanfold.read(tmp_path / "out.json"), by="module")
    assert again.select(["name", "role", "calls", "device_ns"]).to_pydict() == {
        "name": ["Net", "gemm", OUTSIDE, "early"],
        "role": ["module", "kernel", "group", "kernel"],
        "calls": [3, 3, None, 1],
        "device_ns": [18_000, 18_000, 1_000, 1_000],
    }


@pytest.mark.parametrize(("ranks", "expected"), [([0, 1], [3]), ([0, 0], [1, 2])])
def test_ranks_share_phases_and_recordings_follow_one_another(tmp_path, ranks, expected):
    parts = [
        trace(
            tmp_path / f"{n}.json",
            [module("Net_0", 1, 9), *launch("gemm", 3, n)],
            distributedInfo={"rank": rank},
        )
        for n, rank in enumerate(ranks, 1)
    ]
    _, *phases = json.loads(written(spanfold.merge(parts), tmp_path / "out.json")).values()
    assert [phase["summary_stats"][0]["entry"]["cuda_time_us"] for phase in phases] == expected


def test_a_cpu_run_has_zero_shares(tmp_path):
    document = json.loads(written(trace(tmp_path / "t.json", [module("Net_0", 1, 9)]), tmp_path / "out.json"))
    entry = {"name": "Net", "cpu_time_us": 9, "cuda_time_us": 0, "pct_cuda_time": 0, "trace": ""}
    assert document["prefill"]["model_stats"] == [{"entry": entry, "children": []}]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    text = written(trace(tmp_path / "t.json", [module("=1+1_0", 1, 9)]), tmp_path / "out.csv")
    assert list(csv.reader(io.StringIO(text)))[1][1] == "'=1+1"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.txt", {}, "use .json or .csv"),
        ("t.json", {}, "also an input"),
        ("o.csv", {"tree": "x"}, "unknown tree"),
    ],
)
def test_refusals(tmp_path, name, options, cause):
    profile = trace(tmp_path / "t.json", [module("Net_0", 1, 9)])
    with pytest.raises(spanfold.SpanfoldError, match=cause):
        spanfold.write_vllm(profile, tmp_path / name, **options)


def test_the_command_prints_the_summary_tree():
    result = cli("summary", FIXTURES / "tiny-transformer.json.gz", "--by", "module")
    assert (result.returncode, result.stderr) == (0, "")
    lines = result.stdout.splitlines()
    assert lines[0].split() == ["module", "calls", "cpu", "backward", "cpu", "cpu", "share"]
    assert [line.split()[:2] for line in lines[1:4]] == [
        ["TinyTransformer", "2"],
        ["Embedding", "2"],
        ["Block", "4"],
    ]
    assert lines[-1].startswith(OUTSIDE)


def test_the_commands_other_forms(tmp_path, capsys):
    events = [module("Net_0", 1, 90), *(each for n in range(1, 6) for each in launch(f"k{n}", 5 * n, n))]
    trace(tmp_path / "t.json", events)

    def run(*arguments):
        assert main(["summary", str(tmp_path / "t.json"), *arguments]) == 0
        return capsys.readouterr().out

    rows = [line.split() for line in run("--model-tree", "--limit", "2").splitlines()[2:]]
    assert rows == [
        ["k4", "1", "4.00", "µs", "26.7%"],
        ["k5", "1", "5.00", "µs", "33.3%"],
        ["(3", "more)", "3", "6.00", "µs", "40.0%"],
    ]
    assert json.loads(run("--model-tree", "--format", "json"))[0]["device_ns"] == 15_000
    assert run("--model-tree", "--format", "vllm-csv").splitlines()[1] == "0,Net,90.0,15.0,100.0,"
    assert list(json.loads(run("--format", "vllm-json"))) == ["context", "prefill"]
    assert main(["summary", str(tmp_path / "t.json"), "--by", "name", "--format", "vllm-json"]) == 2
