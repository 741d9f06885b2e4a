from spanfold.model.tree import Node, TreeBuilder, group
from tests.traces import by_name, warning_counts


def built(*roots):
    builder = TreeBuilder("test")
    for root in roots:
        builder.add(root, builder.track("process", "thread"))
    return builder.finish("id", "test", "")


def test_only_parts_on_the_same_clock_reduce_self_time():
    children = [Node("part", 3), Node("again", 9, relation="alternative"), Node("threads", 50, basis="cpu")]
    assert by_name(built(Node("root", 10, children)), "total")["root"]["self_ns"] == 7


def test_self_time_is_unknown_over_parallel_or_excessive_children():
    profile = built(Node("fork", 10, [Node("a", 4, relation="parallel")]), Node("small", 1, [Node("big", 2)]))
    totals = by_name(profile, "total")
    assert (totals["fork"]["self_ns"], totals["small"]["self_ns"]) == (None, None)
    assert warning_counts(profile) == {"parts-exceed-parent": 1}


def test_overlapping_spans_cover_their_parent_once():
    children = [Node("a", 5, start_ns=0), Node("b", 5, start_ns=3), Node("c", 1, start_ns=4)]
    assert by_name(built(Node("root", 10, children, start_ns=0)))["root"]["self_ns"] == 2


def test_a_group_adds_its_parts_and_hands_down_its_layer():
    totals = by_name(
        built(group("layer", [Node("a", 2), Node("b", 3), Node("c", 9, relation="overlap")], layer=4)),
        "total",
    )
    assert (totals["layer"]["duration_ns"], totals["b"]["layer"], totals["b"]["parent"]) == (5, 4, "layer")
