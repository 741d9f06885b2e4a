import csv
import json

import pytest

from tests.readers.timelines import by_name, expected, notices, query, read, sample
from tests.support import FIXTURES, samples, shared

LOG = (FIXTURES / "litert/benchmark.log").read_text()
COMPILED = "formats/litert/samples/loop-compiled-model-2.3.txt"
TREE = "select name, op, calls, duration_ns, relation from t"
COUNTED = "select sum(self_ns) from t where step = 0"


@pytest.mark.parametrize("name", sorted(set(samples("formats/litert/samples/*")) - {COMPILED}))
def test_every_expected_figure(name):
    profile, wanted = sample(name), expected(name)
    rows = by_name(profile)

    def near(value):
        return pytest.approx(value, rel=wanted.get("relative_tolerance", 0))

    assert (rows["inference"]["calls"], rows["inference"]["duration_ns"]) == (
        wanted["runs"],
        near(wanted["run_ns"]),
    )
    assert query(profile, COUNTED) == [(near(wanted["run_ns"]),)]
    assert rows["initialization"]["duration_ns"] == wanted["init_ns"]
    assert json.loads(rows["inference"]["args"] or "{}").get("inference_avg_ns") == wanted.get(
        "inference_avg_ns"
    )
    for title, graph in wanted["graphs"].items():
        root, top = rows["inference" if title == "main" else title], graph["top_op"]
        sums = f"sum(calls), sum(duration_ns) from t where parent_id = {root['id']}"
        assert root["calls"] == graph["runs"]
        assert query(profile, f"select count(*), {sums}") == [
            (graph["nodes"], graph["calls"], near(graph["node_ns"]))
        ]
        by_op = query(profile, f"select op, {sums} group by 1 order by 3 desc")
        assert by_op[0] == (top["name"], top["calls"], near(top["ns"]))
    assert not notices(profile)


def test_compiled_model():
    profile, wanted = sample(COMPILED), expected(COMPILED)
    loop, step = by_name(profile)["WHILE [Builtin]:1"], by_name(profile)["inference"]
    [(nodes, calls, printed)] = query(
        profile, "select count(*), sum(calls), sum(duration_ns) from t where op > ''"
    )
    assert wanted.pop("top_op") == {
        "name": "WHILE",
        "calls": 5,
        "ns": pytest.approx(loop["duration_ns"], rel=1e-3),
    }
    found = {"runs": step["calls"], "nodes": nodes, "calls": calls, "printed_total_ns": printed}
    found |= {"run_ns": step["duration_ns"], "inside_while_ns": loop["duration_ns"] - loop["self_ns"]}
    assert found == pytest.approx({key: wanted[key] for key in found}, rel=wanted["relative_tolerance"])
    assert set(notices(profile)) == {"benchmark_model-subgraph"}


def test_the_fixture_with_its_tabs_lost_and_a_prefix(tmp_path):
    pasted = "".join(f"I/tflite ( 7): {line.expandtabs(2)}\n" for line in LOG.splitlines())
    for profile in (read(FIXTURES / "litert/benchmark.log"), read(tmp_path / "log", pasted.encode())):
        assert query(profile, f"{TREE} where step = 0") == [
            ("inference", None, 20, 20_000_000, "part"),
            (
                "Delegate/Convolution (NHWC, F32) IGEMM:0",
                "Convolution (NHWC, F32) IGEMM",
                20,
                12_000_000,
                "part",
            ),
            ("Delegate/Add (ND):1", "Add (ND)", 40, 2_000_000, "part"),
            ("[logits]:3", "FULLY_CONNECTED", 20, 6_000_000, "part"),
        ]
        assert json.loads(profile.header.sources[0].metadata) == {"model": "tiny.tflite", "threads": 2}


def test_a_log_without_a_table_gives_the_measured_mean(tmp_path):
    profile = read(tmp_path / "log", LOG.partition("INFO: Profiling")[0].encode())
    assert query(profile, TREE) == [("inference", None, 20, 20_400_000, "part")]


def test_two_runs_are_named_by_what_differs(tmp_path):
    profile = read(tmp_path / "log", (LOG + LOG.replace("[2]", "[4]")).encode())
    steps = query(profile, "select name, step from t where role = 'step'")
    assert steps == [("inference threads=2", 0), ("inference threads=4", 1)]


def test_a_delegates_internals_restate_its_node(tmp_path):
    table = LOG.partition("Runs:\n")[2].replace("\tAdd (ND)", "\tDelegateOpInvoke")
    profile = read(tmp_path / "log", f"{LOG}Delegate internal: \n{table}".encode())
    assert by_name(profile)["Delegate internal"]["relation"] == "alternative"
    assert query(profile, "select count(*) from t where op = 'Add (ND)'") == [(2,)]
    assert query(profile, "select duration_ns, self_ns from t where role = 'step'") == [(20_000_000, 0)]


def test_subgraphs_that_either_of_two_nodes_may_have_run(tmp_path):
    text = shared("formats/litert/samples/loop-xnnpack.csv").read_text().replace("CUMSUM", "IF")
    rows = by_name(read(tmp_path / "csv", text.encode()))
    assert {rows[name]["relation"] for name in ("while_cond", "while_body")} == {"alternative"}


def test_a_lost_row_is_not_given_to_the_others(tmp_path):
    profile = read(tmp_path / "log", LOG.replace("\t10.000%", "\t1x").encode())
    assert by_name(profile)["inference"]["self_ns"] == 2_000_000
    assert "add up to 90.000%" in notices(profile)["benchmark_model-damaged"].message


@pytest.mark.parametrize("separator", ",;\t")
def test_the_csv_as_a_spreadsheet_saves_it(tmp_path, separator):
    name = "formats/litert/samples/loop-xnnpack.csv"
    with (tmp_path / "csv").open("w", newline="") as file:
        rows = csv.reader(shared(name).read_text().splitlines())
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    sql = "select op, role, parent_id, calls, duration_ns from t"
    assert query(read(tmp_path / "csv"), sql) == query(sample(name), sql)
