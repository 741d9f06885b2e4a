import pytest

from spanfold.errors import SpanfoldError
from tests.readers.ggml.rows import US, fixture, total, values


def graph(runs, wall):
    return (
        f"n_nodes = 1\n -   0: [ 8, 1, 1] ADD   ({runs:3}) cpu = {wall} / nan ms, wall = {wall} / -nan ms\n"
    )


def test_rows_by_op_count_when_node_rows_are_missing(sample):
    rows = sample("graph_print_real.log")
    nodes, ops = rows.one("by node").children, rows.where(role="operator", counted=True)
    assert (len(nodes), rows.roots[0].args["n_nodes"], total(nodes)) == (19, 1188, 1_477 * US)
    assert sum(node.args["cpu_ns"] for node in nodes) == 4_900 * US
    assert (len(ops), total(ops), rows.roots[0].duration_ns) == (35, 102_596 * US, 102_596 * US)
    assert rows.one("MUL_MAT", counted=True).duration_ns == 95_358 * US
    assert rows.warnings == {"graph-print-incomplete": 1}


def test_ggllm(sample):
    (root,) = sample("graph_print_ggllm_real.log").roots
    assert (len(root.children), root.args["n_nodes"], root.duration_ns) == (6, 1189, 623 * US)
    node = root.children[4]
    assert (node.op, node.args["device"], node.duration_ns, node.shape) == (
        "MUL_MAT",
        "GPU",
        275 * US,
        "4672x1x1",
    )
    assert values(root.children, "layer") == [None, 0, 0, 0, 0, 0]


def test_node_rows_count_when_they_are_complete(read):
    rows = read(fixture("graph_print.log") * 2)
    assert values(rows.roots, "duration_ns") == [410 * US] * 2
    assert (rows.one("by op", step=0).relation, rows.one("by op", step=0).duration_ns) == (
        "alternative",
        411 * US,
    )
    assert rows.warnings == {}


def test_a_graph_printed_again_after_more_runs_is_differenced(read):
    rows = read(graph(1, "2.000") + graph(2, "5.000") + graph(5, "6.500") + graph(0, "0.000"))
    nodes = rows.where(role="operator")
    assert values(nodes, "duration_ns") == [2_000 * US, 3_000 * US, 1_500 * US, 0]
    assert values(nodes, "calls") == [1, 1, 3, 0]


def test_a_build_without_times_says_so(read):
    with pytest.raises(SpanfoldError, match="no timing data"):
        read("=== GRAPH ===\nn_nodes = 1\n -   0: [  4096,     1,     1]         GET_ROWS  \nn_leafs = 0\n")
