"""What a source's header says of its run, whichever producer wrote it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from spanfold.model.header import Source

# Places in a source's metadata, as keys joined by dots. `*` is every member of a list or an object.
# Each fact comes from the first of its places that has a value.
_WORLD_SIZE = ("distributedInfo.world_size", "world_size")
_DEVICE = (
    "deviceProperties.*.name",
    "*.device_type_string",
    "settings.gpu_info",
    "settings.cpu_info",
    "device",
)
_MODEL = ("model", "model_id", "context.engine_args.model")
_HOST = ("host_name", "hostnames.*", "host")
_BUILD = {
    "settings.build_commit": "{}",
    "build": "{}",
    "context.torch_version": "torch {}",
    "*.jax_version": "JAX {}",
    "Backend": "QNN {}",
    "Backend version": "QNN {}",
    "versions.*": "QNN {}",
}
# A runtime's name, and what its major and minor versions are multiplied by in its number.
_RUNTIMES = {"cuda_runtime_version": ("CUDA", 1000, 10), "hip_runtime_version": ("HIP", 10**7, 10**5)}
_SETTINGS = (
    "threads",
    *(f"settings.{name}" for name in ("backend", "ngl", "n_cpu_moe", "n_batch", "n_ubatch")),
    *(f"settings.{name}" for name in ("type_k", "type_v", "fa", "sm", "n_depth")),
    *(f"context.{name}" for name in ("batch_size", "prompt_len")),
    *(f"context.engine_args.{name}" for name in ("quantization", "tensor_parallel_size")),
)
_TORCH_DEVICE = re.compile(r"name='([^']+)'")


class Facts(NamedTuple):
    """Each is None where the source does not say."""

    producer: str | None
    rank: int | None
    world_size: int | None
    # The name of the GPU or other processor. Several different ones are separated by ", ".
    device: str | None
    model: str | None
    # llama.cpp's commit, or the version of the framework or of the GPU's runtime.
    build: str | None
    # Such as "threads=8 ngl=99".
    settings: str | None
    host: str | None


def facts(source: Source) -> Facts:
    metadata = members_of(source.metadata)
    world_size = _text(metadata, *_WORLD_SIZE) or ""
    torch_devices = _TORCH_DEVICE.findall(_text(metadata, "context.cuda_devices") or "")
    settings = {place.rpartition(".")[2]: _text(metadata, place) for place in _SETTINGS}
    return Facts(
        producer=source.producer or None,
        rank=source.rank,
        world_size=int(world_size) if re.fullmatch("[1-9][0-9]{0,8}", world_size) else None,
        device=_text(metadata, *_DEVICE) or next(iter(torch_devices), None),
        model=_text(metadata, *_MODEL),
        build=next(_builds(metadata), None),
        settings=" ".join(f"{name}={value}" for name, value in settings.items() if value) or None,
        host=_text(metadata, *_HOST),
    )


def labels_of(source: Source) -> dict[str, str]:
    return {key: str(value) for key, value in members_of(source.labels).items()}


def members_of(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}


def _builds(metadata: dict[str, Any]) -> Iterator[str]:
    for place, wording in _BUILD.items():
        if version := _text(metadata, place):
            yield wording.format(version)
    for key, (runtime, major, minor) in _RUNTIMES.items():
        if isinstance(number := metadata.get(key), int) and number > 0:
            yield f"{runtime} {number // major}.{number % major // minor}"


def _text(metadata: dict[str, Any], *places: str) -> str | None:
    """The different values at the first of `places` that has any."""
    for place in places:
        if texts := dict.fromkeys(filter(None, _texts_at(metadata, *place.split(".")))):
            return ", ".join(texts)
    return None


def _texts_at(value: object, key: str | None = None, *rest: str) -> list[str]:
    if key is None:
        return [str(value).strip()] if isinstance(value, str | int) else []
    if key != "*":
        return _texts_at(value[key], *rest) if isinstance(value, dict) and key in value else []
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for member in members for text in _texts_at(member, *rest)]
