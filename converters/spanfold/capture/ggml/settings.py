"""The settings that people tune, and their places in libllama's parameters, which move between builds."""

import struct
from typing import NamedTuple

from spanfold.capture.ggml.library import Library, Opaque

# The types that llama.cpp allows its cache, with their numbers in `enum ggml_type`.
CACHE_TYPES = {
    **{"f32": 0, "f16": 1, "bf16": 30, "q8_0": 8, "q4_0": 2},
    **{"q4_1": 3, "iq4_nl": 20, "q5_0": 6, "q5_1": 7},
}
# `enum llama_flash_attn_type`, by the words of llama-cli and of llama-bench.
FLASH_ATTENTION = {"on": 1, "off": 0, "auto": -1, "1": 1, "0": 0}

# A default context has four enums in a row that are -1, the last for flash attention, and then RoPE's zeros.
_FOUR_ENUMS = struct.pack("=4i2f", -1, -1, -1, -1, 0, 0)
# Where it was still a flag, it followed the callbacks, `embeddings` (false) and `offload_kqv` (true).
_FLAGS_AFTER_CALLBACK, _TWO_FLAGS = 40, b"\0\1"
# A default model has two null lists, `n_gpu_layers`, a `split_mode` of layers, and `main_gpu`.
_MODEL_HEAD = struct.Struct("=2Q3i")


class Settings(NamedTuple):
    """Each has the name that the `llama-bench` reader gives it. None leaves the library's default."""

    fa: str | None = None
    type_k: str | None = None
    type_v: str | None = None
    n_batch: int | None = None
    n_ubatch: int | None = None
    ngl: int | None = None
    n_depth: int | None = None

    def described(self) -> dict[str, str]:
        fa = {"on": "1", "off": "0"}.get(self.fa or "", self.fa)
        return {key: str(value) for key, value in self._replace(fa=fa)._asdict().items() if value is not None}

    def set_model(self, library: Library, defaults: Opaque) -> None:
        if self.ngl is not None:
            devices, overrides, _, *split = _MODEL_HEAD.unpack_from(bytes(defaults))
            if (devices, overrides, split) != (0, 0, [1, 0]):
                raise library.unknown("model parameters")
            _put(defaults, 16, self.ngl)

    def set_context(self, library: Library, defaults: Opaque, size: int, callback: int) -> None:
        at = 8 * library.callback_word(defaults)
        if self.fa is not None:
            _set_flash_attention(library, defaults, at, FLASH_ATTENTION[self.fa])
        defaults.words[at // 8] = callback
        types = (CACHE_TYPES.get(name or "") for name in (self.type_k, self.type_v))
        places = zip((0, 4, 8, at + 16, at + 20), (size, self.n_batch, self.n_ubatch, *types), strict=True)
        for place, value in places:
            if value is not None:
                _put(defaults, place, value)


def _set_flash_attention(library: Library, defaults: Opaque, callback_at: int, choice: int) -> None:
    data, flags = bytes(defaults), callback_at + _FLAGS_AFTER_CALLBACK
    is_enum = library.has("llama_flash_attn_type_name")
    if is_enum and (enums := data.find(_FOUR_ENUMS, 0, callback_at)) >= 0:
        _put(defaults, enums + 12, choice)
    elif not is_enum and data.startswith(_TWO_FLAGS, flags):
        memoryview(defaults).cast("B")[flags + len(_TWO_FLAGS)] = choice == 1
    else:
        raise library.unknown("context parameters")


def _put(parameters: Opaque, at: int, value: int) -> None:
    struct.pack_into("=i", parameters, at, value)
