"""The expected loads are worked by hand from HyperParallel's rules."""

import json

import pytest

from spanfold.errors import SpanfoldError
from spanfold.readers.estimate.cost_model import estimate
from tests.support import FIXTURES

HOUSE = "{attBMM=1, attUp=1, headCast=0, dropout=0, softmax=0, normOp=0, gather=0, ffAct=0}"
CENSUS = "census = {attention=0.5, ffn=0.25}"
ONE_LAYER = """
layers = 1
loads = {attMM=18432, ffMM=49152, attBMM=12288, softmax=6656, headCast=1536, ffAct=10752, normOp=7680, \
qknorm=11520, dropout=2304, gather=0}
counts = {attMM=4, ffMM=3, attBMM=2, softmax=1, headCast=1, ffAct=1, normOp=2, qknorm=1, dropout=0, gather=4}
"""
LATENT = """
layers = 1
loads = {attMM=19200, normOp=7680}
counts = {attMM=4, normOp=2}
switches = {attUp=0}
[latent_attention]
hidden = 16
heads = 4
kv_heads = 4
value_width = 4
rotary_width = 2
"""
PIPELINE = f"""
stages = [[["embedding", "full", "full"], ["selective", "none"]], [["selective"], ["none", "output"]]]
micro_batches = 4
loads = {{attMM=10, ffMM=20, normOp=1}}
stack = [{{kind="A", count=2}}, {{kind="B", count=2}}, {{kind="A", count=1}}]
switches = {HOUSE}
recompute = [{{count=2, switches={{}}}}, {{first=2, count=1, switches={{ffMM=0}}}}]
kinds.A.counts = {{attMM=4, ffMM=3, normOp=2}}
kinds.B.counts = {{attMM=4, ffMM=6, normOp=2}}
kinds.B.{CENSUS}
"""
OPS = "loads = {a=3}\ncounts = {a=2}\n"
SMALL = f"layers = 2\n{OPS}"


warns = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")


@pytest.fixture
def run(tmp_path):
    def run(*parts):
        (tmp_path / "model.toml").write_text("\n".join(parts), "utf-8")
        return estimate(tmp_path / "model.toml")

    return run


def by_path(profile, column="cost"):
    paths, values = {None: ""}, {}
    for row in profile.table.to_pylist():
        paths[row["id"]] = f"{paths[row['parent_id']]}/{row['name']}".lstrip("/")
        values[paths[row["id"]]] = row[column]
    return values


def load(profile, layer=0):
    """The estimator's layer load, in which a recomputed op counts twice."""
    weights = {"forward": 1, "backward": 1, "recompute": 3}
    rows = [row for row in profile.table.to_pylist() if row["layer"] == layer]
    return pytest.approx(sum(row["cost"] * weights.get(row["name"], 0) for row in rows), rel=1e-12)


def positions(profile):
    layers = [json.loads(row["args"]) for row in profile.table.to_pylist() if row["role"] == "layer"]
    return [(layer["kind"], layer["stage"], layer["chunk"], layer["index"]) for layer in layers]


def codes(profile):
    return [notice.code for notice in profile.header.sources[0].warnings]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", 291584),
        (f"switches = {HOUSE}\n{CENSUS}", 291584),
        (f"recompute = [{{mode='full'}}]\nswitches = {HOUSE}\n{CENSUS}", 583168),
        (f"recompute = [{{mode='selective'}}]\nswitches = {HOUSE}", 337408),
        (f"recompute = [{{mode='selective'}}]\nswitches = {HOUSE}\n{CENSUS}", 411136),
        (f"recompute = [{{mode='selective'}}]\nswitches = {HOUSE}\ncensus.ffn = 0.25", 337408 + 36864),
        (f"recompute = [{{mode='selective', switches={{qknorm=0, softmax=0}}}}]\nswitches = {HOUSE}", 298240),
        (f"recompute = [{{mode='selective'}}]\nswitches.softmax = 0\n{CENSUS}", 298240),
        ("recompute = [{mode='full'}, {mode='none'}]", 291584),
    ],
)
@warns
def test_modes_switches_and_census(run, settings, expected):
    assert load(run(ONE_LAYER, settings)) == expected


@pytest.mark.parametrize(
    ("sizes", "recompute", "expected"),
    [
        ("kv_latent=4\nquery_latent=8", "mode='none'", 92160),
        ("kv_latent=4\nquery_latent=8", "mode='selective'", 122880),
        ("kv_latent=4\nquery_latent=8", "mode='selective'\nswitches={}", 92160),
        ("kv_latent=4", "mode='selective'", 92160 + 76800 * 128 / 864),
        ("kv_latent=4\nquery_latent=8\nnope_width=6", "mode='selective'", 92160 + 76800 * 416 / 896),
        ("kv_latent=0\nquery_latent=8", "mode='selective'", 92160),
    ],
)
def test_latent_attention(run, sizes, recompute, expected):
    assert load(run(LATENT, sizes, "[[recompute]]", recompute)) == expected


@warns
def test_layers_are_ordered_by_chunk_then_stage(run):
    profile = run(PIPELINE)
    assert [load(profile, layer) for layer in range(6)] == [204, 204, 282, 214, 102, 102]
    assert positions(profile) == [
        *[("A", 0, 0, 1), ("A", 0, 0, 2), ("B", 1, 0, 0)],
        *[("B", 0, 1, 0), ("A", 0, 1, 1), ("A", 1, 1, 0)],
    ]
    metadata = json.loads(profile.header.sources[0].metadata)
    assert [*metadata["stages"], metadata["step"], metadata["bubble"]] == pytest.approx(
        [553.33, 304, 2365.33, 152], abs=0.005
    )
    assert codes(profile) == ["stack-length"]


@warns
def test_the_v_schedule_reverses_the_later_chunks(run):
    profile = run("schedule = 'zero_bubble_v'", PIPELINE)
    assert [load(profile, layer) for layer in range(6)] == [204, 204, 282, 162, 102, 104]
    assert positions(profile)[3:] == [("B", 1, 1, 0), ("A", 0, 1, 1), ("A", 0, 1, 0)]
    stages = json.loads(profile.header.sources[0].metadata)["stages"]
    assert stages == pytest.approx([408 + (614 - 408) / 3, 324 + (444 - 324) / 3])


def test_the_example_is_a_tree_of_scores():
    profile = estimate(FIXTURES / "estimate/model.toml")
    costs = by_path(profile)
    assert [costs[f"layer.0/ffMM/{name}"] for name in ("forward", "backward", "recompute")] == [
        900,
        1800,
        900,
    ]
    assert costs["layer.0"] == (1200 + 300 + 60 + 2700 + 30) * 4 / 3
    assert costs["layer.7"] == 1200 + 300 + 60 + 2700 + 30 + 180 + (60 + 30) / 3
    assert (by_path(profile, "op")["layer.3/ffMM"], by_path(profile, "layer")["layer.3/ffMM"]) == ("ffMM", 3)
    fixed = profile.table.select(["kind", "basis", "cost_unit", "duration_ns", "start_ns"]).to_pylist()
    assert {tuple(row.values()) for row in fixed} == {("total", "predicted", "score", None, None)}
    assert codes(profile) == []


def test_times_go_in_duration_and_inference_has_only_the_forward_pass(run):
    profile = run("unit = 'us'\ntraining = false\nlayers = 1\nloads.a = 0.3\ncounts.a = 7")
    assert by_path(profile, "duration_ns") == {"layer.0": 700, "layer.0/a": 700}
    assert set(by_path(profile).values()) == {None}
    assert set(by_path(profile, "basis").values()) == {"predicted"}


@warns
def test_settings_without_effect_are_reported(run):
    profile = run("layers=1\nloads={a=1, b=1}\ncounts.a=1\nswitches={qknorm=0, sofmax=0}\nkinds.spare={}")
    assert codes(profile) == ["no-count", "unused-kind", "qknorm-switch", "unknown-switch"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "model.toml").write_text(SMALL, "utf-8-sig", newline="\r\n")
    assert by_path(estimate(tmp_path / "model.toml"))["layer.1/a"] == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers = ", "not valid TOML"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("layers = " + "9" * 5000, "not valid TOML", id="long"),
        (f"layer = 2\n{OPS}", "unknown key 'layer'; did you mean 'layers'?"),
        (f"{SMALL}[[recompute]]\nmdoe = 'full'", "recompute[0]: unknown key 'mdoe'; did you mean 'mode'?"),
        (f"{SMALL}[census]\nunit = 'ms'", "census: the key 'unit' does not belong"),
        (f"{SMALL}kinds.A.colour = 1", "kinds.A: unknown key 'colour'"),
        (f"layers = '2'\n{OPS}", "layers: expected integer, got string"),
        (f"layers = 1_000_000_000_000\n{OPS}", "layers: expected integer <= 10000"),
        (f"stages = [[9000], [9000]]\n{OPS}", "1 to 10,000 layers"),
        (OPS, "1 to 10,000 layers"),
        ("layers = 1", "the layers have no ops"),
        ("layers = 1\nloads.a = 'big'", "loads.a: expected number, got string"),
        ("layers = 1\nloads.a = nan", "loads.a: expected number >= 0"),
        ("layers = 1\ncounts.a = 1e12", "counts.a: expected number <= 1000000"),
        ("layers = 1\nloads.'a/b' = 1", "cannot be part of a path"),
        ("layers = 1\nloads.a = 1\ncounts.A = 1", "'A' has a count and no load"),
        ("layers = 1\nunit = 's'\nloads.a = 1e14\ncounts.a = 1", "over a century"),
        (f"{SMALL}switches.a = true", "switches.a: expected integer, got boolean"),
        (f"{SMALL}census.ffn = 25", "census.ffn: expected number <= 1"),
        (f"{SMALL}latent_attention.hidden = 8", "latent_attention: the key 'heads' is missing"),
        (f"{SMALL}recompute = [{{mode='all'}}]", "recompute[0].mode: 'all' is not a choice"),
        (f"{SMALL}recompute = [{{first=1, count=2}}]", "recompute[0]: goes past the last layer, 1"),
        (f"{SMALL}stack = [{{kind='B', count=2}}]", "stack[0].kind: no kind 'B'"),
        (f"{SMALL}stages = [[2], [1]]", "layers: is 2, but the stages hold 3"),
        (f"{SMALL}stages = [[1, 0], [1]]", "stages: differ in their number of chunks"),
        (
            f"layers=10000\ncounts.a0=1\n[loads]\n{''.join(f'a{n}=1{chr(10)}' for n in range(21))}",
            "200,000 ops",
        ),
    ],
)
def test_a_bad_description_is_refused(run, text, message):
    with pytest.raises(SpanfoldError, match=r"model\.toml: ") as caught:
        run(text)
    assert message in str(caught.value)
