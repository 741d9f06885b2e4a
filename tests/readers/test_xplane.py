import gzip
import json

import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.readers.xplane import space
from spanfold.support import limits
from tests.readers.constructed import EPOCH_NS, message, plane, xplane
from tests.readers.timelines import (
    by_name,
    expected,
    figures,
    first_start_ns,
    notices,
    query,
    read,
    sample,
    top_kernel,
)
from tests.support import FIXTURES, samples

TPU = "formats/xplane/samples/jax-tpu-v6e.xplane.pb.gz"
GROUPS = {
    ("kernels", "kernel"): "role = 'kernel' and process like 'GPU%'",
    ("copies", "copy"): "role = 'copy'",
    ("api_calls", "api"): "role = 'runtime'",
    ("ranges", "range"): "basis = 'wall' and role != 'runtime'",
    ("derived_gpu_events", "derived"): "relation = 'overlap' and process like 'GPU%'",
    ("tpu_ops", "tpu_op"): "relation = 'part' and process like 'TPU%'",
    ("tpu_modules", "tpu_module"): "relation = 'overlap' and thread = 'XLA Modules'",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "host.xplane.pb"


@pytest.mark.parametrize("name", samples("formats/xplane/samples/*"))
def test_a_real_file(name):
    profile, wanted = sample(name), expected(name)
    [(events, instants)] = query(
        profile,
        "select count(*), count(*) filter (kind = 'instant' and process = '/host:CPU')"
        " from t where kind != 'flow'",
    )
    found = figures(profile, GROUPS) | {
        "events": events,
        "host_zero_length": instants,
        "profile_start_unix_ns": profile.header.sources[0].base_time_ns,
        "first_start_ns": first_start_ns(profile),
        "top_kernel": None if name == TPU else top_kernel(profile),
    }
    wanted = {key: value for key, value in wanted.items() if not key.endswith(("_ps", "_display_name"))}
    assert {key: found[key] for key in wanted} == wanted
    assert list(notices(profile)) == ["xplane-rounded"] * (name == TPU)
    assert spanfold.validate(profile) == []
    assert query(profile, "select args from t where not json_valid(args)") == []


def test_a_tpu_is_right_to_a_nanosecond_an_event():
    profile, wanted = sample(TPU), expected(TPU)
    found, top, wanted_top = (
        figures(profile, GROUPS),
        top_kernel(profile),
        wanted["top_tpu_op_by_display_name"],
    )
    for kind in ("tpu_op", "tpu_module"):
        assert abs(1000 * found[f"{kind}_ns"] - wanted[f"{kind}_ps"]) < 1000 * wanted[f"{kind}s"]
    assert (top["name"], top["calls"]) == (wanted_top["name"], wanted_top["calls"])
    assert abs(1000 * top["ns"] - wanted_top["ps"]) < 1000 * top["calls"]
    assert found["tpu_ops_with_launch"] == wanted["tpu_ops"]


def test_a_folder_from_jax_is_its_xplane_and_agrees_with_its_json():
    """JAX 0.10.2 recorded steps 5 to 7 on a CPU."""
    with pytest.warns(SpanfoldWarning, match="vm.xplane.pb holds the same recording") as caught:
        profile = spanfold.read(FIXTURES / "xplane")
    assert (len(caught), len(profile.header.sources)) == (2, 1)
    events = json.loads(gzip.decompress((FIXTURES / "xplane/vm.trace.json.gz").read_bytes()))["traceEvents"]
    steps = [(int(e["args"]["step_num"]), round(e["dur"] * 1000)) for e in events if e.get("name") == "train"]
    assert query(profile, "select step, duration_ns from t where role = 'step'") == steps
    assert [number for number, _ in steps] == [5, 6, 7]


def test_launches_flows_steps_and_redrawn_work(path):
    profile = read(path, xplane())
    rows = by_name(profile)
    work = "select name, role, start_ns, duration_ns, bytes, launch_id, launch_op, step from t"
    assert query(profile, f"{work} where basis = 'device' and relation = 'part'") == [
        ("fill", "copy", EPOCH_NS + 200, 9, 32, rows["launch"]["id"], None, 7),
        ("add.2", "kernel", EPOCH_NS + 300, 2, None, rows["DoEnqueueProgram"]["id"], "jit(f)/add", 7),
    ]
    arrows = "select f.origin_id, s.name, s.step from t f join t s on s.id = f.parent_id where f.phase = 'f'"
    assert query(profile, arrows) == [(rows["launch"]["id"], "run", 7)] * 2
    memory = {"Total Allocated": 64, "Device Type": 1, "Device Id": 2}
    assert json.loads(rows["MemoryAllocation"]["args"]).items() >= memory.items()
    assert notices(profile)["xplane-rounded"].count == 2


def test_steps_and_their_groups_are_counted_on_through_epochs(path):
    main = [("train", 10_000 * n, 9_000, {"_r": 1, "step_num": n % 2, "group_id": n}) for n in range(4)]
    pool = [("run", 50_000 + 10_000 * n, 1_000, {"group_id": n}) for n in range(4)]
    profile = read(path, plane("/host:CPU", {"main": main, "pool": pool}))
    assert query(profile, "select step from t order by start_ns") == [(0,), (1,), (2,), (3,)] * 2


@pytest.mark.parametrize("events", [1, 500])
def test_every_type_of_stat(path, events):
    stats = {
        "a": -1,
        "b": (3, 2**64 - 1),
        "c": 0.25,
        "d": float("inf"),
        '"e"': "x\n\\",
        "f": (7, 1),
        "g": b"xy",
    }
    lines = {"main": [("e", 1000 * n, 1000, stats | {"h": (5, b"\xff"), "n": n}) for n in range(events)]}
    wanted = stats | {"b": 2**64 - 1, "d": "inf", "f": "a", "g": "(2 bytes)", "h": "\ufffd"}
    args = read(path, plane("/host:CPU", lines)).table["args"].to_pylist()
    assert list(map(json.loads, args)) == [wanted | {"n": n} for n in range(events)]


def test_unix_time_is_not_added_twice_and_occurrences_are_totals(path):
    lines = {"main": [("span", 1000, 1000, {}), ("sum", None, 9000, {}), ("backwards", 0, -1000, {})]}
    environment = plane("Task Environment", {}, profile_start_time=EPOCH_NS)
    profile = read(path, plane("/host:CPU", lines, EPOCH_NS) + environment + message((3, "buffer full")))
    assert sorted(query(profile, "select name, kind, start_ns, duration_ns, calls from t")) == [
        ("span", "span", EPOCH_NS + 1, 1, 1),
        ("sum", "total", None, 9, 3),
    ]
    assert list(notices(profile)) == ["unusable-time", "xplane-message-1"]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)])
def test_a_cut_file_gives_the_planes_that_are_whole(path, pack):
    whole = pack(xplane())
    profile = read(path, whole[: whole.index(b"jit_f")])
    assert {each.name for each in profile.header.tracks if each.parent_id is None} == {"/host:CPU", "GPU 0"}
    assert "cut-short" in notices(profile)
    with pytest.raises(SpanfoldError, match="ends before any events are whole"):
        read(path, whole[:100])


def test_damage_is_refused_with_its_place(path):
    at = xplane().index(b"\x12\x04main")
    with pytest.raises(SpanfoldError, match=f"byte {at}: the XPlane file is damaged"):
        read(path, xplane().replace(b"\x12\x04main", b"\x17\x04main"))


def test_references_to_long_text_are_split_up_and_then_refused(path, monkeypatch):
    content = plane("/host:CPU", {"main": [("e", n, 1000, {"x" * 1000: (7, 1)}) for n in range(20)]})
    whole = read(path, content)
    monkeypatch.setattr(space, "_BATCH_ARGS_BYTES", 9000)
    assert read(path) == whole
    monkeypatch.setattr(limits, "EXPANSION_GRACE_BYTES", 0)
    monkeypatch.setattr(limits, "EXPANSION", 5)
    with pytest.raises(SpanfoldError, match="expand to over 5 times"):
        read(path)


def test_no_device_loses_its_time_in_silence_or_has_it_twice(tmp_path):
    lines, loop = {"Queue": [("k", 0, 9000, {})]}, "%cond.1 = (f32[]) conditional(%x)"
    planes = {
        "/device:CPU:0": lines,
        "/device:XPU:0": lines,
        "/device:GPU:0": {"Steps": []},
        "/device:TPU:0": {"XLA Ops": [(loop, 0, 9000, {}), ("%f.1 = f32[] custom-call(%x)", 1000, 5000, {})]},
    }
    profile = read(tmp_path / "a.pb", b"".join(map(plane, planes, planes.values())))
    counted = query(profile, "select process, basis, duration_ns from t where relation = 'part'")
    assert counted == [("CPU 0", "wall", 9), ("TPU 0", "device", 5)]
    assert [(each.place, each.count) for each in notices(profile).values()] == [("/device:XPU:0", 1)]
