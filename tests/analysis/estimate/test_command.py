import pyarrow.parquet as pq

from tests.support import FIXTURES, cli


def test_estimate_writes_the_predicted_rows(tmp_path):
    result = cli("estimate", FIXTURES / "estimate/model.toml", "-o", tmp_path / "predicted.parquet")
    assert (result.returncode, result.stderr) == (0, "")
    rows = pq.read_table(tmp_path / "predicted.parquet").to_pylist()
    assert [row["cost"] for row in rows if row["name"] == "dispatch"] == [2 * 90] * 6


def test_a_bad_description_is_one_line_and_no_output(tmp_path):
    (tmp_path / "model.toml").write_text("layer = 3")
    result = cli("estimate", tmp_path / "model.toml", "-o", tmp_path / "predicted.parquet")
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert "unknown key 'layer'" in line
    assert not (tmp_path / "predicted.parquet").exists()
