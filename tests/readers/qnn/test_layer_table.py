import json

import pytest

import spanfold
from spanfold.errors import SpanfoldError
from spanfold.model.profile import inputs_of
from spanfold.readers import qnn
from spanfold.readers.qnn.names import layer_of
from spanfold.support.files import identity
from tests.readers.qnn.support import Result, fixture_text, reading


def table(milliseconds, **cycles):
    layers = {name: {"name": name, "latency": value} for name, value in cycles.items()}
    return json.dumps({"latency": milliseconds, "layers": layers})


def test_milliseconds_and_cycles_stay_apart(tmp_path):
    result = reading(tmp_path, repr(json.loads(fixture_text("layers.json"))))
    assert [(row["name"], row["duration_ns"], row["cycles"], row["layer"]) for row in result.rows] == [
        ("latency", 750_000, None, None),
        ("_layer_0_attention", None, 700, 0),
        ("head", None, 300, None),
    ]


def test_a_key_must_be_its_layers_name(tmp_path):
    with pytest.raises(SpanfoldError, match="under 'a' is named 'b'"):
        reading(tmp_path, {"latency": 1, "layers": {"a": {"name": "b", "latency": 1}}})


def test_layers_without_cycles_are_reported(tmp_path):
    assert list(reading(tmp_path, table(1, a=0)).warnings) == ["qnn-no-layer-times"]


def test_a_literal_is_never_run(tmp_path):
    with pytest.raises(SpanfoldError, match="neither JSON nor a Python literal"):
        reading(tmp_path, "{'latency': 1, 'layers': {'a': {'latency': len('a')}}}")


def test_a_directory_renames_adds_and_replaces(tmp_path):
    files = {"a.1.json": table(1, ____x=5, y=6), "a.2.json": table(0.5, y=7), "groups.json": '{"MLP": []}'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert qnn.claim(str(tmp_path)) == [tmp_path / "a.1.json", tmp_path / "a.2.json"]
    result = Result(tmp_path)
    assert result.one("latency")["duration_ns"] == 1_500_000
    assert {row["name"]: row["cycles"] for row in result.where(role="operator")} == {"a___x": 5, "a_y": 7}
    assert set(result.warnings) == {"qnn-repeated-layer"}
    assert inputs_of(result.profile) >= {identity(str(tmp_path / name)) for name in ("a.1.json", "a.2.json")}


def test_a_directory_of_other_files_is_not_a_table(tmp_path):
    (tmp_path / "optrace.json").write_text(fixture_text("optrace.json"))
    (tmp_path / "folder.json").mkdir()
    assert not qnn.claim(str(tmp_path))


@pytest.mark.parametrize(
    "files", [["m.int8"], ["m.int8", "m.int16"], ["m_int8", "m_int16"], ["w4a16", "w8a16"]]
)
def test_tables_of_the_same_layers_are_runs_and_keep_their_names(tmp_path, files):
    for at, name in enumerate(files, 1):
        (tmp_path / f"{name}.json").write_text(table(at, x=5, y=6))
    rows = spanfold.read(tmp_path).table.to_pylist()
    assert len({row["source_id"] for row in rows}) == len(files)
    assert [row["name"] for row in rows] == ["latency", "x", "y"] * len(files)


def test_whole_numbers_as_a_data_frame_saves_them(tmp_path):
    layer = {"name": "a", "latency": 300.0, "params": 1024.0, "macs": 2e9, "share": 0.5}
    row = reading(tmp_path, {"latency": 1.0, "layers": {"a": layer}}).one("a")
    assert (row["cycles"], row["args"]) == (300, {"params": 1024, "macs": 2 * 10**9, "share": 0.5})
    assert type(row["args"]["params"]) is type(row["args"]["macs"]) is int


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("_layer_12_q_proj", 12),
        ("block_3_mlp_up", 3),
        ("/model/layers.7/self_attn/MatMul", 7),
        ("_model_layers_7_mlp_Mul_1", 7),
        ("/encoder/stages.1/layers.3/Add", None),
        ("/blocks.1/layers.3/Add", 1),
        ("/layer1/layer1.0/conv1/Conv", None),
        ("player_2", None),
        ("MatMul_4", None),
    ],
)
def test_only_a_plain_layer_number_is_taken(name, layer):
    assert layer_of(name) == layer
