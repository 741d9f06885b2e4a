import json

import pytest

import spanfold
from tests.readers.timelines import by_name, expected, notices, query, read, sample
from tests.support import FIXTURES

SAMPLES = "formats/trtexec/samples/"
LOG = (FIXTURES / "trtexec/profile.log").read_text()
PROFILE = json.dumps([{"count": 4}, {"name": "a", "timeMs": 1.5}, {"name": "b", "timeMs": 0.5}]).encode()


@pytest.mark.parametrize(
    "name",
    ["mnist-10.16.log", "resnet18-8.5.log.gz", "mnist-no-table-10.16.log.gz", "mobilenet.profile.json"],
)
def test_every_expected_figure(name):
    profile, wanted = sample(SAMPLES + name), expected(SAMPLES + name)
    layers = query(profile, "select name, duration_ns, calls from t where role = 'operator' order by 2 desc")
    rows = by_name(profile)
    found = {"layers": len(layers), "summary": None, "zero_layers": sum(not ns for _, ns, _ in layers)}
    if layers:
        step = rows["profiled inference"]
        found |= {"layer_ns": step["duration_ns"], "iterations": step["calls"]} | json.loads(
            step["args"] or "{}"
        )
        found["top_layer"] = {"name": layers[0][0], "ns": layers[0][1]}
        assert {calls for *_, calls in layers} == {wanted["iterations"]}
    if summary := rows.get("GPU compute"):
        found["summary"] = {"queries": summary["calls"], "gpu_compute_ns": summary["duration_ns"]}
        found["summary"] |= json.loads(summary["args"])
    assert {key: found[key] for key in wanted} == wanted
    counted = query(profile, "select sum(self_ns) from t where relation = 'part' and basis = 'device'")
    assert counted == [(wanted.get("layer_ns") or wanted["summary"]["gpu_compute_ns"],)]
    assert not notices(profile)


def test_layer_information_beside_the_profile():
    profile, wanted = (
        sample(SAMPLES + "mobilenet.profile.json"),
        expected(SAMPLES + "mobilenet.graph.json.gz"),
    )
    by_op = query(profile, "select op, sum(duration_ns) from t where role = 'operator' group by 1")
    assert dict(by_op) == wanted["layer_ns_by_op_beside_the_profile"]
    assert query(profile, "select count(op) from t") == [(wanted["layers"],)]
    assert by_name(profile)["QuantizeLinear_2"]["shape"] == "[[1,3,224,224]]"
    with pytest.raises(spanfold.SpanfoldError, match=r"layer information.*--exportProfile"):
        sample(SAMPLES + "mobilenet.graph.json.gz")


def test_layer_information_in_the_log():
    first = by_name(sample(SAMPLES + "resnet18-8.5.log.gz"))["QuantizeLinear_2"]
    assert (first["op"], first["shape"]) == ("Reformat", "[[1,3,224,224]]")


def test_layer_information_of_another_engine(tmp_path):
    (tmp_path / "info.json").write_text(json.dumps({"Layers": [{"Name": "a", "LayerType": "Scale"}, "c"]}))
    profile = read(tmp_path / "profile.json", PROFILE)
    assert (by_name(profile)["a"]["op"], set(notices(profile))) == (None, {"trtexec-layer-info"})


def test_times():
    profile, wanted = (
        sample(SAMPLES + "mobilenet.timing.json.gz"),
        expected(SAMPLES + "mobilenet.timing.json.gz"),
    )
    sql = """select count(distinct d.step), count(*) filter (d.start_ns < 200e6), sum(d.duration_ns),
        sum(h.duration_ns), count(*) filter (d.role = 'copy'), min(d.start_ns)
        from t d join t h on h.id = d.launch_id and h.step = d.step"""
    assert query(profile, sql) == [pytest.approx(tuple(wanted.values()), rel=1e-7)]


@pytest.mark.parametrize(("there", "back"), [("H2d", "D2h"), ("In", "Out")])
def test_timed_transfers(tmp_path, there, back):
    row = {"startEnqMs": 1, "endEnqMs": 1.1, "startComputeMs": 2, "computeMs": 3}
    row |= {f"start{there}Ms": 1.5, f"{there.lower()}Ms": 0.5, f"start{back}Ms": 5, f"{back.lower()}Ms": 0.25}
    profile = read(tmp_path / "times", json.dumps([row]).encode())
    work = query(profile, "select role, duration_ns from t where basis = 'device' and step = 0")
    assert work == [("copy", 500_000), ("device", 3_000_000), ("copy", 250_000)]


def test_the_oldest_table_pasted_alone(tmp_path):
    text = "=== Profile (2 iterations ) ===\n Layer Time (ms) Avg. Time (ms) Time %\n"
    text += "  conv 1 + 2  3.00 1.50 100.0\n Total 3.00 1.50 100.0\n"
    assert by_name(read(tmp_path / "log", text.encode()))["conv 1 + 2"]["duration_ns"] == 3_000_000
    with pytest.raises(spanfold.SpanfoldError, match="N iterations"):
        read(tmp_path / "log", text.partition("\n")[2].encode())


def test_a_table_with_a_row_lost_is_no_step(tmp_path):
    profile = read(tmp_path / "log", LOG.replace("0.1290", "?").encode())
    assert (by_name(profile)["profiled inference"]["role"], set(notices(profile))) == (
        "group",
        {"trtexec-damaged"},
    )


def test_a_log_and_its_export_count_once(tmp_path):
    (tmp_path / "run.log").write_text(LOG)
    (tmp_path / "tiny.json").write_bytes(PROFILE)
    assert query(read(tmp_path), "select sum(self_ns) from t") == [(2_000_000,)]
