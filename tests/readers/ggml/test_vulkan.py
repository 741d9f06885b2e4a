import pytest

from tests.readers.ggml.rows import US, total, values

HEADING = "Vulkan Timings:\n"


def facts(block):
    return len(block.children), total(block.children, "calls"), block.duration_ns


def largest(block):
    return max(block.children, key=lambda row: row.duration_ns)


def test_v1_labels_microseconds_ms(sample):
    rows = sample("vulkan_v1_ms_label_real.log")
    first, second = rows.roots
    assert (*facts(first), largest(first).duration_ns) == (17, 741, 2_636_337_592, 890_400_600)
    assert (len(second.children), rows.warnings) == (3, {"vulkan-unit": 20})


def test_v2_and_v3(sample):
    rows = sample("vulkan_v2_v3_constructed.log")
    assert list(map(facts, rows.roots)) == [(3, 257, 4707 * US)] * 2
    assert (values(rows.roots, "args"), rows.warnings) == ([{}, {"printed_total_ns": 4_707_090}], {})


def test_v4_experts(sample):
    rows = sample("vulkan_v4_moe_real.log")
    (block,) = rows.roots
    assert (facts(block), rows.warnings) == ((21, 2_515_884, 34_011_560_500), {"vulkan-cut-short": 1})
    top = largest(block)
    assert (top.name.split()[0], top.duration_ns) == ("MUL_MAT_ID_VEC", 6_732_200 * US)
    assert (top.op, top.shape) == ("MUL_MAT_ID", "m=512 n=10 k=2048 n_expert=512")
    assert top.args == {"type": "q8_0", "gflops": 382.99}
    assert (rows.one("MULTI_ADD ADD").op, rows.one("MULTI_ADD ADD").args) == ("ADD", {"fusion": "MULTI_ADD"})


def test_v4_convolutions(sample):
    rows = sample("vulkan_v4_conv_real.log")
    (block,) = rows.roots
    assert (facts(block), len(rows.where(op="CONV_2D"))) == ((14, 10_575, 41_179_937_740), 5)
    assert (largest(block).name, largest(block).duration_ns) == ("CONT", 11_098_700 * US)
    assert rows.warnings == {"vulkan-cut-short": 1}


def test_a_whole_run(sample):
    rows = sample("vulkan_b9222_generated.log")
    first, *_, last = blocks = rows.where(parent_id=None, category="vulkan")
    assert [len(block.children) for block in blocks] == [19, 19, 17, 17, 17]
    assert (first.duration_ns, first.args["printed_total_ns"]) == (19_734_978_169, 19_735_000_000)
    assert (facts(last), rows.warnings) == ((17, 39, 2_347_080), {})


def test_concurrent_ops_keep_one_time(sample):
    rows = sample("vulkan_b9222_concurrent_generated.log")
    assert [facts(block)[:2] for block in rows.roots[:2]] == [(12, 69), (12, 46)]
    assert (rows.roots[1].duration_ns, rows.warnings) == (8_373_488, {})
    groups = [row for row in rows.roots[1].children if "concurrent" in row.args]
    assert [len(row.args["concurrent"]) for row in groups] == [3, 2, 3]
    assert groups[2].op == "ROPE, ROPE, SET_ROWS"


def test_a_missing_row_shows_in_the_total(read):
    assert read(HEADING + "ADD: 2 x 5 us\nTotal time: 30 us.\n").warnings == {"vulkan-total": 1}


@pytest.mark.parametrize("row", ["MUL: 3", "MUL: 3 x", "MUL: 3 x 1.", "MUL: 3 x 1 us = 3", "MUL: 3 x nan us"])
def test_a_cut_row_is_skipped_and_counted(read, row):
    rows = read(HEADING + "ADD: 2 x 5 us\n" + row)
    assert (rows.roots[0].duration_ns, rows.warnings) == (10 * US, {"vulkan-damaged": 1})


def test_rows_without_their_heading(read):
    rows = read("ADD: 2 x 5,5 us = 11 us\nTotal time: 11 us.\n")
    assert (rows.roots[0].duration_ns, rows.warnings) == (11 * US, {"vulkan-cut-start": 1})


def test_blocks_are_told_apart_by_their_columns(sample):
    """The run was of 16 prompt tokens, twice, and then of single tokens."""
    blocks = sample("vulkan_b9222_generated.log").where(category="vulkan", role="step")
    assert values(blocks, "name") == ["prefill graph"] * 2 + ["decode graph"] * 3
    assert sample("vulkan_v4_conv_real.log").roots[0].name == "graph"


def test_a_benchmark_s_tests_are_numbered_after_the_five_graphs(sample):
    assert values(sample("vulkan_b9222_generated.log").where(category="bench"), "step") == [5, 6]
