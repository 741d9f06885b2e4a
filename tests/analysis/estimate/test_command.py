import pyarrow.parquet as pq

from spanfold.cli.main import main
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


def test_what_has_no_effect_is_printed(tmp_path, capsys):
    (tmp_path / "m.toml").write_text("layers=2\nloads={attMM=300,ffMM=900}\ncounts={attMM=4}\n")
    assert main(["estimate", str(tmp_path / "m.toml"), "-o", str(tmp_path / "m.parquet")]) == 0
    assert "'ffMM' has a load and no count" in capsys.readouterr().err
    assert main(["summary", str(tmp_path / "m.toml")]) == 2
    assert "spanfold estimate" in capsys.readouterr().err
