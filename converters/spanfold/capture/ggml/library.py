"""Finding libllama, and the few facts about its memory layout that it has no function for."""

import ctypes
import importlib.util
import os
import shutil
import struct
import sys
from collections.abc import Iterator
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from spanfold.errors import SpanfoldError

_FILE_NAMES = ("libllama.so", "libllama.so.0", "libllama.dylib", "llama.dll", "libllama.dll")
_PROGRAMS = ("llama-cli", "llama-server", "llama-bench", "llama-completion")
_F16 = 1

# The start of `ggml_tensor`: its type, a buffer pointer, its four sizes and its four strides.
TENSOR_HEAD = struct.Struct("=i12x4q4q")
_MOST_OPERANDS = 10
_NAME_BYTES = 64

# In default context parameters: a null `cb_eval` and its user data, then `type_k` and `type_v`.
_CALLBACK_FIELDS = struct.pack("=16x2i", _F16, _F16)
_CALLBACK_WITHIN = 128


class Opaque(ctypes.Structure):
    """Stands for any struct of libllama's that is passed by value. Their sizes change between builds."""

    _fields_ = (("words", ctypes.c_uint64 * 64),)


class TensorLayout(NamedTuple):
    """Unpacks a `ggml_tensor`: to its type, packed sizes and name; and to the addresses of its operands."""

    description: struct.Struct
    operands: struct.Struct


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Library:
    """A loaded libllama, with the ggml libraries under it."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._handles = [ctypes.CDLL(path)]
            if sys.platform == "win32":  # a DLL does not pass on the symbols of those that it loads
                siblings = (Path(path).with_name(name) for name in ("ggml.dll", "ggml-base.dll"))
                self._handles += [ctypes.CDLL(str(file)) for file in siblings if file.exists()]
        except OSError as error:
            cause = str(error).removeprefix(f"{path}: ")
            raise SpanfoldError(f"{path}: cannot load it ({cause}); name llama.cpp's libllama") from error
        self.tensor_layout = self._tensor_layout()

    def has(self, name: str) -> bool:
        return any(hasattr(handle, name) for handle in self._handles)

    def function(self, name: str, result: Any, *arguments: Any, quick: bool = False) -> Any:
        """A C function. A `quick` one keeps the interpreter lock, which costs more to release than to run."""
        prototype = (ctypes.PYFUNCTYPE if quick else ctypes.CFUNCTYPE)(result, *arguments)
        for handle in self._handles:
            if hasattr(handle, name):
                return prototype((name, handle))
        raise SpanfoldError(
            f"{self.path}: it has no {name}; use the libllama of llama.cpp build 5649 or later"
        )

    def callback_word(self, defaults: Opaque) -> int:
        """Which of the words of the context parameters is `cb_eval`."""
        data = bytes(defaults)
        places = [at for at in range(0, _CALLBACK_WITHIN, 8) if data.startswith(_CALLBACK_FIELDS, at)]
        if len(places) != 1:
            raise self.unknown("context parameters")
        return places[0] // 8

    def _tensor_layout(self) -> TensorLayout:
        """Found by making a sum of two tensors, and looking for what we know to be in it."""
        create = self.function("ggml_new_tensor_4d", c_void_p, c_void_p, c_int, *[c_int64] * 4)
        add = self.function("ggml_add", c_void_p, c_void_p, c_void_p, c_void_p)
        name = self.function("ggml_get_name", c_void_p, c_void_p)
        context = self.function("ggml_init", c_void_p, _InitParams)(_InitParams(1 << 14, None, True))
        probe = (_F16, 3, 5, 7, 11)
        operands = create(context, *probe), create(context, *probe)
        node = add(context, *operands)
        data = ctypes.string_at(node, name(node) - node)
        self.function("ggml_free", None, c_void_p)(context)
        at = data.find(struct.pack(f"=2Q{8 * (_MOST_OPERANDS - 2)}x", *operands))
        if at < TENSOR_HEAD.size or TENSOR_HEAD.unpack_from(data) != (*probe, 2, 6, 30, 210):
            raise self.unknown("tensors")
        description = f"=i12x32s{len(data) - 48}x{_NAME_BYTES}s"
        return TensorLayout(struct.Struct(description), struct.Struct(f"={at}x{_MOST_OPERANDS}Q"))

    def unknown(self, what: str) -> SpanfoldError:
        return SpanfoldError(
            f"{self.path}: this build lays out its {what} in a way that spanfold does not know; "
            "upgrade spanfold, or use another build of llama.cpp"
        )


def bindings() -> Any:
    """The `llama_cpp` package."""
    try:
        import llama_cpp
    except (ImportError, OSError, RuntimeError) as error:
        raise SpanfoldError(
            f"cannot import llama_cpp ({error}); install it with `pip install llama-cpp-python`"
        ) from error
    return llama_cpp


def bindings_library() -> str:
    """The libllama that llama-cpp-python has loaded."""
    try:
        return str(bindings().llama_cpp._lib._name)
    except AttributeError as error:
        raise SpanfoldError(
            "this llama-cpp-python does not say which libllama it loaded; use version 0.3.16"
        ) from error


def find_library(named: str | None = None) -> str:
    """The libllama in the file or folder named, else llama-cpp-python's, else that of a llama.cpp on PATH."""
    if named is not None:
        path = Path(named).absolute()
        if found := path if path.is_file() else next(_libraries_in(path), None):
            return str(found)
        raise SpanfoldError(f"{named}: there is no libllama here; name the library or its folder")
    if importlib.util.find_spec("llama_cpp"):
        return bindings_library()
    for program in filter(None, map(shutil.which, _PROGRAMS)):
        folder = Path(os.path.realpath(program)).parent
        if found := next(_libraries_in(folder), None) or next(_libraries_in(folder.parent), None):
            return str(found)
    raise SpanfoldError(
        "found no llama.cpp; install llama-cpp-python, put llama-cli on PATH, or name libllama with --library"
    )


def _libraries_in(folder: Path) -> Iterator[Path]:
    places = (folder / inner / name for inner in ("", "lib", "lib64", "bin") for name in _FILE_NAMES)
    return filter(Path.is_file, places)
