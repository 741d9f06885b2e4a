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


def test_the_step_and_its_bubble_are_printed(tmp_path, capsys):
    """Four micro-batches fill and drain two stages of 6 ms in five turns, one of them idle."""
    path = tmp_path / "m.toml"
    path.write_text('unit="ms"\nstages=[[2],[2]]\nmicro_batches=4\nloads={mm=3}\ncounts={mm=1}\n')
    assert main(["estimate", str(path)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["step", "30.00", "ms", "100.0%"] in rows
    assert ["bubble", "6.00", "ms", "20.0%"] in rows
    assert main(["estimate", str(path), "-o", stored := str(tmp_path / "m.parquet")]) == 0
    assert main(["info", stored]) == 0
    assert "step      30.00 ms, predicted\nbubble    6.00 ms, 20.0% of the step" in capsys.readouterr().out
