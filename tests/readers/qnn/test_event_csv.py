import pytest

from spanfold.errors import SpanfoldError
from tests.readers.qnn.support import US, fixture_text, reading

VIEWER = fixture_text("viewer.csv")
HEADER = "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"


def runtime_csv(node, header=HEADER):
    return (
        f"{header}\n"
        "UNKNOWN,BACKEND,9,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)\n"
        f"UNKNOWN,NODE,9,CYCLES,BACKEND,SUB-EVENT,{node}\n"
        "UNKNOWN,EXECUTE,5,US,BACKEND,ROOT,QNN (execute) time\n"
    )


def test_calls_that_happened_are_spans_in_time_order(tmp_path):
    result = reading(tmp_path, VIEWER)
    assert [(row["name"], row["start_ns"] // US, row["step"]) for row in result.where(kind="span")] == [
        ("INIT", 5000000, None),
        ("EXECUTE", 5001500, 1),
        ("EXECUTE", 5002750, 2),
        ("DE-INIT", 5008700, None),
    ]
    assert result.total("self_ns", counted=True) == (900 + 500 + 250 + 300) * US
    assert result.column("cycles", name="/layers.0/MatMul", layer=0) == [60000, 40000]
    assert result.one("EXECUTE", step=1)["args"]["Time for initial VTCM acquire"] == 3840
    assert result.warnings == {}


@pytest.mark.parametrize(
    "saved",
    [
        VIEWER.replace(",", ";"),
        VIEWER.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "My run\n\n" + VIEWER.replace("\n", ",,\n,,,\n"),
        VIEWER.replace("EXECUTE", "Execute").replace("ROOT", "root").replace(",US,", ",us,"),
        VIEWER.replace(",500,", ",500.0,").rstrip(),
    ],
)
def test_a_resaved_file_reads_the_same(tmp_path, saved):
    result = reading(tmp_path, saved)
    assert (result.timings(), result.warnings) == (reading(tmp_path, VIEWER).timings(), {})


def test_joined_files_keep_every_inference(tmp_path):
    result = reading(tmp_path, VIEWER + VIEWER.replace("\n500", "\n600"))
    assert (result.column("step", role="step"), result.warnings) == ([1, 2, 3, 4], {})


@pytest.mark.parametrize("time", ['"60,000"', "60.000", "60 000"])
def test_thousands_separators_are_refused(tmp_path, time):
    with pytest.raises(SpanfoldError, match=r"line 13: .*thousands separators"):
        reading(tmp_path, VIEWER.replace("60000", time))


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("5003000", "5.003E+06", "qnn-bad-timestamp"),
        (",400,", ",-400,", "qnn-bad-time"),
        (",400,", ",,", "qnn-bad-time"),
        (",60000,", ",6000,", "qnn-missing-nodes"),
        (",60000,", ",600000,", "parts-exceed-parent"),
        (",400,US,BACKEND,ROOT,", ",400,", "qnn-bad-row"),
    ],
)
def test_damage_is_reported(tmp_path, old, new, code):
    assert list(reading(tmp_path, VIEWER.replace(old, new)).warnings) == [code]


def test_a_cut_inside_an_inference_is_reported(tmp_path):
    for size in range(VIEWER.index("5003000,EXECUTE,200") + 1, len(VIEWER) - 1, 5):
        assert reading(tmp_path, VIEWER[:size]).warnings, size


def test_a_header_alone_is_refused(tmp_path):
    with pytest.raises(SpanfoldError, match="holds no timings"):
        reading(tmp_path, HEADER)


def test_commas_in_a_name_are_rejoined(tmp_path):
    result = reading(tmp_path, runtime_csv("split(a, b),c:OpId_4 (cycles)"))
    assert result.column("name", role="operator") == ["split(a, b),c"]


def test_source_ops_are_kept_apart_from_the_name(tmp_path):
    result = reading(tmp_path, runtime_csv("a,b:OpId_4 (cycles),Conv_1;Relu_2", f"{HEADER},ONNX Source Ops"))
    assert result.one("a,b")["args"] == {"OpId": 4, "onnx source ops": "Conv_1;Relu_2"}


def test_unknown_root_events_are_not_added_together(tmp_path):
    result = reading(
        tmp_path,
        f"{HEADER}\n0,EXECUTE DEVICE,60,US,BACKEND,ROOT,device\n"
        "0,EXECUTE,100,US,BACKEND,ROOT,QnnGraph_execute\n0,NODE,40,US,BACKEND,SUB-EVENT,conv\n",
    )
    assert result.total("self_ns", counted=True) == 100 * US
    assert result.one("conv", role="operator", counted=True)["duration_ns"] == 40 * US
    assert result.one("device")["relation"] == "overlap"
