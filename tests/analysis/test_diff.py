import pytest

import spanfold
from tests.analysis.summary.traces import column, span, trace, training_step
from tests.support import FIXTURES, shared


@pytest.mark.parametrize("by", ["name", "path"])
def test_addresses_and_step_numbers_are_ignored(tmp_path, by):
    base, new = (
        trace(tmp_path, [*training_step(step=step), span("python_function", f"<f at {address}>", 150, 9)])
        for step, address in ((1, "0x7f00aa00"), (52, "0x7f11bb10"))
    )
    table = spanfold.diff(base, new, by)
    assert (set(table["status"].to_pylist()), set(table["change"].to_pylist())) == ({"matched"}, {0})


def test_the_largest_change_comes_first(tmp_path):
    base = trace(tmp_path, [span("kernel", "a", 0, 50), span("kernel", "gone", 60, 7)])
    new = trace(tmp_path, [span("kernel", "a", 0, 47), span("kernel", "fresh", 60, 5)])
    rows = spanfold.diff(base, new).select(["name", "status", "change"]).to_pylist()
    expected = [("gone", "removed", -7000), ("fresh", "added", 5000), ("a", "matched", -3000)]
    assert [tuple(row.values()) for row in rows] == expected


def test_across_runtimes_shares_of_groups_are_compared(tmp_path):
    qnn = spanfold.read(shared("formats/qnn/samples/layers_constructed.json"))
    with pytest.warns(spanfold.SpanfoldWarning, match="comparing shares.*device time.*device cycles"):
        table = spanfold.diff(trace(tmp_path, training_step()), qnn, "group")
    assert column(table, "share_change")["matmul"] == pytest.approx(42_000 / 80_000 - 40 / 95)
    assert (set(table["compared"].to_pylist()), table["change"].null_count) == ({"share"}, len(table))


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
class TestPredictions:
    @pytest.fixture
    def pair(self):
        paths = (
            f"formats/estimate/samples/proposal_{each}_constructed.csv" for each in ("predicted", "measured")
        )
        return [spanfold.read(shared(path)) for path in paths]

    def test_shares_are_of_the_matched_total(self, pair):
        table = spanfold.diff(
            *pair, groups=shared("formats/estimate/samples/proposal_mapping_constructed.csv")
        )
        assert column(table, "base_share")["attention"] == 300 / 2000
        assert column(table, "new_share")["attention"] == 43.75 / 162.5
        assert column(table, "status", share_change=None) == {"dropout": "removed", "sampler": "added"}

    def test_a_record_in_two_groups_is_refused(self, pair, tmp_path):
        (tmp_path / "map.csv").write_text("Group;Predicted;Measured\na;*/attMM;qkv\nb;att*;mlp\n")
        with pytest.raises(spanfold.SpanfoldError, match="'attMM' is in both 'a' and 'b'"):
            spanfold.diff(*pair, groups=tmp_path / "map.csv")

    def test_a_gate_with_nothing_matched_does_not_pass(self, pair):
        verdict = spanfold.verdict(*pair, fail_over=0.05, gate="sums")
        assert (verdict.exit_code, "pair them with --groups" in verdict.reason) == (2, True)

    def test_paths_pair_by_default(self):
        pair = (spanfold.read(FIXTURES / f"estimate/{each}.csv") for each in ("predicted", "measured"))
        assert column(spanfold.diff(*pair), "new")["layer.0/attention"] == 410_500
