import os
import stat
import sys

import pytest

from spanfold import SpanfoldError
from spanfold.support import files


@pytest.fixture(params=["nameless", "named"], autouse=True)
def either_kind_of_partial_file(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(files, "_nameless_file", lambda folder: None)


def test_a_file_is_replaced_only_at_the_end(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with files.replacing(str(path)) as stream:
        stream.write(b"new")
        stream.flush()
        assert path.read_bytes() == b"old"
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("out", b"new")]


def test_an_interruption_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), files.replacing(str(tmp_path / "out")) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_missing_folders_are_made(tmp_path):
    with files.replacing(f"{tmp_path}/new/dir/out") as stream:
        stream.write(b"new")
    assert (tmp_path / "new/dir/out").read_bytes() == b"new"


@pytest.mark.skipif(sys.platform == "win32", reason="has no umask or plain links")
def test_a_link_is_written_through_with_the_usual_permissions(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    (tmp_path / "usual").touch()
    with files.replacing(str(tmp_path / "link")) as stream:
        stream.write(b"new")
    assert (tmp_path / "target").read_bytes() == b"new"
    assert len({stat.S_IMODE(os.lstat(tmp_path / name).st_mode) for name in ("target", "usual")}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full")
@pytest.mark.parametrize("cause", [KeyboardInterrupt(), SpanfoldError("the input is damaged")])
def test_a_failed_close_does_not_hide_why_writing_stopped(cause):
    with pytest.raises(type(cause)) as raised, files.replacing("/dev/full") as stream:
        stream.write(b"buffered")
        raise cause
    assert raised.value is cause
