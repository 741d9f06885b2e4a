import gzip
import os
from pathlib import Path

import psutil
import pytest

import spanfold
from spanfold import SpanfoldError, SpanfoldWarning
from spanfold.cli.main import main
from spanfold.readers.stored import content as stored_content
from spanfold.support import scratch
from tests.edit.cut.inputs import launch, trace
from tests.support import FIXTURES, shared


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    for name, rank in (("a", 10), ("b", 2)):
        trace(Path(f"runs/{name}.json"), launch(1, 0, 5), rank)


def names(profile):
    return [source.name for source in profile.header.sources]


def test_a_directory_a_glob_and_a_list_give_one_profile():
    profile = spanfold.read("runs")
    assert names(profile) == ["b.json", "a.json"]
    for same in ("runs/*.json", ["runs/a.json", Path("runs/b.json")], Path("runs").glob("*")):
        assert spanfold.read(same) == profile


@pytest.mark.parametrize("format", [None, "chrome"])
@pytest.mark.parametrize(
    "content",
    [b"# My runs\n", b"", b"\x00\x01" * 99, b'{"lr": 1}', b'{"vocab": "%b"}' % (b"x" * 300_000)],
)
def test_a_stray_file_is_skipped_unless_it_is_named(content, format):
    Path("runs/stray").write_bytes(content)
    with pytest.warns(SpanfoldWarning, match="skipped runs.stray"):
        assert names(spanfold.read("runs", format=format)) == ["b.json", "a.json"]
    with pytest.raises(SpanfoldError, match="stray"):
        spanfold.read(["runs", "runs/stray"], format=format)
    with pytest.raises(SpanfoldError, match="stray"):
        spanfold.read("runs", format=format, strict=True)


@pytest.mark.parametrize(
    "content", [b'{"schemaVersion": 1, "traceEv', b"PAR1xxxx", gzip.compress(b"x" * 99)[:11]]
)
def test_a_damaged_profile_in_a_directory_is_an_error(content):
    Path("runs/c").write_bytes(content)
    with pytest.raises(SpanfoldError, match=r"runs.c: "):
        spanfold.read("runs")


def test_a_directory_without_profiles():
    Path("notes").mkdir()
    Path("notes/README").write_text("hello")
    with pytest.warns(SpanfoldWarning), pytest.raises(SpanfoldError, match="no file there is a profile"):
        spanfold.read("notes")


@pytest.mark.parametrize("inputs", [2, 1])
def test_a_second_run_does_not_read_its_outputs(inputs, capsys):
    if inputs == 1:
        Path("runs/b.json").unlink()
    ends = ("json", "json.gz", "parquet", "arrow", "spanfold", "pftrace", "pb.gz", "folded")
    outputs = [f"runs/all.{end}" for end in ends]
    contents = []
    for _ in range(2):
        assert main(["convert", "runs", *(f"--output={path}" for path in outputs)]) == 0
        contents.append([Path(path).read_bytes() for path in outputs])
    assert contents[0] == contents[1]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("output", ["runs/a.json", "runs/c.parquet"])
def test_an_input_in_a_directory_is_not_replaced(output, capsys):
    trace(Path("c.json"), launch(1, 0, 5), 3).write("runs/c.parquet")
    before = Path(output).read_bytes()
    assert main(["convert", "runs", "-o", output]) == 2
    assert "also an input" in capsys.readouterr().err
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize("which", ["10", "a.json", str(Path("runs/a.json"))])
@pytest.mark.parametrize("inputs", [["runs"], [str(Path("runs/a.json"))]])
def test_an_offset_by_rank_name_or_path(inputs, which):
    assert main(["convert", *inputs, "-o", "out.parquet", "--offset", f"{which}=-1.5us"]) == 0
    result = spanfold.read("out.parquet")
    assert result.header.sources[-1].offset_ns == -1500
    assert min(result.table["start_ns"].to_pylist()) == 17 * 10**17 - 1500


@pytest.mark.skipif(os.name == "nt", reason="counts file descriptors")
@pytest.mark.parametrize("folder", ["runs", "lake"])
def test_many_inputs_hold_few_files_open(folder, monkeypatch):
    for rank in range(20, 60):
        Path(f"lake/part={rank}").mkdir(parents=True)
        trace(Path(f"runs/{rank}.json"), launch(1, 0, 5), rank).write(f"lake/part={rank}/0.parquet")
    for module in (scratch, stored_content):  # as if every input were large
        monkeypatch.setattr(module, "MEMORY_BYTES", 0)
    held = [spanfold.read("runs/a.json")]
    before = psutil.Process().num_fds()
    held.append(spanfold.read("runs/a.json"))
    each = psutil.Process().num_fds() - before
    profile = spanfold.read(folder)
    assert psutil.Process().num_fds() - before <= (5 * each + 1 if folder == "runs" else each)
    assert profile.table["rank"].to_pylist()[-160:] == [rank for rank in range(20, 60) for _ in range(4)]


def test_layer_tables_do_not_hide_the_files_beside_them():
    Path("runs/layers.json").write_bytes((FIXTURES / "qnn/layers.json").read_bytes())
    Path("runs/sub").mkdir()
    trace(Path("runs/sub/c.json"), launch(1, 0, 5), 3)
    sources = spanfold.read("runs", strict=True).header.sources
    assert [(each.rank, each.producer == "qnn") for each in sources] == [
        *((rank, False) for rank in (2, 3, 10)),
        (None, True),
    ]


def test_an_offset_for_one_of_two_merged_runs():
    Path("more").mkdir()
    for name, rank in (("a", 10), ("b", 2)):
        trace(Path(f"more/{name}.json"), launch(1, 0, 6), rank)
    for run in ("runs", "more"):
        spanfold.read(run).write(f"{run}.parquet")
    for inputs, which in ((["runs.parquet", "more.parquet"], "./more.parquet"), (["runs", "more"], "more/")):
        assert main(["convert", *inputs, "-o", "out.arrow", "--offset", f"{which}=7ns"]) == 0
        assert [each.offset_ns for each in spanfold.read("out.arrow").header.sources] == [0, 7, 0, 7]


def test_our_own_outputs_among_the_inputs_are_left_out():
    assert main(["convert", "runs", "-o", "runs/all.json", "-o", "runs/all.pftrace"]) == 0
    with pytest.warns(SpanfoldWarning, match="left out, as spanfold wrote it") as caught:
        assert names(spanfold.read("runs")) == ["b.json", "a.json"]
    assert len(caught) == 2


def test_a_folder_of_our_own_outputs_is_read_once():
    Path("out").mkdir()
    Path("out/README").write_text("hello")
    for name in "ab":
        assert main(["convert", f"runs/{name}.json", f"-oout/{name}.json", f"-oout/{name}.pftrace"]) == 0
    with pytest.warns(SpanfoldWarning):
        assert names(spanfold.read("out")) == ["b.json", "a.json"]


@pytest.mark.parametrize("glob", [False, True])
def test_a_recording_that_jax_wrote_twice_counts_once(glob):
    folder = shared("formats/wild/jax-run")
    with pytest.warns(SpanfoldWarning) as caught:
        table = spanfold.read(sorted(folder.iterdir()) if glob else folder).table
    assert "perfetto_trace.json: left out" in str(caught[0].message)
    assert [row["duration_ns"] for row in table.to_pylist() if row["kind"] == "span"] == [900_000] * 2


def test_a_name_like_that_of_a_copy_is_not_enough():
    Path("runs/a.json").rename("runs/a.trace.json")
    trace(Path("runs/perfetto_trace.json"), launch(1, 7, 9), 3)
    assert len(names(spanfold.read("runs", strict=True))) == 3


def test_merged_chrome_output_keeps_the_ranks_of_devices():
    spanfold.read("runs").write("all.json")
    devices = spanfold.device_summary(spanfold.read("all.json")).to_pylist()
    assert [(each["rank"], each["device"]) for each in devices] == [(2, "GPU 0"), (10, "GPU 0")]


def test_a_relative_and_an_absolute_path_are_named_as_given():
    assert names(spanfold.read([Path("runs/a.json").absolute(), "runs/b.json"])) == [
        "runs/b.json",
        Path("runs/a.json").absolute().as_posix(),
    ]
