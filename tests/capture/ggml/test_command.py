import pyarrow.parquet as pq

from spanfold.cli.main import main
from tests.support import LOSSES, cli, perfetto_sql


def test_record_writes_a_timeline_that_perfetto_nests(library_path, model_path, tmp_path):
    trace, table = tmp_path / "run.pftrace", tmp_path / "run.parquet"
    options = ["--tokens", 2, "--threads", 1, "--rule", "ffn_up*=up", "--library", library_path]
    result = cli("record", "ggml", model_path, "--prompt", "Hello", *options, "-o", trace, "-o", table)
    assert (result.returncode, result.stderr) == (0, "")
    assert pq.read_table(table)["category"].to_pylist().count("up") == 3 * 2
    nested, losses = perfetto_sql(
        trace,
        "select step.name as step, layer.name as layer, count(*) as nodes from slice node"
        " join slice layer on node.parent_id = layer.id join slice step on layer.parent_id = step.id"
        " where node.name like 'ffn_up%' group by 1, 2 order by 1, 2",
        LOSSES,
    )
    assert nested == [
        {"step": step, "layer": f"layer.{number}", "nodes": nodes}
        for step, nodes in (("decode", 2), ("prefill", 1))
        for number in (0, 1)
    ]
    assert losses == []


def test_settings_are_named_as_llama_cpp_names_them_and_are_kept(library_path, model_path, tmp_path, capsys):
    settings = "-t 1 -fa on -ctk q8_0 -ctv Q4_0 -b 128 -ub 64 -ngl 0 -d 10 --tokens 1 --prompt Hi"
    table = str(tmp_path / "run.parquet")
    assert (
        main(["record", "ggml", model_path, *settings.split(), "--library", library_path, "-o", table]) == 0
    )
    assert main(["info", table]) == 0
    kept = "threads=1 ngl=0 n_batch=128 n_ubatch=64 type_k=q8_0 type_v=q4_0 fa=1 n_depth=10"
    assert f"settings  {kept}" in capsys.readouterr().out.splitlines()


def test_a_missing_model_is_one_line_and_no_output(tmp_path):
    result = cli("record", "ggml", tmp_path / "no.gguf", "--prompt", "Hello", "-o", tmp_path / "run.pftrace")
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert "no.gguf: cannot read it" in line
    assert list(tmp_path.iterdir()) == []
