import json

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.ggml.rows import US, fixture, total, values


def head(begins, drafts, draft_ms, slot=0):
    return (
        f"slot print_timing: id  {slot} | task 1 |\n"
        f"statistics dflash: #calls(b,g,a) = {begins} {drafts} {drafts}, #gen drafts = {drafts}, "
        f"dur(b,g,a) = 0.000, {draft_ms:.3f}, 0.000 ms\n"
    )


def ancestors(row):
    return [] if row.parent is None else [row.parent.name, *ancestors(row.parent)]


def test_two_reports(sample):
    rows = sample("dflash_stats_constructed.log")
    assert values(rows.roots, "duration_ns") == [1_248_320 * US, 822_380 * US]
    assert [row.parent.name for row in rows.where(name="dflash", step=0)] == ["prompt eval", "eval"]
    assert values(rows.where(name="llama_decode"), "duration_ns") == [191_768 * US, 117_686 * US]
    ffn, main, kv = (rows.one(name, step=0) for name in ("ffn", "graph_compute", "kv.compute"))
    assert (ffn.duration_ns, ffn.calls) == (51_935 * US, 200)
    assert (len(main.children), total(main.children), main.duration_ns) == (17, 140_199 * US, 147_445 * US)
    assert (len(kv.children), total(kv.children), kv.duration_ns) == (7, 20_852 * US, 23_025 * US)
    assert rows.warnings == {}


def test_counters_that_never_restart_are_differenced(sample):
    rows = sample("dflash_stats_constructed.log")
    draft = rows.one("draft", step=1)
    assert (draft.calls, draft.duration_ns, rows.one("llama_decode", step=1).calls) == (24, 118_219 * US, 24)
    printed = draft.parent.args["printed"]
    assert (printed["draft_calls"], printed["draft_ns"]) == (64, 310_828 * US)


def test_timers_nest_where_they_run(sample):
    rows = sample("dflash_stats_constructed.log")
    above = {row.name: ancestors(row) for row in rows.where(category="dflash", step=0)}
    assert above["k_proj"] == [
        "kv.compute",
        "kv",
        "prep",
        "internal.prepare",
        "llama_decode",
        "draft",
        "dflash",
        "eval",
        "total",
        "request",
    ]
    assert above["kv.read"][0] == "internal.build"
    assert above["kv workspace.sync"][0] == "llama_decode"
    assert above["accept.output_copy"][0] == "dflash"
    assert above["append.new_rows"][:3] == ["accept.append", "accept.total", "dflash"]
    assert values(rows.where(category="dflash", step=0, relation="overlap"), "name") == ["capture"]


def test_each_slot_has_its_own_counters_and_a_restart_resets_them(read):
    rows = read(head(1, 10, 50) + head(1, 30, 70, slot=1) + head(2, 25, 90) + head(1, 4, 8))
    drafts = rows.where(name="draft")
    assert values(drafts, "calls") == [10, 30, 15, 4]
    assert values(drafts, "duration_ns") == [50_000 * US, 70_000 * US, 40_000 * US, 8_000 * US]


def test_without_decode_timing_graph_compute_is_the_sum_of_its_kinds(read):
    rows = read(
        "statistics dflash draft nodes: profiled=3.5 ms graph_compute=0.000 ms qcur/ffn=1.0/2.5 ms calls=4/2"
    )
    compute = rows.one("graph_compute")
    assert (compute.duration_ns, compute.role, rows.warnings) == (3_500 * US, "group", {})


def test_a_workspace_sync_that_fell_inside_prep_is_not_counted_twice(read):
    rows = read(
        "statistics dflash kv workspace: total=3.000 ms compute/sync=1.000/2.000 ms calls=1\n"
        "statistics dflash decode: llama_decode(total)=10.000 ms internal(prepare/compute)=4.000/5.500 ms\n"
    )
    assert (rows.one("llama_decode").self_ns, rows.one("kv workspace.sync").relation) == (500 * US, "overlap")


def test_unknown_timers_are_kept_out_of_sums_and_decimal_commas_are_read(read):
    rows = read("statistics dflash profile: set_target=0,250 ms rows=3, novel(a/b)=1,5/2,0 ms calls=1/2")
    assert (rows.one("novel.a").duration_ns, rows.one("novel.a").relation) == (1_500 * US, "overlap")
    assert rows.roots[0].duration_ns == 250 * US


def test_a_log_that_starts_after_the_first_request_warns(read):
    rows = read(head(7, 100, 900) + "statistics dflash stages: draft(decode/sample)=80.000/1.000 ms\n")
    assert rows.warnings == {"dflash-earlier-requests": 1}


@pytest.mark.parametrize(
    "end", ["=1.000/2.0", "=1.000 ms", "=1.000/2.000 ms calls=4", "=1.000/2.000 ms calls=4/"]
)
def test_a_cut_line_warns(read, end):
    rows = read(head(1, 1, 9) + "statistics dflash kv nodes: k_proj/v_proj" + end)
    assert rows.warnings == {"dflash-damaged": 1}


@pytest.mark.parametrize("dump", [json.dumps, repr, lambda fields: json.dumps(fields, sort_keys=True)])
def test_flat_json(read, dump):
    rows = read(dump(json.loads(fixture("dflash_stats.json"))))
    main, kv = rows.one("graph_compute"), rows.one("kv.compute")
    assert [(row.name, row.duration_ns, row.calls) for row in main.children] == [
        ("qcur", 2_000 * US, 100),
        ("ffn", 6_500 * US, 50),
    ]
    assert (main.self_ns, kv.self_ns, rows.roots[0].duration_ns) == (500 * US, 200 * US, 10_500 * US)
    assert (rows.roots[0].args, rows.warnings) == ({"last_n_tokens": 5}, {})


def test_other_fields_are_kept(read):
    rows = read("{'run': {'gpu': [0]}, 'tag': b'x', 'graph_kv_node_k_proj_us': 1}")
    assert rows.roots[0].args == {"run": {"gpu": [0]}, "tag": "eA=="}


def test_a_list_of_objects_is_a_step_each(read):
    rows = read('[{"graph_kv_node_k_proj_us": 1}, {"graph_kv_node_k_proj_us": 2}]')
    assert [(row.step, row.duration_ns) for row in rows.roots] == [(0, US), (1, 2 * US)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"graph_kv_node_k_proj_us": 0}', "IK_DFLASH_KV_NODE_TIMING"),
        ('{"graph_kv_node_k_proj_us": -4}', "graph_kv_node_k_proj_us is -4"),
        ('{"graph_kv_node_k_proj_us": true}', "graph_kv_node_k_proj_us is True"),
        ('{"graph_kv_node_k_proj_us": 1e30}', "64 bits"),
        ('{"stats": {"graph_kv_node_k_proj_us": 4}}', "flat object"),
        ('{"graph_kv_node_k_proj_us": 4, "graph_kv', "cut short"),
    ],
)
def test_bad_json_names_the_cause(read, text, message):
    with pytest.raises(SpanfoldError, match=message):
        read(text)
