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
    """The built-in patterns for `block`, `kind` or `group`."""
    text = resources.files(__package__).joinpath(f"{question}.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict)


def is_communication(names: Sequence[str | None]) -> list[bool]:
    """Which of these exchange data with other devices. Ask it only of work that is no copy."""
    return matches(names, rule_file("kind")["communication"])


def is_copy(names: Sequence[str | None], role: str = "device") -> list[bool]:
    """Which of these, all of one role, are transfers.

    Accelerators other than GPUs give all their work the role `device`, so only its name tells. A `kernel`
    that copies still occupies the cores, and counts as compute.
    """
    patterns = {"copy": ["**"], "device": rule_file("group")["copy"]}
    return matches(names, patterns.get(role, _TPU_COPIES))
