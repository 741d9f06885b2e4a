import ctypes
import importlib.util
import struct
import subprocess
import sys

import pytest

from spanfold.capture.ggml.library import Library, Opaque, find_library
from spanfold.errors import SpanfoldError


@pytest.fixture
def no_bindings(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)


def test_importing_loads_no_runtime():
    program = "import sys, spanfold.capture.ggml; print({'llama_cpp', 'torch', 'gguf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("place", ["bin/libllama.so", "lib/libllama.dylib", "bin/llama.dll"])
def test_finds_the_library_of_a_llama_cpp_on_path(tmp_path, monkeypatch, no_bindings, place):
    for name in ("bin/llama-server", "bin/llama-server.exe", place):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert find_library() == find_library(str(tmp_path)) == str(tmp_path / place)


def test_a_missing_library_is_explained(tmp_path, monkeypatch, no_bindings):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SpanfoldError, match=r"found no llama\.cpp.*--library"):
        find_library()
    with pytest.raises(SpanfoldError, match="no libllama here"):
        find_library(str(tmp_path))


def test_a_file_that_is_no_library_is_refused():
    with pytest.raises(SpanfoldError, match="cannot load it"):
        Library(__file__)


def test_another_library_is_refused():
    import orjson.orjson

    with pytest.raises(SpanfoldError, match="it has no ggml_"):
        Library(orjson.orjson.__file__)


@pytest.mark.parametrize("places", [(), (24, 72)])
def test_context_parameters_of_an_unknown_layout_are_refused(library_path, places):
    data = bytearray(ctypes.sizeof(Opaque))
    for place in places:
        struct.pack_into("=2i", data, place + 16, 1, 1)
    with pytest.raises(SpanfoldError, match="lays out its context parameters"):
        Library(library_path).callback_word(Opaque.from_buffer(data))
