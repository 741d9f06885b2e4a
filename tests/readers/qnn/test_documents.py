"""The JSON dialects on constructed input."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanfold.errors import SpanfoldError
from tests.readers.qnn.support import US, fixture_text, reading

OPTRACE = json.loads(fixture_text("optrace.json"))
GENIE = {
    "components": [
        {
            "name": "dialog0",
            "events": [
                {
                    "type": "GenieDialog_query",
                    "start": 100,
                    "duration": 50,
                    "time-to-first-token": {"value": 20, "unit": "us"},
                    "num-prompt-tokens": {"value": 7, "unit": ""},
                }
            ],
        }
    ],
    "traceEvents": [
        {"ph": "X", "name": "prefill", "ts": 100, "dur": 20},
        {"ph": "X", "name": "copy", "ts": 101, "dur": 2.5},
        {"ph": "B", "name": "sample", "ts": 110},
        {"ph": "E", "ts": 130},
    ],
}
QHAS = {
    "type_code": "QHAS",
    "data": {
        "htp_overall_summary": {
            "data": [{"timeline_cycles": 9, "htp_resources": {"data": [{"tid": 256, "cycles_used": 7}]}}]
        },
        "htp_op_instances": {
            "data": [{"tid": 256, "start_cycle": 2, "cycles": 7, "htp_op": "q::Add", "qnn_op": "add"}]
        },
        "qnn_op_instances_nodes": {"data": [{"qnn_op": "add", "qnn_op_type": "Add", "cycles": 7}]},
    },
}
AI_HUB = {
    "execution_summary": {"estimated_inference_time": 30, "all_inference_times": [35, 30]},
    "execution_detail": [{"name": "conv", "type": "Conv2d", "compute_unit": "NPU", "execution_time": 40}],
}
VIEWER_JSON = {
    "messages": [
        {
            "method": "BACKEND_EXECUTE",
            "appMetrics": {"startTime": 5, "stopTime": 25},
            "profilingEvents": [
                {"identifier": "QNN (execute) time", "value": 15},
                {
                    "identifier": "Accelerator (execute) time (cycles)",
                    "value": 8,
                    "sub-events": [{"identifier": "conv:OpId_1 (cycles)", "value": 8}],
                },
            ],
        }
    ]
}
LINTING = {
    "traceEvents": [
        {"ph": "X", "name": "conv:OpId_1 (cycles)", "tid": "Foreground", "ts": 0, "dur": 8},
        {"ph": "X", "name": "pool:OpId_2 ", "tid": "Background", "ts": 0, "dur": 6},
    ]
}
OLD_RUNTRACE = {
    "header": {"version": {"major": 1, "minor": 0}, "artifact_type": "RUN_TRACE"},
    "traceEvents": [
        {
            "ph": "X",
            "name": name,
            "ts": 0,
            "dur": cycles,
            "args": {
                "start_ticks": 192,
                "end_ticks": end,
                "start_cycles": 0,
                "end_cycles": cycles,
                "x": None,
            },
        }
        for name, end, cycles in (("Inference", 288, 5000), ("Overall", 384, 9000))
    ],
}
DOCUMENTS = {
    "optrace": OPTRACE,
    "genie": GENIE,
    "qhas": QHAS,
    "ai-hub": AI_HUB,
    "viewer-json": VIEWER_JSON,
    "linting-trace": LINTING,
    "runtrace": OLD_RUNTRACE,
    "layer-table": json.loads(fixture_text("layers.json")),
}


def test_optrace_ops_are_read_once_and_in_cycles(tmp_path):
    result = reading(tmp_path, OPTRACE)
    keys = ("name", "thread", "start_cycle", "cycles", "duration_ns", "op", "layer")
    assert [tuple(row[key] for key in keys) for row in result.where(kind="span")] == [
        ("q::ConvLayer", "HMX 256", 10, 900, None, "FullyConnected", 3),
        ("q::Add", "HVX 512", 700, 300, None, "FullyConnected", 3),
    ]
    assert result.one("/layers.3/MatMul", counted=False)["cycles"] == 1200
    assert result.total("self_cycles", counted=True) == 1200


@pytest.mark.parametrize("layout", ["header last", "events only"])
def test_a_long_optrace_is_known_by_its_events(tmp_path, layout):
    events = [{**OPTRACE["traceEvents"][2], "ts": 1000 * n} for n in range(1500)]
    document = events if layout == "events only" else {"traceEvents": events, "header": OPTRACE["header"]}
    assert len(json.dumps(document)) > 1 << 18
    assert reading(tmp_path, document).total("self_cycles", counted=True) == 1500 * 900


def test_quoted_numbers_read_the_same(tmp_path):
    quoted = json.loads(fixture_text("optrace.json"), parse_int=str)
    assert reading(tmp_path, quoted).timings() == reading(tmp_path, OPTRACE).timings()


def test_an_op_that_the_overview_lacks_is_kept(tmp_path):
    events = [event for event in OPTRACE["traceEvents"] if (event["name"], event["pid"]) != ("q::Add", 0)]
    assert reading(tmp_path, {"traceEvents": events}).total("self_cycles", counted=True) == 1200


def test_old_runtrace_takes_its_times_from_ticks(tmp_path):
    result = reading(tmp_path, json.dumps(OLD_RUNTRACE)[:-2] + ",\n]}")
    assert result.timings() == [
        ("Overall", None, "part", 1, 10 * US, 10 * US, None, 9000),
        ("Inference", 0, "part", 1, 10 * US, 5 * US, None, 5000),
    ]


def test_genie_slices_may_cross_and_are_not_counted_again(tmp_path):
    result = reading(tmp_path, GENIE)
    assert result.total("self_ns", counted=True) == 50 * US
    assert result.ancestors(result.one("copy", duration_ns=2500)) == ["prefill"]
    assert result.one("sample", parent_id=None, relation="overlap")["duration_ns"] == 20 * US


def test_qhas_instances_take_their_nodes_type(tmp_path):
    assert reading(tmp_path, QHAS).one("q::Add", counted=True)["op"] == "Add"


def test_qhas_counts_its_unread_tables_whatever_other_keys_it_has(tmp_path):
    document = QHAS | {"left_out": 3, "data": QHAS["data"] | {"dominant_path": {"data": [{}, {}]}}}
    assert reading(tmp_path, document).metadata["left_out"] == {"dominant_path": 2}


def test_ai_hub_counts_the_estimate_when_layers_have_no_times(tmp_path):
    result = reading(tmp_path, {**AI_HUB, "execution_detail": [{"name": "conv"}]})
    assert result.column("name", counted=True) == ["estimated_inference_time"]


@pytest.mark.parametrize(("unit", "basis"), [("npu", "device"), (" GPU ", "device"), ("CPU", "wall")])
def test_an_ai_hub_compute_unit_may_be_spelled_loosely(tmp_path, unit, basis):
    layer = {"name": "conv", "compute_unit": unit, "execution_time": 40}
    assert reading(tmp_path, {"execution_detail": [layer]}).column("basis", name="conv") == [basis]


def test_a_failed_ai_hub_job_is_refused(tmp_path):
    with pytest.raises(SpanfoldError, match="holds no timings"):
        reading(tmp_path, {"execution_summary": {"estimated_inference_time": None}, "execution_detail": []})


@pytest.mark.parametrize(("dialect", "document"), DOCUMENTS.items())
def test_sorted_keys_and_utf16_change_nothing(tmp_path, dialect, document):
    result = reading(tmp_path, json.dumps(document, sort_keys=True, indent=2).encode("utf-16"))
    assert (result.source.dialect, result.warnings) == (dialect, {})
    assert result.timings() == reading(tmp_path, document).timings()


@pytest.mark.parametrize("document", DOCUMENTS.values(), ids=DOCUMENTS)
def test_a_cut_document_is_refused(tmp_path, document):
    with pytest.raises(SpanfoldError, match="cut short"):
        reading(tmp_path, json.dumps(document)[:-5])


def places(value):
    children = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in children:
        yield value, key
        yield from places(value[key])


ODD = [None, True, -1, 0.5, 1e308, 2**63 - 1, 2**70, "", "7", "\ud800", [], [None], {}, {"data": 1}]


@settings(max_examples=150)
@given(data=st.data())
def test_an_odd_value_gives_a_message_or_sound_rows(tmp_path, data):
    document = json.loads(json.dumps(DOCUMENTS[data.draw(st.sampled_from(list(DOCUMENTS)))]))
    spots = list(places(document))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(st.sampled_from(ODD))
    with contextlib.suppress(SpanfoldError):
        rows = reading(tmp_path, document).rows
        assert all((row[key] or 0) >= 0 for row in rows for key in ("self_ns", "self_cycles"))
