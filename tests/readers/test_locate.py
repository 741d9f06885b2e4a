import shutil
from pathlib import Path

import pytest

from spanfold import SpanfoldError
from spanfold.readers.input.locate import expand, short_names
from tests.support import FIXTURES


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("r10", "R2", "r1", "sub/a", ".hidden", "_SUCCESS", "_tmp/a", ".git/a", "r[1]"):
        path = Path("runs", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")


def found(*locations, outputs=()):
    return [Path(path).as_posix().removeprefix("runs/") for path in expand(locations, outputs)]


def test_a_directory_is_walked_in_natural_order():
    assert found("runs") == ["r1", "R2", "r10", "r[1]", "sub/a"]


def test_globs_and_named_files():
    assert found("runs/r1*") == ["r1", "r10"]
    assert found("runs/s*") == ["sub/a"]
    assert found("runs/r[1]") == ["r[1]"]
    assert found("runs/r10", "-", "runs/_SUCCESS", "runs/r1*", "absent") == [
        "r10",
        "-",
        "_SUCCESS",
        "r1",
        "absent",
    ]


def test_a_directory_of_layer_tables_is_one_input():
    for name in ("part1.json", "part2.json"):
        shutil.copy(FIXTURES / "qnn/layers.json", f"runs/sub/{name}")
    assert found("runs/sub") == found("runs")[-2:] == ["sub", "sub/a"]
    Path("runs/sub/a").unlink()
    assert found("runs/sub") == ["sub"]


def test_a_link_to_a_parent_is_not_followed_for_ever():
    Path("runs/sub/loop").symlink_to("..", target_is_directory=True)
    assert len(found("runs")) == 5


def test_an_output_directory_is_not_entered():
    assert "sub/a" not in found("runs", outputs=["runs/sub/"])


def test_finding_nothing_is_an_error():
    Path("empty").mkdir()
    with pytest.raises(SpanfoldError, match="empty: the directory has no files"):
        expand(["empty"])
    with pytest.raises(SpanfoldError, match="no file has or matches"):
        expand(["runs/*.json"])


def test_names_leave_out_the_shared_directory():
    assert short_names(["/x/run1/t.json", "/x/run2/t.json"]) == ["run1/t.json", "run2/t.json"]
    assert short_names(["/x/t.json"]) == ["t.json"]
