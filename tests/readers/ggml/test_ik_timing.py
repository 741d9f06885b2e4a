from spanfold.readers.ggml import dialect, ik_timing
from tests.readers.ggml.rows import US, fixture, total, values


def test_children_come_before_their_parent(sample):
    rows = sample("ik_print_timing_constructed.log")
    ops, compute = rows.where(role="operator"), rows.one("graph_compute")
    assert (len(ops), total(ops), total(ops, "self_ns")) == (7, 3317 * US, (3317 - 11) * US)
    assert [row.parent.op for row in rows.where(name="quantize")] == ["MUL_MAT", "MUL_MAT"]
    barrier = rows.one("ggml_barrier", parent_id=compute.id)
    assert (compute.duration_ns, barrier.duration_ns, compute.self_ns) == (3460 * US, 88 * US, 55 * US)
    assert rows.one("llama_build_graph").parent.name == "build_graph"
    assert rows.one("ggml_backend_tensor_get").parent.name == "get_result"
    assert rows.one("k_cache_view-0 (copy of Kcur-0)").op == "CPY"
    assert (len(rows.roots), rows.warnings) == (1, {})


def test_an_unnamed_tensor_takes_its_neighbours_layer(read):
    names = ["embd", "node_1", "norm-0", "node_3", "l_out-0", "node_5", "l_out-1", "node_7", "result_norm"]
    rows = read("".join(f"ADD({name}): 1 us\n" for name in names))
    assert values(rows.roots[0].children, "layer") == [None, 0, 0, 0, 0, 1, 1, None, None]


def test_a_repeated_phase_begins_the_next_batch(read):
    batch = "set_inputs(pos): 1 us\nset_inputs(mask1): 2 us\nADD(a): 3 us\ngraph_compute(...): 5 us\n"
    assert values(read(batch * 3).roots, "duration_ns") == [8 * US] * 3


def test_running_times_are_never_summed(read):
    lines = "ADD(a): 4 us\nggml_backend_sched_eval(.2.): 5 us\n" * 2 + "graph_compute(...): 10 us\n"
    assert read(lines).one("graph_compute").self_ns == 2 * US


def test_ops_alone_are_cut_at_the_output(read):
    assert (
        values(read("ADD(a): 1 us\nMUL_MAT(result_output): 7 us\n" * 2).roots, "duration_ns") == [8 * US] * 2
    )


def test_generated_text_in_front_of_a_label(read):
    rows = read("Use the GPU(s) (really): yesprelude(...): 4 us\n fineADD(a): 1 us\ngraph_compute(...): 2 us")
    assert values(rows[1:], "name") == ["prelude", "graph_compute", "a"]


def test_a_cut_log_warns(read):
    rows = read(fixture("server.log").partition("00 us")[0])
    assert rows.warnings == {"ik-print-timing-damaged": 1, "ik-print-timing-cut-short": 1}


def test_a_graph_that_never_ends_is_split_and_still_counted_once(read, monkeypatch):
    for module in (dialect, ik_timing):
        monkeypatch.setattr(module, "OPEN_ROWS", 20)
    rows = read("ADD(a): 1 us\n" * 25 + "graph_compute(...): 25 us\n")
    assert values(rows.roots, "duration_ns") == [20 * US, 5 * US]
    assert rows.warnings == {"ik-print-timing-split": 1}


def test_batches_are_the_same_however_many_lines_are_read_at_once(read, monkeypatch):
    text = (
        "".join(
            line for line in fixture("server.log").splitlines(True) if "): " in line and " x " not in line
        )
        * 9
    )

    def content(rows):
        return [(row.name, row.parent_id, row.self_ns, row.layer, row.step) for row in rows], rows.warnings

    whole = read(text)
    assert values(whole.roots, "duration_ns") == [(4 + 12 + 450 + 8) * US] * 9
    for size in range(24, 36):
        monkeypatch.setattr(ik_timing, "OPEN_ROWS", size)
        assert content(read(text)) == content(whole)
