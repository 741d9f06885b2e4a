"""What device work is, by its name alone."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import msgspec

from spanfold.producers.patterns import matches

# XLA runs these as kernels, but they only wait for a transfer.
_TPU_COPIES = ("copy-start*", "copy-done*")


@cache
def rule_file(question: str) -> dict[str, Any]:
    """The built-in patterns for `block`, `kind` or `group`, with those of their families filled in."""
    found: dict[str, Any] = _filled(_file(question))
    return found


@cache
def _file(name: str) -> dict[str, Any]:
    return msgspec.toml.decode(resources.files(__package__).joinpath(f"{name}.toml").read_bytes(), type=dict)


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each) for key, each in value.items()}
    return [pattern for each in value for pattern in (_family(each[1:]) if each[0] == "@" else [each])]


def _family(name: str) -> list[str]:
    return list(_filled(_file("families")[name]))


def is_communication(names: Sequence[str | None]) -> list[bool]:
    """Which of these exchange data with other devices. Ask it only of work that is no copy."""
    named, local = (matches(names, _family(each)) for each in ("collectives", "not_collectives"))
    return [is_named and not is_local for is_named, is_local in zip(named, local, strict=True)]


def is_copy(names: Sequence[str | None], role: str = "device") -> list[bool]:
    """Which of these, all of one role, are transfers.

    Accelerators other than GPUs give all their work the role `device`, so only its name tells. A `kernel`
    that copies still occupies the cores, and counts as compute.
    """
    patterns = {"copy": ["**"], "device": _family("copies")}
    return matches(names, patterns.get(role, _TPU_COPIES))
