"""A stored profile holds no file open, and outlives its file."""

import gzip
import shutil

import psutil
import pytest

import spanfold
from spanfold.readers.stored import content
from spanfold.support import scratch
from tests.readers.stored.tables import FROZEN, FROZEN_1_2, SUFFIXES
from tools.freeze_v1 import ROWS_1_2

pytestmark = pytest.mark.skipif(not psutil.POSIX, reason="counts descriptors, and deletes files in use")


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    for module in (content, scratch):
        monkeypatch.setattr(module, "MEMORY_BYTES", 0)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("store", "shared"), [(bytes, 0), (gzip.compress, 1)], ids=["plain", "compressed"])
def test_profiles_hold_no_descriptor_each(suffix, store, shared, tmp_path):
    (path := tmp_path / "a").write_bytes(store((FROZEN_1_2 / f"profile.{suffix}").read_bytes()))
    assert spanfold.read(path).table.num_rows
    before = psutil.Process().num_fds()
    profiles = [spanfold.read(path) for _ in range(10)]
    assert all(profile.table.to_pylist() == ROWS_1_2 for profile in profiles)
    assert psutil.Process().num_fds() <= before + shared


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_profile_outlives_its_file_and_the_working_directory(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept, deleted, replaced = (
        spanfold.read(shutil.copy(FROZEN_1_2 / f"profile.{suffix}", name)) for name in "abc"
    )
    (tmp_path / "b").unlink()
    spanfold.read(FROZEN / "profile.arrow").write("c", to="arrow")
    monkeypatch.chdir(FROZEN)
    assert [each.table.to_pylist() for each in (kept, deleted, replaced)] == [ROWS_1_2] * 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_is_overwritten_in_place_is_refused(suffix, tmp_path):
    profile = spanfold.read(shutil.copy(FROZEN_1_2 / f"profile.{suffix}", tmp_path / "a"))
    (tmp_path / "a").write_bytes(b"")
    with pytest.raises(spanfold.SpanfoldError, match="a: the file changed while it was in use"):
        profile.write(tmp_path / "b.arrow")
