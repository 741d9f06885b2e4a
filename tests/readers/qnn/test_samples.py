"""The values that the outside samples are known to hold."""

import itertools

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.qnn.support import US, sample

LINTING = ("binary_linting_conv_v2.8.log", "viewer_linting_conv_v2.8.csv", "viewer_linting_conv_v2.8.txt")
CYCLE_TOTAL = "Accelerator (execute) time (cycles)"
SOUND = {
    **dict(zip(LINTING, ("binary", "viewer-csv", "viewer-text"), strict=True)),
    "binary_detailed_55nodes_v2.8.log": "binary",
    "binary_detailed_1646nodes_v2.8.log": "binary",
    "viewer_htp_matmul8_v2.45.txt": "viewer-text",
    "viewer_default_constructed.txt": "viewer-text",
    "viewer_json_constructed.json": "viewer-json",
    "ort_resnet50.csv": "onnxruntime-csv",
    "optrace_matmul8_v1.1_excerpt.json": "optrace",
    "runtrace_matmul8_v1.1.json": "runtrace",
    "linting_chrometrace_v2.50_excerpt.json": "linting-trace",
    "qhas_nafblock_v0.1.json.gz": "qhas",
    "genie_llama32_1b.json": "genie",
    "aihub_constructed.json": "ai-hub",
    "layers_constructed.json": "layer-table",
    "layers_literal_constructed.txt": "layer-table",
    "layers_dir_constructed": "layer-table",
}


@pytest.mark.parametrize(("name", "dialect"), SOUND.items())
def test_a_sound_sample_has_no_warning_and_counts_its_time_once(name, dialect):
    result = sample(name)
    assert (result.source.producer, result.source.dialect, result.warnings) == ("qnn", dialect, {})
    assert result.source.clock_mhz is None
    assert all((row[own] or 0) >= 0 for row in result.rows for own in ("self_ns", "self_cycles"))
    assert result.total("self_ns", counted=True) == result.total("duration_ns", counted=True, parent_id=None)


def source_rows(result):
    """A source row became a record, an attribute of a call, a node's resources or an overlap's op."""
    own = {"label", "start", "derived"}
    attributes = sum(len(set(args) - own) for args in result.column("args", category="call"))
    inner = sum(("Resources" in args) + len(args.get("ops", ())) for args in result.column("args"))
    return len(result.rows) + attributes + inner


@pytest.mark.parametrize("name", LINTING)
def test_linting_run(name):
    result = sample(name)
    assert result.column("name", role="operator") == ["Input", "OpId_0", "conv", "Output"]
    assert result.total("cycles", role="operator") == 153082
    assert result.total("cycles", role="sync") == 1536
    assert result.one("Accelerator (critical path execute) time (cycles)")["cycles"] == 154618
    assert result.total("self_cycles", counted=True) == 154618
    conv = result.one("conv")
    assert (conv["cycles"], conv["self_cycles"], conv["duration_ns"]) == (143905, 143905, None)
    assert conv["args"] == {"OpId": 21, "Resources": "HVX, HMX, DMA"}
    overlap = result.one("Overlap time", parent_id=conv["id"])
    assert (overlap["cycles"], overlap["relation"]) == (98192, "overlap")
    assert overlap["args"] == {"ops": ["Output OpId_3", "conv:OpId_21"]}
    assert result.one("QNN (execute) time")["duration_ns"] == 3051 * US
    assert result.one("QNN (finalize) time")["duration_ns"] == 10678 * US
    execute = 3051 if name.endswith(".txt") else 3056
    assert result.one("EXECUTE")["duration_ns"] == execute * US
    assert result.total("self_ns", counted=True) == (98436 + execute + 4041) * US


def test_linting_log_has_six_messages_and_true_starts():
    result = sample(LINTING[0])
    calls = ["CONTEXT CREATE", "COMPOSE GRAPHS", "FINALIZE", "EXECUTE", "DE-INIT"]
    assert result.column("name", kind="span") == calls
    assert result.metadata["throughput"] == [{"numInferences": 1, "duration": 33549}]
    assert result.one("EXECUTE")["start_ns"] == 30928962047 * US


def test_linting_csv_keeps_its_46_rows_and_agrees_with_the_log():
    log, csv = sample(LINTING[0]), sample(LINTING[1])
    assert csv.one("CONTEXT CREATE")["duration_ns"] == 48 * US
    assert source_rows(csv) - 1 == 46
    assert (csv.one("INIT")["duration_ns"], csv.one("INIT")["relation"]) == (98436 * US, "alternative")
    for column in ("name", "duration_ns", "cycles", "self_ns", "basis", "step"):
        assert csv.column(column, counted=True) == log.column(column, counted=True)
    assert csv.one("EXECUTE")["start_ns"] == (30928965178 - 3056) * US


@pytest.mark.parametrize("name", ["binary_detailed_55nodes_v2.8.log", "viewer_json_constructed.json"])
def test_55_nodes(name):
    result = sample(name)
    calls = [(row["name"], row["duration_ns"]) for row in result.where(kind="span")]
    assert calls == [("INIT", 11809 * US), ("EXECUTE", 6884 * US), ("DE-INIT", 3103 * US)]
    assert len(result.where(role="operator")) == 55
    assert result.total("cycles", role="operator") == 4899783
    assert result.top(role="operator") == ("Conv_0", 968259)
    accelerator = result.one("Accelerator (execute) time")
    assert (accelerator["duration_ns"], accelerator["basis"]) == (3315 * US, "device")
    assert result.ancestors(accelerator) == [
        "QNN accelerator (execute) time",
        "RPC (execute) time",
        "QNN (execute) time",
        "EXECUTE",
    ]


def test_1646_nodes():
    result = sample("binary_detailed_1646nodes_v2.8.log")
    cycles = result.column("cycles", role="operator")
    assert (len(cycles), cycles.count(0), sum(cycles)) == (1646, 454, 729380128)
    assert result.top(role="operator") == ("Concat_2175", 200471644)
    assert result.one("EXECUTE")["duration_ns"] == 545063 * US


def test_a_header_alone_is_refused():
    with pytest.raises(SpanfoldError, match=r"a header \(Unix time 1680352433183737 us\) and no timings"):
        sample("binary_header_only_v2.8.log")


def test_cut_viewer_csv():
    result = sample("viewer_detailed_v2.50_excerpt.csv")
    assert source_rows(result) - 1 == 31
    calls = {"INIT", "COMPOSE GRAPHS", "FINALIZE", "EXECUTE", "DE-INIT"}
    assert set(result.column("name", category="call")) == calls | {"CONTEXT CREATE"}
    inside = result.where(parent_id=result.one("QNN (finalize) time")["id"])
    stages = [row["duration_ns"] for row in inside if row["name"] != "RPC (finalize) time"]
    assert (len(stages), sum(stages)) == (8, 283942 * US)
    assert result.one("EXECUTE")["duration_ns"] == 10016 * US
    assert len(result.where(role="operator")) == 3
    assert "415,497 of the inference's 2,537,062 cycles" in result.warnings["qnn-missing-nodes"].message


def test_htp_text():
    result = sample("viewer_htp_matmul8_v2.45.txt")
    assert result.column("step", role="operator") == [1] * 12 + [2] * 12 + [3] * 12
    assert [result.total("cycles", role="operator", step=n) for n in (1, 2, 3)] == [68365, 47827, 32837]
    assert result.column("duration_ns", name="QNN (execute) time") == [3907 * US, 2467 * US, 2412 * US]
    assert result.one("INIT")["duration_ns"] == 24900 * US
    assert len(result.where(name="QNN (load binary) time")) == 1
    assert result.one("EXECUTE", step=1)["args"]["Time for HVX + HMX power on and acquire"] == 11947
    assert {row["kind"] for row in result.rows} == {"total"}


def test_default_text_counts_only_the_average():
    result = sample("viewer_default_constructed.txt")
    assert [(row["name"], row["duration_ns"], row["counted"]) for row in result.where(role="step")] == [
        ("EXECUTE (Average)", 2935 * US, True),
        ("EXECUTE (Min)", 2418 * US, False),
        ("EXECUTE (Max)", 3915 * US, False),
    ]
    owners = [result.ancestors(row)[-1] for row in result.where(role="operator")]
    assert [len(list(run)) for _, run in itertools.groupby(owners)] == [12, 12, 12]
    assert result.column("cycles", name=CYCLE_TOTAL) == [49676, 32837, 68365]
    assert result.total("cycles", role="operator", counted=True) == 49674
    assert result.metadata["NetRun IPS (includes IO and misc. time)"] == 160.2564


def test_onnxruntime_csv():
    result = sample("ort_resnet50.csv")
    assert source_rows(result) - len(result.where(category="call")) == 462
    assert [len(result.where(role="operator", step=n)) for n in range(1, 7)] == [79] * 5 + [0]
    assert result.total("cycles", role="operator", step=1) == 3755250
    assert result.top(role="operator", step=1)[1] == 671293
    assert result.total("duration_ns", name="QNN (execute) time") == 31910 * US
    finalize = result.one("QNN (finalize) time")
    assert finalize["duration_ns"] == 561285 * US
    assert result.total("duration_ns", parent_id=finalize["id"]) == (455527 + 14253) * US


def test_runtrace():
    result = sample("runtrace_matmul8_v1.1.json")
    assert len(result.rows) == len(result.where(kind="span")) == 12
    outer = result.where(parent_id=None)
    assert [row["step"] for row in outer] == [1, 2, 3]
    assert [row["duration_ns"] for row in outer] == pytest.approx([797190, 41040, 22920], abs=6)
    executes = result.column("duration_ns", name="Graph Execute")
    assert executes == pytest.approx([86300, 22140, 15630], abs=6)
    assert outer[1]["start_ns"] - outer[0]["start_ns"] == pytest.approx(10223800, abs=6)
    for row in result.rows:
        assert row["duration_ns"] == pytest.approx(row["args"]["summary_time_us"] * US, abs=1.5)


def test_optrace():
    result = sample("optrace_matmul8_v1.1_excerpt.json")
    ops = result.where(kind="span")
    assert len(ops) == 6
    assert result.metadata["left_out"] == {"second copies": 6, "non-executed tensors": 2, "flows": 4}
    assert result.total("self_cycles", counted=True) == 9298
    nodes = {row["name"]: row["cycles"] for row in result.where(role="operator", counted=False)}
    assert nodes == {"Input": 4424, "MatMul_0": 4551, "MatMul_1": 323}
    assert (ops[0]["start_cycle"], ops[-1]["start_cycle"] + ops[-1]["cycles"]) == (22, 9678)
    assert {(row["start_ns"], row["duration_ns"]) for row in result.rows} == {(None, None)}
    assert result.column("value", name="VTCM alloc") == [65536, 67584, 133120]


def test_trimmed_qhas_counts_its_node_table():
    result = sample("qhas_resnet50_v1.0_trimmed.json")
    assert result.where(kind="span") == []
    assert len(result.where(role="operator", counted=True)) == 10
    assert result.total("self_cycles", counted=True) == 1899815
    used = result.column("cycles", relation="parallel")
    assert (len(used), sum(used)) == (5, 3756198)
    timeline = result.one("timeline")
    assert timeline["cycles"] == 1582526
    assert (timeline["args"]["qnn_nodes"], timeline["args"]["graph_execute_us"]) == (86, 1132)
    assert list(result.warnings) == ["qnn-missing-nodes"]


def test_whole_qhas_counts_its_instances():
    result = sample("qhas_nafblock_v0.1.json.gz")
    threads = result.column("thread", kind="span")
    assert (len(threads), len(set(threads)), threads.count("HMX 256")) == (3167, 7, 1501)
    assert result.total("self_cycles", counted=True) == result.total("cycles", kind="span") == 9423131
    for table in ("qnn_op_instances_nodes", "qnn_op_types", "htp_op_types"):
        assert (result.one(table)["cycles"], result.one(table)["relation"]) == (9423131, "alternative")
    assert result.one("timeline")["cycles"] == 2115062
    assert len(result.where(category="node")) == 17
    assert result.top(category="node") == ("Mul_20", 1337388)


def test_linting_trace():
    result = sample("linting_chrometrace_v2.50_excerpt.json")
    assert len(result.rows) - 1 == 10
    assert result.column("name", role="operator") == ["node_sub", "OpId_19", "node_div"]
    assert result.total("cycles", role="operator") == 262428
    assert result.total("cycles", role="sync") == 4101
    assert result.one("Foreground")["cycles"] == result.total("self_cycles", counted=True) == 266529
    assert result.one("Overlap time", parent_id=result.one("node_sub")["id"])["cycles"] == 137043
    assert {row["kind"] for row in result.rows} == {"total"}


def test_genie():
    result = sample("genie_llama32_1b.json")
    calls = result.column("duration_ns", kind="span")
    assert (len(calls), sum(calls)) == (3, 6884156 * US)
    assert result.one("GenieDialog_query")["duration_ns"] == 5726945 * US
    first = result.one("time-to-first-token")
    assert (first["duration_ns"], first["tokens"], first["kind"]) == (531665 * US, 823, "total")
    assert result.one("token-generation-time")["tokens"] == 200


def test_ai_hub():
    result = sample("aihub_constructed.json")
    assert result.one("estimated_inference_time")["duration_ns"] == 410 * US
    assert result.column("step", name="inference", counted=False) == [1, 2, 3, 4, 5]
    units = [args["compute_unit"] for args in result.column("args", role="operator", counted=True)]
    assert (len(units), units.count("NPU")) == (6, 5)
    assert result.total("duration_ns", role="operator") == 492 * US
    assert result.total("cycles", role="operator") == 612000


@pytest.mark.parametrize("name", ["layers_constructed.json", "layers_literal_constructed.txt"])
def test_layer_table(name):
    result = sample(name)
    assert result.one("latency")["duration_ns"] == 12_500_000
    assert result.column("layer", role="operator") == [None, *[0] * 5, *[1] * 5, None]
    assert result.total("cycles", role="operator") == 80000
    assert result.one("_layer_0_q_proj")["args"] == {"params": 4194304, "macs": 4194304}


def test_layer_directory():
    result = sample("layers_dir_constructed")
    assert result.one("latency")["duration_ns"] == 3_750_000
    assert result.column("layer", role="operator") == [0] * 5 + [1] * 5
    assert result.total("cycles", role="operator") == 49500
    assert result.one("block_0_q_proj")["cycles"] == 4000
