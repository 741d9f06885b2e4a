import pytest

from tests.readers.ggml.rows import US, fixture, total, values


def test_a_batch_holds_the_ops_after_it(sample):
    rows = sample("hexagon_v4_real.log")
    before, batch = rows.roots
    assert len(rows.where(role="operator")) == 19
    assert (len(before.children), before.duration_ns, before.kind) == (3, 5476 * US, "total")
    assert (batch.duration_ns, len(batch.children), total(batch.children)) == (42_509 * US, 16, 1570 * US)
    first = batch.children[0]
    assert first.start_cycle - batch.start_cycle == 37_506
    assert round((first.start_ns - batch.start_ns) / US, 2) == 25.04
    assert "16 of its 403 ops" in rows.source.warnings[0].message
    assert rows.warnings == {"hexagon-incomplete": 1}


def test_names_ops_shapes_and_layers(sample):
    rows = sample("hexagon_v4_real.log")
    last = rows.one("l_out-29")
    assert (last.op, last.shape, last.layer, last.cycles) == ("MUL_MAT+ADD", "2048x1", 29, 454_087)
    assert last.args["input_shapes"] == ["10752x2048", "10752x1", "2048x1"]
    assert [rows.one(name).layer for name in ("node_19", "node_26", "result_norm")] == [0, 1, None]


def test_older_versions(sample):
    rows = sample("hexagon_v1_v2_v3_constructed.log")
    ops, calls = rows.where(role="operator"), rows.where(role="runtime")
    assert (len(ops), total(ops), len(calls), total(calls)) == (4, 293 * US, 3, 544 * US)
    assert [op.parent for op in ops[:3]] == calls
    assert values(ops, "name") == ["Qcur-0", "norm-0", "ffn_up-0", "l_out-0"]
    assert (ops[-1].args["pmu"], rows.warnings) == ([11, 0, 340, 72, 5, 0, 9, 1], {})


def test_the_cycle_counter_wraps_inside_a_batch(read):
    rows = read(fixture("hexagon.log"))
    assert values(rows, "start_ns") == [0, 5 * US, 40 * US]
    assert (rows[2].start_cycle, rows[0].self_ns, rows.warnings) == (2**33 + 30_000, 20 * US, {})


def test_a_gap_between_batches_is_taken_at_the_later_rate(read):
    later = (
        "ggml-hex: HTP0 profile-op OPBATCH|----|n-ops 0|----|usec 10 cycles 5000 start 8590025592 mhz 500.0"
    )
    assert values(read(fixture("hexagon.log") + later).roots, "start_ns") == [0, 102 * US]


def test_devices_are_kept_apart(read):
    lines = fixture("hexagon.log").splitlines(keepends=True)
    rows = read("".join(line + line.replace("HTP0", "HTP1:0") for line in lines))
    assert [(root.thread, len(root.children)) for root in rows.roots] == [("HTP0", 2), ("HTP1:0", 2)]


def test_an_op_outside_its_batch_is_not_put_in_it(read):
    rows = read(fixture("hexagon.log").replace("start 30000", "start 900000"))
    assert [(root.kind, len(root.children)) for root in rows.roots] == [("span", 1), ("total", 1)]


@pytest.mark.parametrize("cut", [3, 14, 30, 60])
def test_a_cut_line_is_skipped_and_counted(read, cut):
    rows = read(fixture("hexagon.log")[:-cut])
    assert (len(rows), rows.warnings) == (2, {"hexagon-damaged": 1, "hexagon-incomplete": 1})


def test_verbose_lines_are_ignored_and_trace_events_counted(read):
    others = "ggml-hex: HTP0 graph-compute n_nodes 9\nggml-hex: HTP0 trace-evt DMA: thread 0 info 1 start 5\n"
    rows = read(others + fixture("hexagon.log"))
    assert (len(rows), rows.warnings) == (3, {"hexagon-trace": 1})
